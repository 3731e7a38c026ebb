"""Asks a format's own runtime for the shapes of a model's tensors.

A runtime trusts the model, and a damaged one can corrupt its memory, so it gets its own process.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.errors import InputError, expected

TIME_LIMIT_S = 120  # a loop in the model may never end on some inputs


def ask_runtime(
    module: str,
    requests: Sequence[Sequence[object]],
    arrays: Sequence[NDArray[Any]],
    place: str,
    allowed: str,
) -> Any:
    """What the function that `module` hands to `serve` returns for the arrays and each request."""
    limit_s = TIME_LIMIT_S * len(requests)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(samples := Path(folder) / "samples.npz", *arrays)
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", module, samples],
                input=json.dumps(requests),
                capture_output=True,
                errors="replace",
                timeout=limit_s,
            )
        except subprocess.TimeoutExpired:
            cause = f"it did not end within {limit_s} s"
        else:
            if not child.returncode:
                return json.loads(child.stdout.splitlines()[-1])
            cause = (
                "it crashed" if child.returncode < 0 else child.stderr.strip().rpartition("\n")[2]
            )
    raise InputError(expected(place, allowed, f"others ({cause})"))


def serve(answer: Callable[..., object]) -> None:
    try:
        arrays = list(np.load(sys.argv[1]).values())
        print(json.dumps([answer(arrays, *request) for request in json.load(sys.stdin)]))
    except Exception as error:  # runtimes raise many kinds, and the message is all that counts
        sys.exit(" ".join(str(error).split())[:400])
