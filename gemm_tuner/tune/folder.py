"""What the output folder already holds: the user's own files, and earlier runs' layers."""

import logging
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.files.names import MODEL_FILE, REPORT_FILE, files_named
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, layer_key
from gemm_tuner.problem.measurement import Purpose

log = logging.getLogger(__name__)

_REPORT_MARK = b"gemm-tuner</title>"


def require_own_files(folder: Path, replace: bool) -> None:
    """Ours are those that a journal beside them can make again. ACL's must be sound."""
    if (folder / MLGO_FILE).exists() or (folder / TUNER_FILE).exists():
        from gemm_tuner.export.stored import older_files  # NumPy is slow to import

        older_files(folder, replace)
    has_journal = bool(files_named(folder, JOURNAL_NAME))
    for name, is_ours in (MODEL_FILE, _is_model), (REPORT_FILE, _is_report):
        if not (path := folder / name).exists() or (has_journal and is_ours(path)):
            continue
        if not (has_journal and _is_damaged(path)):
            raise InputError(
                f"{path} was not written by a run in that folder, and would be replaced. "
                "Move it, or choose another folder"
            )
        aside = next(x for n in count(1) if not (x := folder / f"{name}.damaged{n}").exists())
        path.rename(aside)
        log.warning("%s is damaged, and will be made again. It is now %s", path, aside.name)


def tell_of_other_layers(session: Session, layers: Sequence[Layer]) -> None:
    earlier = {layer_key(x.experiment) for x in session.past if x.purpose is not Purpose.DRIFT}
    if others := earlier - {*map(layer_key, layers)}:
        log.info(
            "%s also holds %d layers from earlier runs. The files keep them, unless you gave "
            "--replace",
            *(session.folder, len(others)),
        )


def _is_model(path: Path) -> bool:
    from gemm_tuner.heuristic.model import load_model  # NumPy is slow to import

    try:
        load_model(path)
    except InputError:
        return False
    return True


def _is_damaged(path: Path) -> bool:
    """Unlike a file of the user's own, or of a newer release."""
    if not path.is_file():
        return False
    if path.name == MODEL_FILE:
        from gemm_tuner.heuristic.model import is_foreign

        return not is_foreign(path)
    return not path.read_bytes().strip(b"\0")  # as a power cut leaves a file


def _is_report(path: Path) -> bool:
    return path.is_file() and _REPORT_MARK in path.read_bytes()
