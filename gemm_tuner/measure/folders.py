"""Which folder a pool's journal goes to, and what that folder must not hold."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.journal.reading import Journal, read_journal
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Strategy
from gemm_tuner.problem.measurement import Purpose, Setup, Timing
from gemm_tuner.results.provenance import Provenance

_SUBFOLDER_PREFIX = "device-"
_RESULT_FILE = re.compile(rf"({'|'.join(Strategy)})(_\d+){{7,}}_({'|'.join(DataType)})\b")


def _subfolder_name(setup: Setup) -> str:
    words = re.findall(r"[a-z0-9]+", setup.device.name.lower())
    digest = hashlib.sha256(repr(tuple(Provenance.of(setup, Timing()))).encode()).hexdigest()
    return f"{_SUBFOLDER_PREFIX}{'-'.join(words)[:40]}-{digest[:8]}"


def session_folders(folder: Path, setups: Sequence[Setup]) -> list[Path]:
    """A folder that was divided among devices stays so, since a journal would hide them."""
    if (folder / JOURNAL_NAME).exists():
        if len(setups) > 1:
            raise InputError(
                f"{folder} holds one device's journal, and this run has {len(setups)} kinds of "
                "device. Choose another folder"
            )
        return [folder]
    _refuse_result_files(folder)
    if len(setups) == 1 and not _is_divided(folder):
        return [folder]
    return [folder / _subfolder_name(setup) for setup in setups]


def require_one_journal(folder: Path) -> None:
    """For lines that are written before any device is open."""
    _refuse_result_files(folder)
    if _is_divided(folder):
        raise InputError(f"{folder} holds the journals of several devices. Choose another folder")


def _is_divided(folder: Path) -> bool:
    return any(folder.glob(f"{_SUBFOLDER_PREFIX}*/{JOURNAL_NAME}"))


def _refuse_result_files(folder: Path) -> None:
    # A journal would hide the files of Arm's script, and our own files would overwrite them.
    theirs = next((path for path in folder.glob("*") if _RESULT_FILE.match(path.name)), None)
    if theirs and not (folder / JOURNAL_NAME).exists():  # another process may just have begun
        raise InputError(
            f"{folder} holds result files that have no journal, such as {theirs.name}. "
            "Choose another folder: both can then be given as sources"
        )


def own_runs(history: Journal, setup: Setup, timing: Timing) -> list[int]:
    ours = Provenance.of(setup, timing)
    return [
        each for each, run in history.runs.items() if Provenance.of(run.setup, run.timing) == ours
    ]


def own_journal(folder: Path, setup: Setup, timing: Timing) -> Journal:
    """Refuses a folder with measurements that cannot be compared with ours."""
    path = folder / JOURNAL_NAME
    history = read_journal(path) if path.exists() else Journal()
    if unplaced := {each.run.run for each in history.lost_runs if not each.is_placed}:
        history.leave_out(unplaced)
        history.searches.clear()
    foreign = history.runs.keys() - own_runs(history, setup, timing)
    for line in history.observed if foreign else ():
        if line.run in foreign and line.observation.purpose is not Purpose.DRIFT:
            run = history.runs[line.run]
            differences = Provenance.of(run.setup, run.timing).differences(
                Provenance.of(setup, timing)
            )
            raise InputError(
                f"{folder} holds measurements that cannot be mixed with this run's: "
                f"{differences}. Choose another folder, or the earlier settings"
            )
    return history
