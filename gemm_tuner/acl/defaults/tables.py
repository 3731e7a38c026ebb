"""Reads and consults the TOML files beside this one, which describe ACL's built-in choices.

A file lists tables under each data type. The first whose `gpus`, `before` and `when` all hold
gives the answer: the first of its `rules` that holds, or the `nearest` of its sample shapes.
A condition is comparisons in float32, which must all hold. A row's second answer is for where the
first one's image does not fit. Where there is none, ACL keeps the image and fails its validation.
"""

import operator
from array import array
from collections.abc import Callable
from functools import cache, lru_cache
from math import dist
from pathlib import Path

import msgspec

from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, Gpu
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.problem.experiment import DataType, Shape

Features = dict[str, float]
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt}


class Table(msgspec.Struct, forbid_unknown_fields=True):
    gpus: tuple[str, ...] = ()  # models and families; none means all
    before: str = ""  # the first release without this table
    when: str = ""
    rules: tuple[tuple[str, ...], ...] = ()  # a condition, then the answers
    nearest: tuple[tuple[str, ...], ...] = ()  # m,n,k,b, then the answers
    shrinks: bool = False  # m0 and n0 are at most m and n


def look_up(
    file: str, shape: Shape, data_type: DataType, gpu: Gpu, dot8: bool
) -> tuple[Table, tuple[str, ...]]:
    """The table that decides, and the answers of its row."""
    features = _features(shape, dot8)
    tables = tables_for(file, data_type, gpu.target, gpu.version)
    table = next(each for each in tables if _holds(each.when, features))
    if table.rules:
        row = next(row for row in table.rules if _holds(row[0], features))
    else:  # ACL drops a distance's fraction, and among equals takes the first.
        row = min(table.nearest, key=lambda row: int(dist(shape, numbers(row[0]))))
    return table, row[1:]


@cache
def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


@cache
def read_tables(file: str) -> dict[DataType, list[Table]]:
    text = Path(__file__).with_name(f"{file}.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[DataType, list[Table]])


@cache
def tables_for(file: str, data_type: DataType, target: str, version: AclVersion) -> list[Table]:
    names = {_model(target, version), Gpu(target).family}
    return [
        table
        for table in read_tables(file)[data_type]
        if not table.gpus or names.intersection(table.gpus)
        if not table.before or version < AclVersion.parse(table.before)
    ]


def _model(target: str, version: AclVersion) -> str:
    """The GPU under whose name this one's tables are listed."""
    if target == "g615" or (target in ("g720", "g620", "g1", FIFTH_GEN) and version >= (25, 1)):
        return "g715"
    return "g610" if target == UNASSIGNED else target


@lru_cache(1 << 15)  # an export asks about each layer several times
def _features(shape: Shape, dot8: bool) -> Features:
    """Rounded step by step as ACL's are. For one shape, NumPy would be several times slower."""
    m, n, k, b = array("f", shape)
    r_mn, r_mk, r_nk, area = array("f", (m / n, m / k, n / k, m * n))
    ratios = {"r_mn": r_mn, "r_mk": r_mk, "r_nk": r_nk}
    counts = {  # in 32 bits, which wrap
        "outputs": shape.m * shape.n * shape.b % 2**32,
        "tiles": (shape.m // 4) * (shape.n // 4) % 2**32,
    }
    workload = _float32(_float32(area * b) / 20)
    return dict(ratios, m=m, n=n, k=k, b=b, workload=workload, dot8=dot8, **counts)


def _holds(condition: str, features: Features) -> bool:
    return all(compare(features[name], limit) for name, compare, limit in _parse(condition))


@cache
def _parse(condition: str) -> list[tuple[str, Callable[[float, float], bool], float]]:
    parts = (part.split() for part in condition.split(",") if part)
    return [(name, _COMPARISONS[sign], _float32(float(limit))) for name, sign, limit in parts]


def _float32(value: float) -> float:
    return array("f", (value,))[0]
