import subprocess
import sys

import pytest

from tests.runtimes import agent

__all__ = ["agent"]


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium")


@pytest.fixture(scope="session")
def run_cli():
    def run(*arguments, **options):
        command = [sys.executable, "-m", "gemm_tuner", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
