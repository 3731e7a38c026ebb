"""The four JSON tables that Arm's GemmTuner.py writes. People read them; ACL does not."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gemm_tuner.acl.mlgo.parse import MAX_FILE_BYTES, read_mlgo
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.export.wishes import WishList
from gemm_tuner.files.text_files import decode, read_limited
from gemm_tuner.heuristic.model import Contender
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import CONFIG_FIELDS, FAMILIES

_NAMES = {each: family.acl.table for each, family in FAMILIES.items() if family.acl.table}
_TYPE_FILE = "gemm_type_selection.json"
_CONFIG_FILES = {each: f"gemm_config_{name.lower()}.json" for each, name in _NAMES.items()}
_FILES = (_TYPE_FILE, *_CONFIG_FILES.values())

ArmTables = dict[str, dict[str, Any]]  # by "M,N,K,B,type", then by file name


def add_model(tables: ArmTables, wish_list: WishList) -> None:
    """As in the trees, an undecided shape keeps what it had."""
    decided = {wish.layer.shape for wish in wish_list.wishes if wish.is_decided}
    for ties in wish_list.heuristic.near_ties:
        if (key := f"{ties.shape},{wish_list.data_type}") in tables and ties.shape not in decided:
            continue
        if not (known := [each for each in ties.contenders if each.config.strategy in _NAMES]):
            continue
        tables[key] = {_TYPE_FILE: _NAMES[known[0].config.strategy]}
        for each in known:
            tables[key].setdefault(_CONFIG_FILES[each.config.strategy], []).append(_entry(each))


def table_folders(folder: Path, targets: Collection[str]) -> dict[str, Path]:
    """The tables' keys name no GPU, so with several, each gets a subfolder."""
    if len(targets) == 1:
        return dict.fromkeys(targets, folder)
    return {name: folder / name for name in sorted(targets) if re.fullmatch(r"\w{1,40}", name)}


def table_paths(folder: Path, mlgo: Mlgo | None) -> set[Path]:
    """The tables that belong to the folder's .mlgo file, which is `mlgo` if that has been read."""
    with suppress(InputError):
        mlgo = read_mlgo(folder) if mlgo is None else mlgo
    targets = {key.target for key in mlgo or ()}
    paths = (each / name for each in table_folders(folder, targets).values() for name in _FILES)
    return set(filter(Path.is_file, paths))


def read_tables(folder: Path) -> ArmTables:
    tables: ArmTables = {}
    for path in filter(Path.is_file, (folder / name for name in _FILES)):
        text = decode(read_limited(path, MAX_FILE_BYTES))
        try:
            table = msgspec.json.decode(text, type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: expected a table of Arm's form; {error}") from None
        for key, value in table.items():
            tables.setdefault(key, {})[path.name] = value
    return tables


def table_files(
    folder: Path, targets: Collection[str], tables: Mapping[str, ArmTables]
) -> dict[Path, bytes]:
    files = {}
    for target, path in table_folders(folder, targets).items():
        for name in _FILES if tables.get(target) else ():
            table = {key: held[name] for key, held in tables[target].items() if name in held}
            files[path / name] = (json.dumps(table) + "\n").encode()
    return files


def _entry(contender: Contender) -> dict[str, str]:
    config = contender.config
    fields = zip(CONFIG_FIELDS[config.strategy], config.fields, strict=True)
    return {
        "GEMMConfig": ",".join(str(n if name.endswith("0") else bool(n)) for name, n in fields),
        "OpenCL_Timer_ms_reshape": _milliseconds(contender.reshape_us),
        "OpenCL_Timer_ms_kernel": _milliseconds(contender.kernel_us),
    }


def _milliseconds(time_us: float) -> str:
    return f"{time_us / 1000:.9f}".rstrip("0").rstrip(".")
