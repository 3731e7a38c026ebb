"""Builds and checks every output, and only then replaces the older files."""

from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Protocol, runtime_checkable

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.mlgo.parse import parse_mlgo, read_mlgo
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.mlgo.write import format_mlgo
from gemm_tuner.acl.targets import UNASSIGNED, GpuChoice
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.export.arm_tables import arm_tables
from gemm_tuner.export.notes import export_notes
from gemm_tuner.export.summary import Exported, ExportSummary, NotExported
from gemm_tuner.export.trees import TreeSet, tree_set_for
from gemm_tuner.export.tuner_rows import add_rows, stale_rows
from gemm_tuner.files.writing import replace_file, require_writable
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import MODEL_FILE, Heuristic, Model, load_model
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import DataType


@runtime_checkable
class Trained(Protocol):
    """What `train` returns. Importing its class would slow every export down."""

    @property
    def model(self) -> Model: ...


ModelSource = Model | Trained | str | PathLike[str]


def export(
    models: ModelSource | Iterable[ModelSource],
    folder: str | Path = "out",
    *,
    target: str | None = None,
    acl_version: str | None = None,
    cover: Cover | str = Cover.NEAR,
    tuner_csvs: Iterable[str | Path] = (),
) -> ExportSummary:
    """Writes heuristics.mlgo, acl_tuner.csv and Arm's JSON tables into the folder.

    Each model is a Model, what `train` or `tune` returns, a model.json or a folder that holds one.
    They may be of several GPUs and data types. An acl_tuner.csv in the folder keeps its other rows,
    and gains those of `tuner_csvs`.
    """
    choice = GpuChoice.parse(target, acl_version)
    return write_files(_loaded(models), Path(folder), choice, Cover(cover), tuner_csvs)


def write_files(
    models: list[Model],
    folder: Path,
    choice: GpuChoice,
    cover: Cover,
    tuner_csvs: Iterable[str | Path],
) -> ExportSummary:
    tree_sets = _tree_sets(models, choice, cover)
    require_writable(folder)
    older_mlgo = _older_trees(folder / MLGO_FILE)
    table = _older_rows(folder / TUNER_FILE, tuner_csvs)
    older_keys = list(table.rows)

    trees = {key: tree for tree_set in tree_sets for key, tree in tree_set.trees().items()}
    text = format_mlgo(trees, {each.gpu.target: each.device.compute_units for each in tree_sets})
    mlgo = parse_mlgo(text, f"the new {MLGO_FILE}")

    exported: list[Exported] = []
    left_out: list[NotExported] = []
    stale: list[str] = []
    for tree_set in tree_sets:
        results = tree_set.read_back(mlgo)
        unmet, covered = list(tree_set.left_out(results)), add_rows(table, tree_set, results)
        measured = len(tree_set.heuristic.winners)
        names = tree_set.gpu.target, tree_set.data_type, tree_set.device.name
        counts = measured, measured - len(unmet), len(covered), tree_set.device.compute_units
        exported.append(Exported(*names, *counts))
        left_out += unmet
        stale += sorted(set(stale_rows(mlgo, tree_set, older_keys)) - set(covered))

    if older_mlgo and not any(each.obeyed_layers for each in exported):
        raise TunerError(f"kept the older {MLGO_FILE}: nothing to export, as {left_out[0].reason}")
    if not choice.target:
        require_still_served(folder, {key.target for key in mlgo})
    files = {MLGO_FILE: text, TUNER_FILE: str(table), **_arm_files(tree_sets)}
    for name, content in reversed(files.items()):
        (folder / name).parent.mkdir(exist_ok=True)
        replace_file(folder / name, content)
    return ExportSummary(
        folder=folder,
        files=tuple(folder / name for name in files),
        acl_version=choice.version,
        cover=cover,
        exported=tuple(exported),
        left_out=tuple(left_out),
        stale_rows=tuple(stale),
        notes=export_notes(tree_sets, mlgo, older_mlgo),
    )


def require_still_served(folder: Path, new_targets: set[str]) -> None:
    """A file that serves a real GPU is not replaced by one that serves none."""
    if new_targets - {UNASSIGNED}:
        return
    if served := {key.target for key in _older_trees(folder / MLGO_FILE)} - {UNASSIGNED}:
        raise InputError(
            f"{folder / MLGO_FILE} serves {', '.join(sorted(served))}, and the new file "
            "would serve no GPU: give --target, or another folder"
        )


def _older_trees(path: Path) -> Mlgo:
    try:
        return read_mlgo(path)
    except InputError:
        return {}  # there is no file, or none that ACL would load


def _loaded(models: ModelSource | Iterable[ModelSource]) -> list[Model]:
    listed = [models] if isinstance(models, Model | Trained | str | PathLike) else models
    return [model for source in listed for model in _models_of(source)]


def _models_of(source: ModelSource) -> list[Model]:
    if isinstance(source, Model):
        return [source]
    if isinstance(source, Trained):
        return [source.model]
    if not (path := Path(source)).is_dir():
        return [load_model(path)]
    # A run on several devices has a subfolder for each.
    files = list(path.glob(MODEL_FILE)) or sorted(path.glob(f"*/{MODEL_FILE}"))
    if not files:
        allowed = f"a folder with a {MODEL_FILE}, which `tune` and `train` write"
        raise InputError(expected(str(path), allowed, "one without"))
    return list(map(load_model, files))


def _tree_sets(models: list[Model], choice: GpuChoice, cover: Cover) -> list[TreeSet]:
    tree_sets: dict[tuple[str, DataType], TreeSet] = {}
    for model in models:
        device = model.setup.device
        gpu = choice.resolve(device)
        for data_type in (each for each, found in model.heuristics.items() if found.winners):
            if other := tree_sets.get((gpu.target, data_type)):
                raise InputError(
                    f"two models are for {gpu.target} {data_type}, measured on "
                    f"{other.device.name} and on {device.name}, and a file holds one "
                    "tree for each. Export one of them, or train one model on both sources"
                )
            tree_sets[gpu.target, data_type] = tree_set_for(model, gpu, data_type, cover)
    if not tree_sets:
        allowed = "a measured config that ACL obeys (for floats, native alone is none)"
        raise InputError(expected("models", allowed, "none"))
    return [tree_sets[key] for key in sorted(tree_sets)]


def _older_rows(own: Path, others: Iterable[str | Path]) -> TunerTable:
    table = read_tuner_table(own) if own.exists() else TunerTable()
    for path in others:
        table.include(read_tuner_table(Path(path)))
    return table


def _arm_files(tree_sets: list[TreeSet]) -> dict[str, str]:
    """The tables' keys name no GPU, so with several, each gets a folder."""
    by_target: dict[str, dict[DataType, Heuristic]] = defaultdict(dict)
    for tree_set in tree_sets:
        by_target[tree_set.gpu.target][tree_set.data_type] = tree_set.heuristic
    return {
        f"{target}/{name}" if len(by_target) > 1 else name: text
        for target, heuristics in by_target.items()
        for name, text in arm_tables(heuristics).items()
    }
