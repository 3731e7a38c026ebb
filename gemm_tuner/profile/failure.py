"""Keeps what is needed to study a wrong result."""

from collections.abc import Mapping
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from gemm_tuner.files.writing import replace_file
from gemm_tuner.profile.case import Case
from gemm_tuner.profile.operands import Array


def save_failure(
    folder: Path, case: Case, command: str, contents: Mapping[str, Array | None]
) -> str:
    """Says where the file is, or why there is none: the mismatches are worth showing either way."""
    tag = sha256(command.encode()).hexdigest()[:8]
    path = folder / f"failure-{case.problem.operation}-{case.kernel}-{tag}.npz"
    arrays: dict[str, Any] = {name: each for name, each in contents.items() if each is not None}
    archive = BytesIO()
    np.savez(archive, command=command, **arrays)
    try:
        replace_file(path, archive.getvalue())
    except OSError as error:
        return f"not saved: {path}: {error.strerror}"
    return f"saved: {path}"
