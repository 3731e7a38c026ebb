"""LOADING.md, which tells how to load the files beside it."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.export.load_lines import recipes, source_change

_NAMES = "LOADING.md", "LOADING.gemm-tuner.md"
_MARK = "<!-- gemm-tuner writes this file anew. To keep your own changes, remove this line. -->"
_MARKUP = re.compile(r"[\\`*<>\[\]&~]")


def guide_path(folder: Path) -> Path | None:
    """The first of our names that no file of the user's has."""
    paths = (folder / name for name in _NAMES)
    return next((x for x in paths if not os.path.lexists(x) or _MARK in _text(x)), None)


def renamed_in(folder: Path, targets: Collection[str]) -> frozenset[str]:
    """A .mlgo file does not tell which of its GPUs need renaming, but its guide does."""
    text = _text(path) if (path := guide_path(folder)) else ""
    return frozenset(target for target in targets if source_change(target) in text)


def guide_text(renamed: Sequence[str], notes: Sequence[str]) -> str:
    """It names no folder, since the files are copied to a board."""
    listed = "\n".join("- " + _MARKUP.sub(r"\\\g<0>", " ".join(note.split())) for note in notes)
    parts = [
        _MARK,
        "# Loading the tuning files",
        f"Copy `{MLGO_FILE}` and `{TUNER_FILE}` to the folder where your program runs, and load "
        "them in one of the ways below. Leave ACL's tuner on, as these lines do: the first run "
        "then tunes the kernels that are not GEMMs.",
        *["## Before you ship", listed] * bool(notes),
        *(f"## {x.heading}\n\n```{x.language}\n{x.code}\n```" for x in recipes(renamed)),
        "## Checking",
        "ACL says nothing when it cannot use a file. `gemm-tuner verify` times your program with "
        "and without the files, and fails if it is slower or ignores them.",
    ]
    return "\n\n".join(parts) + "\n"


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
