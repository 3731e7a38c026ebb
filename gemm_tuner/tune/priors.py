"""Reads what a search starts from: `--prior`, the output folder's tuning file, and the memory."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.files.names import files_named
from gemm_tuner.heuristic.model import Model, load_model
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.results.ranking import rank
from gemm_tuner.results.sources import Source, Sources, listed, load_results
from gemm_tuner.search.prior import Lesson, Prior, lessons_of
from gemm_tuner.tune.memory import recall


class PriorSources:
    def __init__(self, sources: Sources, is_cold: bool, older: Path | None) -> None:
        """`older` is the file that the run adds to. A cold start uses the sources alone."""
        self._is_cold, self._lessons, self._files = is_cold, list[Lesson](), list[TuningFile]()
        for source in listed(sources):
            self._read(source)
        self._own_files = []
        if older and not is_cold and older.is_file() and older.stat().st_size:
            self._own_files.append(TuningFile(older))

    def _read(self, source: Source) -> None:
        if isinstance(source, str | PathLike):
            path = Path(source)
            if path.suffix.lower() == ".json":
                self._lessons += _winners(load_model(path))
                return
            if path.suffix.lower() == ".mlgo" or (path / MLGO_FILE).is_file():
                self._files.append(TuningFile(path / MLGO_FILE if path.is_dir() else path))
                if not files_named(path, JOURNAL_NAME):
                    return
        self._lessons += (x for table in load_results(source) for x in lessons_of(rank(table)))

    def of(self, session: Session, layers: Sequence[Layer], gpu: Gpu) -> Prior:
        is_warm = not self._is_cold and session.runner.capabilities.takes_time
        own = [each for each in self._own_files if gpu.target in each.targets]
        return Prior(
            [*self._lessons, *_choices(self._files, layers, gpu)],
            [*(recall(session.setup) if is_warm else ()), *_choices(own, layers, gpu)],
        )


def _winners(model: Model) -> Iterator[Lesson]:
    for data_type, heuristic in model.heuristics.items():
        for each in heuristic.winners:
            size = each.local_sizes.get(Role.GEMM, DRIVER_LWS)
            yield Lesson(each.shape, data_type, each.variant, (each.config,), local_size=size)


def _choices(files: Iterable[TuningFile], layers: Sequence[Layer], gpu: Gpu) -> Iterator[Lesson]:
    """A file that has nothing for this GPU gives what it has for others."""
    for file in files:
        for target in [gpu.target] if gpu.target in file.targets else file.targets:
            leaves = file.leaves(layers, Gpu(target, gpu.version, gpu.device))
            for layer, leaf in zip(layers, leaves, strict=True):
                if leaf:
                    yield Lesson(layer.shape, layer.data_type, layer.variant, (leaf,))
