"""Misbehaviour for the driver's process. `sitecustomize` puts it into every new interpreter."""

import os
import sys
import textwrap

import numpy as np
import pytest
from platformdirs import user_cache_path

ONLY_IN_THE_DRIVER = """\
import sys
if "gemm_tuner.runners.opencl.host" in sys.orig_argv:
"""

EDIT_SOURCE = """\
from gemm_tuner.runners.opencl import source
original = source.read
source.read = lambda file: original(file).replace({old!r}, {new!r})
"""


@pytest.fixture
def customise(tmp_path, monkeypatch):
    """Runs the code when a driver's process starts, with a build cache of the test's own."""

    def install(code):
        folder = tmp_path / "site"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(ONLY_IN_THE_DRIVER + textwrap.indent(code, "    "))
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))

    # PoCL's own cache goes by the source, and so is safe to share.
    monkeypatch.setenv("POCL_CACHE_DIR", str(user_cache_path("pocl") / "kcache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return install


def in_native_kernel(statement):
    """Code that makes the native kernel run this statement first."""
    start = "    sums_t tile[M0];\n    CLEAR(tile);\n\n    int done = 0;\n    for (; K0 > 1"
    return EDIT_SOURCE.format(old=start, new=f"{statement}\n{start}")


def leak(host, size_bytes):
    """Runs in the driver's process, and takes memory that is never given back."""
    host.leaked = host.bench.driver.upload(np.ones(size_bytes, np.uint8))
    host.bench.driver.read(host.bench.driver.upload(np.ones(1)), np.uint8)
    yield None
