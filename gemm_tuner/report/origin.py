"""Which of the user's sources each section of the page comes from."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.table import Results
from gemm_tuner.results.timings import read_timings


class SectionOrigin(NamedTuple):
    sources: Sequence[Path]
    choice: GpuChoice  # what the user said of the GPU
    is_alone: bool = True  # the sources hold no other kind of measurement, so `train` takes them
    number: int = 1  # of the section


def origins(
    tables: Sequence[Results], given: Sequence[Path], choice: GpuChoice
) -> list[SectionOrigin]:
    """One for each of the tables that the given paths were read into."""
    if len(tables) == 1:
        return [SectionOrigin(given, choice)]
    own = {
        Provenance.of(each.setup, each.timing): [
            path.parent if path.name == JOURNAL_NAME else path for path in each.paths
        ]
        for each in tables
    }
    for path in given:
        if path.is_file() and path.suffix != ".jsonl":  # a timing table leaves no path behind
            for each in read_timings(path):
                own[Provenance.of(each.setup, each.timing)].append(path)
    kinds = Counter(path for paths in own.values() for path in set(paths))
    return [
        SectionOrigin(paths, choice, all(kinds[path] == 1 for path in paths), number)
        for number, paths in enumerate(own.values(), 1)
    ]
