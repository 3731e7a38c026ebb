"""Folders with one result file for each experiment, as Arm's script leaves them."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.programs import config_arguments
from gemm_tuner.acl.result_json import Result, format_result, parse_result
from gemm_tuner.files.writing import replace_unsynced
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Experiment, Strategy
from gemm_tuner.problem.measurement import Observation, Setup, Timing

# An exhaustive search recorded in full, the largest result there is, takes a few megabytes.
MAX_FILE_BYTES = 32 << 20
_NAME_STARTS = tuple(f"{strategy}_{digit}" for strategy in Strategy for digit in "123456789")


class ResultGroup(NamedTuple):
    """The files of one device, ACL build and timing setting."""

    setup: Setup
    timing: Timing
    observations: list[Observation]
    notes: tuple[str, ...]  # the folder's files that were left out, and why


def result_file_name(experiment: Experiment, extension: str) -> str:
    """Arm's name. A model's layer adds how it differs from a plain GEMM."""
    numbers = (*experiment.shape, *config_arguments(experiment))
    variant = str(experiment.variant).replace("=", "").split()
    words = (experiment.config.strategy, *numbers, experiment.data_type, *variant)
    return f"{'_'.join(map(str, words))}.{extension}"


def write_result_file(
    folder: Path, observation: Observation, setup: Setup, timing: Timing, extension: str
) -> None:
    """It is not synced: the journal is what outlives a power cut."""
    path = folder / result_file_name(observation.experiment, extension)
    replace_unsynced(path, format_result(observation, setup, timing))


def read_result_groups(folder: Path) -> list[ResultGroup]:
    """Reads every result below the folder, whatever its extension. Other files are ignored."""
    groups: dict[tuple[Setup, Timing], list[Observation]] = defaultdict(list)
    notes = []
    for path in sorted(folder.rglob("[!.]*")):
        try:
            if result := _read(path):
                groups[result.setup, result.timing].append(result.observation)
        except (InputError, OSError) as error:
            notes.append(f"{path}: left out: {getattr(error, 'strerror', error)}")
    if not groups:
        found = f"none that can be read, such as {notes[0]}" if notes else "neither"
        raise InputError(expected(str(folder), "a journal or ACL's result files", found))
    return [ResultGroup(*key, observations, tuple(notes)) for key, observations in groups.items()]


def _read(path: Path) -> Result | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(4096)
        marked = b'"CommandLine"' in start or start.startswith(b'{"Version"')
        if not (marked or path.name.startswith(_NAME_STARTS)):
            return None
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"larger than {MAX_FILE_BYTES >> 20} MiB")
        return parse_result((start + file.read()).decode(errors="replace"))
