"""Builds and checks every output, and only then replaces the older files."""

from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from gemm_tuner.acl.export.arm_tables import arm_tables
from gemm_tuner.acl.export.notes import export_notes
from gemm_tuner.acl.export.summary import Exported, ExportSummary, LeftOut
from gemm_tuner.acl.export.trees import Section, plan_section
from gemm_tuner.acl.export.tuner_rows import add_rows, stale_rows
from gemm_tuner.acl.loading import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.mlgo.parse import parse_mlgo
from gemm_tuner.acl.mlgo.write import format_mlgo
from gemm_tuner.acl.targets import Gpu, resolve_target
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.files import replace_file, require_writable
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Heuristic, Model, load_model
from gemm_tuner.problem.acl_version import AclVersion
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import DataType

ModelSource = Model | str | PathLike[str]


def export(
    models: ModelSource | Iterable[ModelSource],
    folder: str | Path,
    *,
    target: str | None = None,
    acl_version: str | None = None,
    cover: Cover | str = Cover.NEAR,
    tuner_csvs: Iterable[str | Path] = (),
) -> ExportSummary:
    """Writes heuristics.mlgo, acl_tuner.csv and Arm's JSON tables into the folder.

    The models may be of several GPUs and data types. An acl_tuner.csv in the folder keeps its other
    rows, and gains those of `tuner_csvs`.
    """
    folder, cover, version = Path(folder), Cover(cover), AclVersion.parse(acl_version)
    sections = _sections(_loaded(models), target, acl_version, cover)
    require_writable(folder)
    table = _older_rows(folder / TUNER_FILE, tuner_csvs)
    older_keys = list(table.rows)

    trees = {key: tree for section in sections for key, tree in section.trees().items()}
    cores = {s.gpu.target: s.model.setup.device.compute_units or 1 for s in sections}
    text = format_mlgo(trees, cores)
    mlgo = parse_mlgo(text, f"the new {MLGO_FILE}")

    exported, left_out, stale = [], [], []
    for section in sections:
        results = section.read_back(mlgo)
        measured = [
            (w, result) for w, result in zip(section.wishes, results, strict=True) if w.config
        ]
        unmet = [
            LeftOut(section.gpu.target, w.layer.run_with(w.config), section.why_unmet(w, result))
            for w, result in measured
            if w.config and not w.is_met(result)
        ]
        covered = add_rows(table, section, results)
        names = section.gpu.target, section.data_type, section.model.setup.device.name
        exported.append(Exported(*names, len(measured), len(measured) - len(unmet), len(covered)))
        left_out += unmet
        stale += sorted(set(stale_rows(mlgo, section, older_keys)) - set(covered))
    if not any(each.obeyed_layers for each in exported) and (folder / MLGO_FILE).exists():
        reason = left_out[0].reason
        raise TunerError(
            f"no measured layer can be exported ({reason}): kept the older {MLGO_FILE}"
        )

    notes = export_notes(sections, mlgo, folder / MLGO_FILE)
    files = {MLGO_FILE: text, TUNER_FILE: str(table), **_arm_files(sections)}
    for name, content in reversed(files.items()):
        require_writable((folder / name).parent)
        replace_file(folder / name, content)
    paths = tuple(folder / name for name in files)
    return ExportSummary(
        folder, paths, version, cover, tuple(exported), tuple(left_out), tuple(stale), notes
    )


def _loaded(models: ModelSource | Iterable[ModelSource]) -> list[Model]:
    listed = [models] if isinstance(models, Model | str | PathLike) else models
    return [each if isinstance(each, Model) else load_model(Path(each)) for each in listed]


def _sections(
    models: list[Model], target: str | None, acl_version: str | None, cover: Cover
) -> list[Section]:
    sections: dict[tuple[str, DataType], Section] = {}
    for model in models:
        device = model.setup.device
        gpu = Gpu(
            resolve_target(device, target, acl_version), AclVersion.parse(acl_version), device
        )
        for data_type in (each for each, found in model.heuristics.items() if found.winners):
            if other := sections.get((gpu.target, data_type)):
                raise InputError(
                    f"two models are for {gpu.target} {data_type}, measured on "
                    f"{other.model.setup.device.name} and on {device.name}, and a file holds one "
                    "tree for each. Export one of them, or train one model on both sources"
                )
            sections[gpu.target, data_type] = plan_section(model, gpu, data_type, cover)
    if not sections:
        allowed = "a measured config that ACL obeys (for floats, native alone is none)"
        raise InputError(expected("models", allowed, "none"))
    return [sections[key] for key in sorted(sections)]


def _older_rows(own: Path, others: Iterable[str | Path]) -> TunerTable:
    table = read_tuner_table(own) if own.exists() else TunerTable()
    for path in others:
        table.include(read_tuner_table(Path(path)))
    return table


def _arm_files(sections: list[Section]) -> dict[str, str]:
    """The tables' keys name no GPU, so with several, each gets a folder."""
    by_target: dict[str, dict[DataType, Heuristic]] = defaultdict(dict)
    for section in sections:
        by_target[section.gpu.target][section.data_type] = section.model.heuristics[
            section.data_type
        ]
    return {
        f"{target}/{name}" if len(by_target) > 1 else name: text
        for target, heuristics in by_target.items()
        for name, text in arm_tables(heuristics).items()
    }
