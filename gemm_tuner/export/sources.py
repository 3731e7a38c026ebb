"""Everything that `export` takes, as models and stored files."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Protocol, runtime_checkable

from msgspec.structs import replace

from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.acl.tuner_csv.table import is_tuner_csv, read_tuner_table
from gemm_tuner.export.stored import Stored
from gemm_tuner.files.names import MODEL_FILE, files_named
from gemm_tuner.heuristic.model import Model, load_model
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Layer, layer_key


@runtime_checkable
class Trained(Protocol):
    """What `train` returns. Importing its class would slow every export down."""

    @property
    def model(self) -> Model: ...


@runtime_checkable
class Tuned(Protocol):
    """What `tune` returns."""

    @property
    def gpu(self) -> GpuChoice: ...

    def __fspath__(self) -> str: ...


Source = Model | Trained | Tuned | str | PathLike[str]


def listed(sources: Source | Iterable[Source]) -> list[Source]:
    if isinstance(sources, Model | Trained | Tuned | str | PathLike):
        return [sources]
    return list(sources)


def choice_for(sources: list[Source], target: str | None, acl_version: str | None) -> GpuChoice:
    """What is not given is what the runs of `tune` among the sources were given."""
    runs = [each.gpu for each in sources if isinstance(each, Tuned)]
    return GpuChoice.parse(
        target or _agreed("target", {each.option for each in runs}),
        acl_version or _agreed("acl_version", {str(each.version) for each in runs}),
    )


def load(source: Source) -> list[Model] | Stored:
    if isinstance(source, Model):
        return [source]
    if isinstance(source, Trained):
        return [source.model]
    if (path := Path(source)).is_dir():
        if files := files_named(path, MODEL_FILE):
            return list(map(load_model, files))
        if not (path := path / MLGO_FILE).is_file():
            allowed = f"a folder with a {MODEL_FILE} or a {MLGO_FILE}, as `tune` writes them"
            raise InputError(expected(str(path.parent), allowed, "one without"))
    if path.name == MLGO_FILE and path.is_file() and path.stat().st_size:
        return Stored.in_folder(path.parent)
    if path.suffix.lower() == ".mlgo":
        return Stored(read_mlgo(path))
    return Stored(rows=read_tuner_table(path)) if is_tuner_csv(path) else [load_model(path)]


def restricted(model: Model, layers: Iterable[Layer]) -> Model:
    """With the results of these layers alone."""
    keys, heuristics = set(map(layer_key, layers)), {}
    for data_type, own in model.heuristics.items():
        winners = tuple(x for x in own.winners if (x.shape, data_type, x.variant) in keys)
        shapes = {winner.shape for winner in winners}
        ties = tuple(each for each in own.near_ties if each.shape in shapes)
        heuristics[data_type] = replace(own, winners=winners, near_ties=ties)
    return replace(model, heuristics=heuristics)


def _agreed(option: str, values: Iterable[str | None]) -> str | None:
    if len(given := list(values)) > 1:
        names = ", ".join(sorted(map(str, given)))
        raise InputError(expected(option, f"a value, since these runs differ ({names})", "none"))
    return given[0] if given else None
