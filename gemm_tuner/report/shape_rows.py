"""The verdict's layers as the table and the charts need them."""

from collections import defaultdict
from itertools import zip_longest
from math import isnan, nan
from typing import NamedTuple

from gemm_tuner.problem.experiment import Config, DataType, Shape, Variant, layer_key
from gemm_tuner.problem.geometry import size_text
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.report.verdict import Verdict
from gemm_tuner.results.ranking import winners


class ShapeRow(NamedTuple):
    """Times are NaN where they are not known."""

    shape: Shape
    data_type: DataType
    variant: Variant
    names: list[str]  # of all the layers that multiply these operands
    launches: int
    left_to_acl: str  # the reason
    time_us: float  # of one launch with the file
    baseline_us: float
    saved_us: float  # by all its launches
    config: Config | None  # the winner
    baseline_config: Config | None
    local_size: str
    ties: tuple[Config, ...]

    @property
    def speedup(self) -> float:
        return self.baseline_us / self.time_us

    @property
    def total_us(self) -> float:
        return self.launches * self.time_us


def shape_rows(verdict: Verdict) -> list[ShapeRow]:
    """Those that save most come first, and then those that take longest."""
    results = verdict.ranking.results
    names: dict[object, dict[str, None]] = defaultdict(dict)
    has_networks = len({layer.network for layer in results.layers}) > 1
    for layer in results.layers:
        if name := ": ".join(filter(None, (layer.network * has_networks, layer.name))):
            names[layer_key(layer)][name] = None
    # Unless it was asked for, the driver's choice stood in for an untuned size that did not fit.
    unsized = "driver's" if DRIVER_LWS in results.timing.local_sizes else "untuned"
    chosen, rows = winners(verdict.ranking), []
    records = verdict.layers.to_dict("records")
    for x, won in zip_longest(records, zip(chosen["gemm_lws"], chosen["ties"], strict=True)):
        shape = Shape(*(x[size] for size in Shape._fields))
        key = shape, DataType(x["data_type"]), Variant.parse(x["variant"])
        local_size, ties = won or ("", ())
        time_us = x["baseline_us"] / x["speedup"]
        if isnan(time_us):
            time_us = x["time_us"] if x["is_claimed"] else nan
        rows.append(
            ShapeRow(
                *key,
                names=[*names[key]],
                launches=x["count"],
                left_to_acl="" if x["is_claimed"] else x["reason"],
                time_us=time_us,
                baseline_us=x["baseline_us"],
                saved_us=x["saved_us"],
                config=x["config"] if won else None,
                baseline_config=x["baseline_config"] if won else None,
                local_size=unsized if local_size == size_text(DRIVER_LWS) else local_size,
                ties=ties,
            )
        )
    return sorted(rows, key=lambda row: (_falling(row.saved_us), _falling(row.total_us)))


def _falling(value: float) -> tuple[bool, float]:
    return (True, 0) if isnan(value) else (False, -value)
