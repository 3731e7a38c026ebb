"""What earlier exports left on disk."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.export.arm_tables import ArmTables, read_tables, table_folders
from gemm_tuner.export.guide import renamed_in
from gemm_tuner.problem.errors import InputError


@dataclass(frozen=True)
class Stored:
    trees: Mlgo = field(default_factory=dict)
    rows: TunerTable = field(default_factory=TunerTable)
    tables: dict[str, ArmTables] = field(default_factory=dict)  # by GPU
    renamed: frozenset[str] = frozenset()  # the GPUs that ACL calls `5th Gen`

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        mlgo, tuner = folder / MLGO_FILE, folder / TUNER_FILE
        trees = read_mlgo(mlgo) if mlgo.is_file() and mlgo.stat().st_size else {}
        rows = read_tuner_table(tuner) if tuner.exists() else TunerTable()
        folders = table_folders(folder, targets := {key.target for key in trees})
        tables = {target: read_tables(path) for target, path in folders.items()}
        return cls(trees, rows, tables, renamed_in(folder, targets))


def older_files(folder: Path, replace: bool) -> Stored:
    """What an export into this folder adds to. A file that cannot be read stops it."""
    try:
        return Stored() if replace else Stored.in_folder(folder)
    except InputError as error:
        raise InputError(
            f"{error}. Nothing can be added to that file: mend or move it, or give --replace"
        ) from None
