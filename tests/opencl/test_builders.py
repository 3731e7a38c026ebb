import logging
from types import SimpleNamespace
from unittest.mock import Mock

import joblib
import psutil
import pytest

from gemm_tuner.runners.opencl.builders import paying_builders
from gemm_tuner.runners.opencl.source import KernelSpec
from tests.runtimes import in_driver, runner_on

SPECS = [KernelSpec.of("fill.cl", T="uint", UNUSED=number) for number in range(6)]


@pytest.mark.parametrize(
    ("builds", "most", "builders"),
    [(0, 16, 1), (4, 16, 1), (15, 16, 3), (200, 16, 16), (200, 2, 2)],
)
def test_builders_are_started_only_where_they_pay(builds, most, builders):
    assert paying_builders(0.1 * builds, 0.6, most) == builders


@pytest.mark.parametrize(
    ("choice", "start_s", "free_gib", "builders"),
    [
        ({}, 1e-6, 64, 2),
        ({}, 1e6, 64, 1),
        ({}, 1e-6, 0, 1),
        ({"jobs": 3}, 1e6, 0, 3),
        ({"parallel": "always"}, 1e6, 0, 2),
        ({"parallel": "never"}, 1e-6, 64, 1),
    ],
)
def test_cores_memory_and_the_user_limit_the_builders(
    customise, monkeypatch, caplog, choice, start_s, free_gib, builders
):
    caplog.set_level(logging.DEBUG, "gemm_tuner.runners.opencl.builders")
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free_gib << 30))
    progress = []
    with runner_on(**choice) as runner:
        runner.context.start_s = start_s
        runner.build(SPECS, lambda *counts: progress.append(counts))
        assert runner.build_failure(*SPECS) is None
    assert progress[-1] == (6, 6)
    assert f"6 kernel(s) built by {builders} of" in caplog.text


def calls_of_a_build(host):
    """Runs in the driver's process."""
    host.bench.programs._driver = driver = Mock(wraps=host.bench.driver)
    host.bench.programs.build(SPECS[:1])
    yield [name for name, *_ in driver.method_calls]


def test_kernels_are_made_before_the_binary_is_read_as_some_malis_compile_only_then():
    with runner_on() as runner:
        calls = in_driver(runner, "tests.opencl.test_builders:calls_of_a_build")
    assert calls == ["build", "kernel", "kernel_info", "binary"]
