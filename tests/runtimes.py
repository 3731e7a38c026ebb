"""The OpenCL runtimes that tests run on. The driver process's environment chooses each."""

import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from gemm_tuner.runners.boards.links import Local
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.opencl.runner import open_on
from tests.capabilities import need

INTEL = Path(os.environ.get("INTEL_OPENCL", "/opt/intel-opencl"))
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


def _environment(name, scratch):
    if name == "intel":  # has f16, images over buffers, dot products and non-uniform work-groups
        need(INTEL.is_dir(), "Intel's CPU runtime")
        return {"LD_LIBRARY_PATH": INTEL / "lib", "OCL_ICD_VENDORS": INTEL / "etc/OpenCL/vendors"}
    if name == "oclgrind":  # reports bad accesses on standard error
        need(OCLGRIND.exists(), "Oclgrind")
        Path(scratch, "oclgrind.icd").write_text(str(OCLGRIND))
        return {
            "OCL_ICD_VENDORS": scratch,
            "XDG_CACHE_HOME": scratch,
            "OCLGRIND_UNINITIALIZED": 1,
            "OCLGRIND_DATA_RACES": 1,
            "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",  # it cannot follow optimised code
            "OCLGRIND_NUM_THREADS": 1,
        }
    assert name == "default"
    return {}


@contextmanager
def runtime(name):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        for variable, value in _environment(name, scratch).items():
            patch.setenv(variable, str(value))
        yield


def as_a_board():
    """This machine, reached through the agent."""
    link = Local()
    link.name = "board"
    return link


@pytest.fixture(params=[False, True], ids=["directly", "through the agent"], scope="module")
def agent(request):
    return request.param


@contextmanager
def runner_on(name="default", agent=False, **choice):
    with runtime(name):
        (runner,) = open_on(as_a_board() if agent else None, RunnerChoice(**choice))
    with closing(runner):
        yield runner


@pytest.fixture(scope="module")
def own_device_lock(tmp_path_factory):
    """Or tests that hang a driver, or build for long, would hold up those of other processes."""
    folder = str(tmp_path_factory.mktemp("lock"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield


def measure(runner, requests):
    runner.ready()
    runner.prepare(requests, lambda *_: None)
    return list(runner.measure(requests))


def in_driver(runner, function, *arguments):
    """Calls `module:function` in the driver's process, and returns the one thing that it yields."""
    (result,) = runner.context.stream(function, *arguments, limit_s=300)
    return result
