"""Recovers a network's GEMMs from the keys that ACL's tuner wrote for it.

A GEMM's key leaves things out. The keys of the kernels around it tell some of them, and the rest
is assumed, and said.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gemm_tuner.acl.defaults import default_strategy
from gemm_tuner.acl.operators import NATIVE, RESHAPED
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuner_csv.keys import GemmKey, parse_gemm_key
from gemm_tuner.acl.tuner_csv.table import read_tuner_table
from gemm_tuner.files.limits import MAX_SIZE
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Experiment, Layer, Shape, Variant, layer_key
from gemm_tuner.problem.geometry import packed_lhs
from gemm_tuner.problem.rules import invalid_reason

log = logging.getLogger(__name__)

_SIZE = r"([1-9]\d{0,7})"
_IM2COL = re.compile(
    rf"im2col\w*?_(qasymm8_signed|qasymm8|f32|f16)_\d+_{_SIZE}_{_SIZE}_(nhwc|nchw)"
)
_ROW_SUMS = re.compile(rf"gemmlowp_matrix_a_reduction(?:_dot8)?_{_SIZE}_{_SIZE}_{_SIZE}_")
_RESHAPE = re.compile(rf"gemm_reshape_lhs_matrix_(3d_)?f\d\d_{_SIZE}_{_SIZE}_{_SIZE}_")

BATCH = "batch size {}, which these keys leave out (--dim batch=N sets it)"
POINTWISE = "1×1 NHWC convolutions, though batched GEMMs have the same keys"
BATCHED = "batched GEMMs, though 1×1 NHWC convolutions have the same keys"
SIGNED = "signed 8-bit data, which these keys do not state"
UNSIGNED = "unsigned 8-bit data, which these keys do not state"


class Reading(NamedTuple):
    """A layer that would have this key."""

    layer: Layer
    target: str
    assumptions: tuple[str, ...]
    others: tuple[Layer, ...]  # less likely layers with the same key


class _Neighbours:
    """What the keys of other kernels reveal."""

    def __init__(self, keys: Collection[str]) -> None:
        self.im2col_types: dict[tuple[int, int], set[str]] = defaultdict(set)  # by K and M
        self.nchw: set[tuple[int, int]] = set()  # K and M
        self.sum_depths: dict[tuple[int, int], set[int]] = defaultdict(set)  # by K and height
        self.reshape_batches: dict[tuple[int, int], set[int]] = defaultdict(set)  # by size
        self.reshaped_from_3d: set[tuple[int, int]] = set()
        for key in keys:
            if match := _IM2COL.match(key):
                size = int(match[2]), int(match[3])
                self.im2col_types[size].add(match[1])
                if match[4] == "nchw":
                    self.nchw.add(size)
            elif match := _ROW_SUMS.match(key):
                self.sum_depths[int(match[1]), int(match[2])].add(int(match[3]))
            elif match := _RESHAPE.match(key):
                size = int(match[2]), int(match[3])
                self.reshape_batches[size].add(int(match[4]))
                if match[1]:
                    self.reshaped_from_3d.add(size)
        self.has_nhwc = any("nhwc" in key or "_3do_" in key for key in keys)
        self.signs = {"qasymm8_signed" in key for key in keys if "qasymm8" in key}


def read_tuner_layers(path: str | Path, batch: int | None = None) -> list[Layer]:
    """Each GEMM that the file names, with the config that ACL ran as its `default_config`.

    `batch` is the batch size of those NHWC convolutions whose keys do not show it.
    """
    readings = read_readings(path, batch)
    for assumption, count in Counter(a for each in readings for a in each.assumptions).items():
        log.warning("%s: for %d of %d layers, assumed %s", path, count, len(readings), assumption)
    layers: dict[object, Layer] = {}
    for layer, *_ in readings:
        first = layers.setdefault(layer_key(layer), layer)
        if first.default_config != layer.default_config:
            log.warning(
                "%s holds several runs, with different configs for %s %s. Taking %s as ACL's own",
                *(path, layer.shape, layer.data_type, first.default_config),
            )
    return list(layers.values())


def read_readings(path: str | Path, batch: int | None) -> list[Reading]:
    if batch is not None and batch < 1:
        raise InputError(expected("--dim batch", "1 or more", batch))
    keys = read_tuner_table(Path(path)).rows
    readings = interpret_keys(keys, batch)
    understood = {reading.layer.tuner_key for reading in readings}
    if others := [
        key for key in keys if re.match("gemm(lowp)?_mm_", key) and key not in understood
    ]:
        message = "%s: left out %d GEMM kernels that no file configures, such as %a"
        log.warning(message, path, len(others), others[0])
    if not readings:
        given = "an ACL tuner file with no GEMM that we know, perhaps from an old release"
        raise InputError(expected(str(path), "the key of at least one GEMM kernel", given))
    return readings


def interpret_keys(keys: Collection[str], batch: int | None = None) -> list[Reading]:
    neighbours = _Neighbours(keys)
    gemms = {text: key for text in keys if (key := parse_gemm_key(text)) and _is_configurable(key)}
    shown = {b for key in gemms.values() for b in _shown_batches(key, neighbours)}
    batch_is_given = batch is not None
    batch = batch or (shown.pop() if len(shown) == 1 else 1)
    return [
        reading
        for text, key in gemms.items()
        for reading in _readings(text, key, neighbours, batch, batch_is_given)
    ]


def _is_configurable(key: GemmKey) -> bool:
    lowp_reshaped = key.config.strategy is RESHAPED and not key.data_type.is_float
    fits = max(key.n, key.k, key.height * key.depth) <= MAX_SIZE
    return fits and not lowp_reshaped and not invalid_reason(key.config, key.data_type)


def _lhs_size(key: GemmKey) -> tuple[int, int]:
    shape = Shape(key.height * key.depth, key.n, key.k)
    return packed_lhs(Experiment(shape, key.config, key.data_type))[:2]


def _shown_batches(key: GemmKey, neighbours: _Neighbours) -> list[int]:
    """The batch sizes of an NHWC convolution, as its row sums or its LHS reshape show them."""
    if "3do" not in key.flags:
        return []
    if key.config.family.reshapes_lhs:
        return sorted(neighbours.reshape_batches[_lhs_size(key)])
    if key.data_type.is_float:
        return []
    return sorted(neighbours.sum_depths[key.k, key.height * key.depth])


def _readings(
    text: str, key: GemmKey, neighbours: _Neighbours, batch: int, batch_is_given: bool
) -> Iterator[Reading]:
    flags, size = key.flags, (key.k, key.height)
    variant = Variant(
        bias="add_bias" in flags,
        activation="fused_activation" in flags,
        shared_rhs="broadcast_bias" in flags or size in neighbours.nchw,
    )
    flat = Layer(Shape(key.height, key.n, key.k, key.depth), key.data_type, variant)
    flat = replace(flat, default_config=key.config, tuner_key=text)
    batch_note = () if batch_is_given else (BATCH.format(batch),)

    def convolution(b: int, pointwise: bool) -> Layer:
        changed = replace(variant, shared_rhs=True, out_width=key.height, pointwise=pointwise)
        return replace(flat, shape=Shape(key.height * key.depth, key.n, key.k, b), variant=changed)

    def reading(layer: Layer, assumptions: tuple[str, ...], other: Layer | None = None) -> Reading:
        layer, sign_note = _completed(layer, key, neighbours)
        others = [_completed(other, key, neighbours)[0]] if other else []
        if sign_note:
            others += [_other_sign(each) for each in (layer, *others)]
        return Reading(layer, key.target, (*assumptions, *sign_note), tuple(others))

    if "3do" in flags:
        is_reshaped = key.config.family.reshapes_lhs
        pointwise = _lhs_size(key) in neighbours.reshaped_from_3d if is_reshaped else "3di" in flags
        shown = _shown_batches(key, neighbours)
        for b in shown or [batch]:
            yield reading(convolution(b, pointwise), () if shown else batch_note)
        return
    hides_3d = not key.data_type.is_float or (key.config.strategy is NATIVE and variant.shared_rhs)
    if not hides_3d or key.depth == 1 or size in neighbours.nchw:
        yield reading(flat, ())
    elif neighbours.has_nhwc or key.height == key.depth:
        yield reading(convolution(batch, True), (POINTWISE, *batch_note), flat)
    else:
        yield reading(flat, (BATCHED,), convolution(batch, True))


def _other_sign(layer: Layer) -> Layer:
    return replace(layer, variant=replace(layer.variant, signed=not layer.variant.signed))


def _completed(
    layer: Layer, key: GemmKey, neighbours: _Neighbours
) -> tuple[Layer, tuple[str, ...]]:
    """Adds whether the RHS is constant, and the row sums and sign of 8-bit data."""
    (m, _, k, b), variant = layer.shape, layer.variant
    if key.config.strategy is NATIVE and default_strategy(layer, Gpu(key.target)) is not NATIVE:
        variant = replace(variant, constant_rhs=False)
    if layer.data_type.is_float:
        return replace(layer, variant=variant), ()
    height, depth = (key.height, key.depth) if variant.pointwise else (m, b)
    row_sums = depth in neighbours.sum_depths[k, height]
    types = () if variant.pointwise else neighbours.im2col_types[k, m]
    own = {name == "qasymm8_signed" for name in types if name.startswith("qasymm8")}
    signs = own or neighbours.signs
    # Weights with a zero point of 0, which need no row sums, are the mark of a signed model.
    signed = next(iter(signs)) if len(signs) == 1 else not row_sums
    variant = replace(variant, row_sums=row_sums, signed=signed)
    note = () if len(own) == 1 else (SIGNED if signed else UNSIGNED,)
    return replace(layer, variant=variant), note
