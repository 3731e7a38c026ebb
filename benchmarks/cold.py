"""Whole commands, timed with caches that start empty."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from typing import NamedTuple

# Our builds and earlier results, PyOpenCL's cache, and those of two drivers.
CACHES = "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"
GEMM_TUNER = sys.executable, "-m", "gemm_tuner"


class Finished(NamedTuple):
    started_at: float  # seconds since 1970, as in a journal
    seconds: float
    output: str  # both streams


@contextmanager
def empty_caches():
    """An environment. Commands that share it share their caches."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield os.environ | {name: f"{folder}/{name}" for name in CACHES}


def timed(command, environment, folder=None, limit_s=None, may_fail=False):
    """Exits if the command fails. After `limit_s` it is killed, which is no failure."""
    words = list(map(str, command))
    # A pipe would also wait for the children that outlive the command.
    with tempfile.TemporaryFile("w+") as output:
        started_at, started = time.time(), time.monotonic()
        try:
            status = subprocess.run(
                words, stdout=output, stderr=output, env=environment, cwd=folder, timeout=limit_s
            ).returncode
        except subprocess.TimeoutExpired:
            status = 0
        seconds = time.monotonic() - started
        output.seek(0)
        finished = Finished(started_at, seconds, output.read())
    if status and not may_fail:
        sys.exit(f"{finished.output[-4000:]}\n{' '.join(words)} ended with status {status}")
    return finished


def cold_command(*arguments, code=None):
    """`code` is a folder that holds another `gemm_tuner` package to run."""
    with empty_caches() as environment:
        return timed([*GEMM_TUNER, *arguments], environment, code)
