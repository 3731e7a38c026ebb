import signal
import subprocess
import sys
from functools import cache

import pytest

from tests.runtimes import agent

__all__ = ["agent"]

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_memory(tmp_path_factory, monkeypatch):
    """Or a simulated device would start from what other tests taught it."""
    folder = cache(lambda: tmp_path_factory.mktemp("cache"))
    monkeypatch.setattr("gemm_tuner.tune.memory.cache_home", folder)


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium")


@pytest.fixture(scope="session")
def run_cli():
    def run(*arguments, **options):
        command = [sys.executable, "-m", "gemm_tuner", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
