"""Numbers a sweep's experiments, and picks a range or a shard of them."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.inputs.configs import read_any_configs, read_configs, shipped_configs
from gemm_tuner.inputs.layers import Inputs, LayerSources, named_gpu
from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.inputs.models.options import ModelOptions, Samples
from gemm_tuner.inputs.networks import Origin
from gemm_tuner.measure.cost import shape_work
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Layer, Shape, Strategy
from gemm_tuner.problem.measurement import Build

MAX_EXPERIMENTS = 5_000_000  # in one run


class Part(NamedTuple):
    """Some of one layer's experiments."""

    first_id: int
    layer: Layer
    configs: Sequence[Config]


@dataclass(frozen=True, repr=False)
class Plan:
    """id = shape index × number of configs + config index, counting repeated rows too."""

    layers: Sequence[Layer]
    configs: Sequence[Config]
    parts: Sequence[Part]  # what this run covers
    build: Build
    origins: Mapping[str, Origin]

    def __len__(self) -> int:
        return sum(len(part.configs) for part in self.parts)

    def __repr__(self) -> str:
        return f"<Plan: {len(self):,} experiments>"

    def experiments(self) -> list[Experiment]:
        """In order, and each once."""
        runs = (map(layer.run_with, configs) for _, layer, configs in self.parts)
        return list(dict.fromkeys(experiment for run in runs for experiment in run))

    def describe(self) -> str:
        total = len(self.layers) * len(self.configs)
        sizes = f"{len(self):,} of {total:,} experiments"
        sizes += f" ({len(self.layers):,} shapes × {len(self.configs):,} configs)"
        if not self.parts:
            return f"{sizes}: this range or shard has none of the ids 0 to {total - 1}"
        first, last = self.parts[0], self.parts[-1]
        last_id = last.first_id + len(last.configs) - 1
        return (
            f"{sizes}\n"
            f"  from id {first.first_id}: {first.layer.run_with(first.configs[0])}\n"
            f"  to id {last_id}: {last.layer.run_with(last.configs[-1])}"
        )


def _shard_shapes(parts: Sequence[Part], number: int, count: int) -> set[Shape]:
    """Deals the shapes, costliest first, each to the shard that has the least so far."""
    if not 1 <= number <= count:
        raise InputError(expected("--shard", "I/N with I from 1 to N", f"{number}/{count}"))
    costs: Counter[Shape] = Counter()
    distinct = {part.layer.run_with(part.configs[0]): len(part.configs) for part in parts}
    for experiment, configs in distinct.items():
        costs[experiment.shape] += int(shape_work(experiment.shape)) * configs
    loads = [(0, shard) for shard in range(1, min(count, len(costs)) + 1)]
    ours = set()
    for shape in sorted(costs, key=lambda shape: (-costs[shape], shape)):
        load, shard = loads[0]
        heapq.heapreplace(loads, (load + costs[shape], shard))
        if shard == number:
            ours.add(shape)
    return ours


def _parts(layers: Sequence[Layer], configs: Sequence[Config], ids: range) -> Iterator[Part]:
    width = len(configs)
    for index in range(ids.start // width, (ids.stop - 1) // width + 1) if ids else ():
        start, stop = max(ids.start - index * width, 0), min(ids.stop - index * width, width)
        some = configs if (start, stop) == (0, width) else configs[start:stop]
        yield Part(index * width + start, layers[index], some)


def _configs(
    given: str | Path | Iterable[Config] | None, strategy: Strategy | str | None, kind: DataType
) -> list[Config]:
    if given is None:
        return shipped_configs(kind, strategy)
    if isinstance(given, str | Path):
        return read_configs(given, strategy, kind) if strategy else read_any_configs(given, kind)
    configs = [config.normalised() for config in given]
    return [config for config in configs if not strategy or config.strategy is Strategy(strategy)]


def plan_sweep(
    shapes: LayerSources,
    configs: str | Path | Iterable[Config] | None = None,
    *,
    strategy: Strategy | str | None = None,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    matmul: bool = False,
    fast_math: bool = False,
    inputs: Samples | None = None,
    target: str | None = None,
    acl_version: str | None = None,
    first: int = 0,
    count: int | None = None,
    shard: tuple[int, int] | None = None,
    build: Build | str = Build.GENERIC,
) -> Plan:
    """Without `configs`, the shipped ones. `shard=(2, 4)` is the second of four."""
    given = Inputs(shapes, ModelOptions.of(data_type, dims, matmul, fast_math, inputs))
    layers, origins = given.on(named_gpu(target, acl_version))  # ids must not depend on a device
    types = list(dict.fromkeys(layer.data_type for layer in layers))
    if len(types) != 1:
        found = " and ".join(types) + " layers; choose one with -d" if types else "no layers"
        raise InputError(expected("a sweep", "shapes of one data type", found))
    if not (listed := _configs(configs, strategy, types[0])):
        raise InputError(expected("a sweep", "configs", "none"))
    total = len(layers) * len(listed)
    if first < 0:
        raise InputError(expected("-i", "an id from 0 on", first))
    if count is not None and count < 1:
        raise InputError(expected("-n", "all or a positive number", count))
    parts = list(_parts(layers, listed, range(first, min(first + (count or total), total))))
    if shard:
        ours = _shard_shapes(parts, *shard)
        parts = [part for part in parts if part.layer.shape in ours]
    plan = Plan(layers, listed, parts, Build(build), origins)
    if len(plan) > MAX_EXPERIMENTS:
        allowed = f"at most {MAX_EXPERIMENTS:,} experiments in one run (use -n or --shard)"
        raise InputError(expected("a sweep", allowed, f"{len(plan):,}"))
    return plan
