"""Finds each layer's launches, by setting a tuner CSV beside the kernel times of the same run.

A launch shows only its kernel, global size and local size. Layers that differ in K alone look the
same, unless their rows in the CSV differ.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise, product
from math import prod
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from gemm_tuner.acl.kernel_names import FUSED_STAGE, acl_kernel_name
from gemm_tuner.acl.launches.times import Inference, KernelTime, Label, follows_config, is_gemm
from gemm_tuner.acl.tuner_csv.layers import interpret_keys
from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.problem.experiment import Experiment, Layer
from gemm_tuner.problem.geometry import Role, Size3, global_size
from gemm_tuner.problem.measurement import DRIVER_LWS

_SMALLEST_WORK_GROUP_LIMIT = 64  # of a kernel that takes all of a Mali's registers
_USUAL_WORK_GROUP = 32


class Look(NamedTuple):
    """How a GEMM's launch appears, whatever its local size."""

    name: str
    gws: Size3

    @classmethod
    def of(cls, experiment: Experiment) -> "Look":
        name = acl_kernel_name(experiment, Role.GEMM)
        return cls.seen(Label(name, global_size(experiment, Role.GEMM), DRIVER_LWS))

    @classmethod
    def seen(cls, label: Label) -> "Look":
        return cls(label.name.removesuffix(FUSED_STAGE), label.gws)


class Launched(NamedTuple):
    layer: Layer  # with its count, and its share of the kernels' time
    places: tuple[int, ...]  # in `Inference.gemms`, which are the same under any .mlgo file
    is_guess: bool  # told from a look-alike only by its time and the kernel before it


def launched_layers(table: TunerTable, inference: Inference) -> list[Launched]:
    """In launch order. Rows without a launch, and launches without a row, are left out."""
    gemms, feeders = inference.gemms(), _feeders(inference)
    places_of: dict[Look, list[int]] = defaultdict(list)
    for place, gemm in enumerate(gemms):
        places_of[Look.seen(gemm.label)].append(place)
    total_us, launched = sum(inference.breakdown()), []
    for look, layers in _fitting(table, places_of.keys(), launched_batch(table, inference)).items():
        for layer, places, is_guess in _told_apart(layers, places_of[look], gemms, feeders, table):
            share = round(sum(gemms[place].time_us for place in places) / (total_us or 1), 5)
            counted = replace(layer, count=len(places), share=share)
            launched.append(Launched(counted, tuple(sorted(places)), is_guess))
    return sorted(launched, key=lambda each: each.places)


def launched_batch(table: TunerTable, inference: Inference) -> int:
    """The batch size of the NHWC convolutions, which their keys leave out."""
    looks = {Look.seen(each.label) for each in inference.gemms()}
    depths = {_look(each.layer).gws[2] for each in interpret_keys(table.rows, 1)}
    batches = {z // depth for _, (_, _, z) in looks for depth in depths if not z % depth}

    def fitted(batch: int) -> int:
        return sum(map(len, _fitting(table, looks, batch).values()))

    return max(sorted({1, *batches}), key=fitted)


def labelled(table: TunerTable) -> TunerTable:
    """With local sizes that give every layer's launches a look of their own."""
    keys_of: dict[tuple[str, int, int], dict[str, None]] = defaultdict(dict)
    for layer, *_ in interpret_keys(table.rows, 1):
        name, (x, y, _) = _look(layer)
        keys_of[name, x, y][layer.tuner_key] = None
    result = table.only(table.rows)
    for (_, x, y), keys in keys_of.items():
        # A GEMM's global sizes are powers of two, so these divide them.
        sizes = product(*([1 << bit for bit in range(n.bit_length())] for n in (x, y)), [1])
        fitting = [size for size in sizes if prod(size) <= _SMALLEST_WORK_GROUP_LIMIT]
        fitting.sort(key=lambda size: (abs(prod(size) - _USUAL_WORK_GROUP), max(size)))
        for key, size in zip(keys if len(keys) > 1 else (), [*fitting, DRIVER_LWS], strict=False):
            result.set(key, (size[0], size[1], size[2]))
    return result


def _look(layer: Layer) -> Look:
    assert layer.default_config
    return Look.of(layer.run_with(layer.default_config))


def _fitting(table: TunerTable, looks: Container[Look], batch: int) -> dict[Look, list[Layer]]:
    fitting = defaultdict(list)
    for reading in interpret_keys(table.rows, batch):
        if layer := next((x for x in (reading.layer, *reading.others) if _look(x) in looks), None):
            fitting[_look(layer)].append(layer)
    return fitting


def _told_apart(
    layers: list[Layer],
    places: list[int],
    gemms: Sequence[KernelTime],
    feeders: Sequence[Look | None],
    table: TunerTable,
) -> Iterator[tuple[Layer, list[int], bool]]:
    """ACL drops a local size that does not fit, so one that was not seen counts as the driver's."""
    rows = [table.rows[layer.tuner_key][:3] for layer in layers]
    shown = {gemms[place].label.lws for place in places} & set(rows)
    groups: dict[object, tuple[list[Layer], list[int]]] = defaultdict(lambda: ([], []))
    for layer, row in zip(layers, rows, strict=True):
        groups[row if row in shown else DRIVER_LWS][0].append(layer)
    for place in places:
        lws = gemms[place].label.lws
        groups[lws if lws in shown else DRIVER_LWS][1].append(place)
    for alike, own in groups.values():
        alike.sort(key=lambda layer: (layer.shape.k, prod(layer.shape)))
        for layer, part in zip(alike, _divided(own, len(alike), gemms, feeders), strict=False):
            if part:
                yield layer, part, len(alike) > 1


def _divided(
    places: list[int], count: int, gemms: Sequence[KernelTime], feeders: Sequence[Look | None]
) -> list[list[int]]:
    """Into as many parts, smallest K first, cut where the times differ most.

    Where the kernels before the launches differ, their sizes tell K better than a noisy time does.
    """
    by_feeder = defaultdict(list)
    for place in places:
        look = feeders[place]
        by_feeder[look and (look.name, look.gws[0])].append(place)
    units = list(by_feeder.values()) if len(by_feeder) >= count else [[x] for x in places]
    before = [look for unit in units if (look := feeders[unit[0]])]
    sizes: list[float] = [look.gws[0] for look in before]  # which grow with the channels
    if len({look.name for look in before}) > 1 or len(set(sizes)) < len(units):
        sizes = [1 + median(gemms[place].time_us for place in unit) for unit in units]
    ranked = sorted(zip(sizes, units, strict=True))
    gaps = sorted(range(1, len(ranked)), key=lambda at: ranked[at - 1][0] / ranked[at][0])
    cuts = pairwise([0, *sorted(gaps[: max(count - 1, 0)]), len(ranked)])
    return [[place for _, unit in ranked[first:end] for place in unit] for first, end in cuts]


def _feeders(inference: Inference) -> list[Look | None]:
    """The kernel before each GEMM and its helpers."""
    feeders: list[Look | None] = []
    last = None
    for label, *_ in inference.kernels:
        if is_gemm(label):
            feeders.append(last)
        if is_gemm(label) or not follows_config(label.name):
            last = Look.seen(label)
    return feeders
