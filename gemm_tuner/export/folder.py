"""Builds and checks every output, and only then replaces the older files."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.mlgo.parse import parse_mlgo
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.mlgo.write import format_mlgo
from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.export.arm_tables import ArmTables, add_model, table_files, table_paths
from gemm_tuner.export.guide import guide_path, guide_text
from gemm_tuner.export.notes import export_notes, export_warnings
from gemm_tuner.export.outcomes import read_back
from gemm_tuner.export.sources import Source, Tuned, choice_for, listed, load
from gemm_tuner.export.stored import Stored, older_files
from gemm_tuner.export.summary import Exported, ExportedLayer, ExportSummary, Reason
from gemm_tuner.export.trees import Merged, merge
from gemm_tuner.export.tuner_rows import add_rows, copy_renamed_rows, stale_rows
from gemm_tuner.export.wishes import WishList
from gemm_tuner.files.text_files import readable
from gemm_tuner.files.writing import replace_file, require_writable
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Model
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType

log = logging.getLogger(__name__)

Group = tuple[str, DataType]  # a GPU and a data type, which have their own trees


def export(
    models: Source | Iterable[Source],
    folder: str | Path | None = None,
    *,
    target: str | None = None,
    acl_version: str | None = None,
    cover: Cover | str = Cover.MEASURED,
    replace: bool = False,
    tuner_csvs: Iterable[str | Path] = (),
) -> ExportSummary:
    """Adds to the folder's heuristics.mlgo, acl_tuner.csv and JSON tables, or replaces them.

    Each of `models` is a Model, what `train` or `tune` returns, a model.json, a .mlgo file, a tuner
    CSV or a folder of ours. Later ones win. `tuner_csvs` give only rows that are missing.

    What `tune` returns brings its own `target`, `acl_version` and, if it is the only source,
    `folder`. Otherwise the folder is `out`.
    """
    sources = listed(models)
    choice = choice_for(sources, target, acl_version)
    if folder is None:
        folder = Path(sources[0]) if len(sources) == 1 and isinstance(sources[0], Tuned) else "out"
    loaded = list(map(load, sources))
    return write_files(loaded, Path(folder), choice, Cover(cover), tuner_csvs, replace)


def write_files(
    sources: Sequence[list[Model] | Stored],
    folder: Path,
    choice: GpuChoice,
    cover: Cover,
    tuner_csvs: Iterable[str | Path],
    replace: bool,
) -> ExportSummary:
    """The models in one list are of one run, so that none of them is the later."""
    parts = [part for source in sources for part in _parts(source, choice)]
    if not any(isinstance(part, WishList) or part.trees for part in parts):
        allowed = "a measured config that ACL obeys (for floats, native alone is none)"
        raise InputError(expected("models", allowed, "none"))
    require_writable(folder)
    older = older_files(folder, replace)
    merged = _merged([older, *parts], cover)
    trees = {key: tree for group in sorted(merged) for key, tree in merged[group].trees.items()}
    text = format_mlgo(trees, _cores([older, *parts]))
    mlgo = parse_mlgo(text, f"the new {MLGO_FILE}")

    wish_lists = [part for part in parts if isinstance(part, WishList)]
    renamed = sorted({each.gpu.target for each in wish_lists if each.gpu.is_renamed})
    rows, tables = older.rows, defaultdict(dict, older.tables)
    for path in tuner_csvs:
        rows.include(read_tuner_table(Path(path)))
    exported, layers, stale = _add_parts(parts, mlgo, merged, rows, tables)
    for target in renamed:
        copy_renamed_rows(rows, target)
    kept = {x for part in (older, *parts) if isinstance(part, Stored) for x in part.renamed}
    renamed = sorted({*renamed, *kept})
    lost_cover = [group for group, each in merged.items() if each.lost_cover]
    warnings = export_warnings(wish_lists, lost_cover)
    notes = export_notes(wish_lists, mlgo, lost_cover)
    files = {
        folder / MLGO_FILE: text.encode("latin-1"),  # as it was read
        folder / TUNER_FILE: str(rows).encode(),
        **table_files(folder, {key.target for key in mlgo}, tables),
    }
    if guide := guide_path(folder):
        files[guide] = readable(guide_text(renamed, warnings + notes)).encode()
    outdated = table_paths(folder, None if replace else older.trees) - set(files)
    for path, content in reversed(files.items()):
        path.parent.mkdir(exist_ok=True)
        replace_file(path, content)
    for path in outdated:
        path.unlink()
    for key in stale:
        log.debug("ACL no longer launches the kernel of this tuner row, which is harmless: %s", key)
    return ExportSummary(
        folder=folder,
        files=tuple(files),
        acl_version=choice.version,
        cover=cover,
        was_merged=bool(older.trees),
        renamed=tuple(renamed),
        exported=tuple(exported),
        layers=tuple(layers),
        stale_rows=tuple(stale),
        warnings=warnings,
        notes=notes,
        guide_path=guide,
    )


def _parts(source: list[Model] | Stored, choice: GpuChoice) -> list[WishList] | list[Stored]:
    if isinstance(source, Stored):
        return [source]
    wish_lists: dict[Group, WishList] = {}
    for model in source:
        gpu = choice.resolve(device := model.setup.device)
        for data_type in (each for each, found in model.heuristics.items() if found.winners):
            if other := wish_lists.get((gpu.target, data_type)):
                raise InputError(
                    f"one run has two models for {gpu.target} {data_type}, measured on "
                    f"{other.device.name} and on {device.name}, and a file holds one tree for "
                    "each. Name the subfolder that you want"
                )
            wish_lists[gpu.target, data_type] = WishList.of(model, gpu, data_type)
    return [wish_lists[group] for group in sorted(wish_lists)]


def _merged(parts: list[WishList | Stored], cover: Cover) -> dict[Group, Merged]:
    groups: dict[Group, list[Mlgo | WishList]] = defaultdict(list)
    for part in parts:
        if isinstance(part, WishList):
            groups[part.gpu.target, part.data_type].append(part)
        else:
            for group in {(key.target, key.data_type) for key in part.trees}:
                groups[group].append(part.trees)
    return {group: merge(*group, sources, cover) for group, sources in groups.items()}


def _cores(parts: list[WishList | Stored]) -> dict[str, int]:
    cores: dict[str, int] = {}
    for part in parts:
        if isinstance(part, Stored):
            cores |= {key.target: tree.cores for key, tree in part.trees.items()}
        else:
            cores[part.gpu.target] = part.device.compute_units or cores.get(part.gpu.target, 1)
    return cores


def _add_parts(
    parts: list[WishList | Stored],
    mlgo: Mlgo,
    merged: dict[Group, Merged],
    rows: TunerTable,
    tables: dict[str, ArmTables],
) -> tuple[list[Exported], list[ExportedLayer], list[str]]:
    """Adds to the rows and tables. Returns what became of the models, and the stale rows."""
    exported = []
    layers: list[ExportedLayer] = []
    stale: dict[str, None] = {}
    for part in parts:
        if isinstance(part, Stored):
            rows.update(part.rows)
            for target, own in part.tables.items():
                tables[target] |= own
            continue
        older_keys = list(rows.rows)
        outcomes = read_back(mlgo, part, merged[part.gpu.target, part.data_type])
        covered = add_rows(rows, part, [x for x in outcomes if outcomes[x].runs == x.config])
        add_model(tables[part.gpu.target], part)
        claimed = sum(each.reason is Reason.CLAIMED for each in outcomes.values())
        counts = len(outcomes), claimed, len(covered), part.device.compute_units
        exported.append(Exported(part.gpu.target, part.data_type, part.device.name, *counts))
        layers += outcomes.values()
        stale |= dict.fromkeys(sorted(set(stale_rows(mlgo, part, older_keys)) - set(covered)))
    return exported, layers, list(stale)
