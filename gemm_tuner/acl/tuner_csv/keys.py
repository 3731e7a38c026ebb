"""The names under which ACL's tuner files the kernels of a GEMM, written and read."""

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from gemm_tuner.acl.kernel_names import FUSED_STAGE, acl_kernel_name, gemm_name
from gemm_tuner.acl.targets import has_dot8
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import (
    CONFIG_FIELDS,
    FAMILIES,
    Config,
    DataType,
    Experiment,
    Strategy,
)
from gemm_tuner.problem.families.record import FLAG
from gemm_tuner.problem.geometry import Role, folds_lines, packed_lhs, roles

_FLAGS = ("add_bias", "broadcast_bias", "3di", "3do", "fused_activation")
_SIZE = r"[1-9]\d{0,7}"
_IN_NAME = ("transpose_rhs", "export_image")  # a key lists a config's other fields
# Each kernel's strategy and those two fields. Where they change no name, the last entry's 0s stay.
_KERNELS = {
    gemm_name(strategy, is_float, *flags).removesuffix(FUSED_STAGE): (strategy, flags)
    for strategy, family in FAMILIES.items()
    for is_float, *flags in product((True, False), (1, 0), (1, 0))
    if family.acl.kernel
}
_SUFFIXES = "|".join(family.acl.float_key_suffix for family in FAMILIES.values())
_GEMM = re.compile(
    rf"(?=gemm(?P<lowp>lowp)?)(?P<kernel>{'|'.join(_KERNELS)})"
    rf"(?:{FUSED_STAGE})?(?(lowp)_(?:_dot8)?|(?:{_SUFFIXES}))_"
    rf"(?P<flags>(?:(?:{'|'.join(_FLAGS)})_)*)(?(lowp)|(?P<type>f32|f16)_)"
    rf"(?P<fields>(?:(?:{_SIZE}|true|false)_){{7,11}})(?P<target>[^_]+)_MP(?P<cores>\d{{1,9}})",
    re.ASCII,
)


class GemmKey(NamedTuple):
    """All that the key of a GEMM kernel says."""

    config: Config
    data_type: DataType
    flags: frozenset[str]
    height: int  # of the output: M, or an NHWC convolution's output width
    n: int
    k: int
    depth: int  # the output's third dimension: B, or an NHWC convolution's output height
    target: str
    cores: int


def parse_gemm_key(key: str) -> GemmKey | None:
    """None for the key of any other kernel."""
    if not (match := _GEMM.fullmatch(key)):
        return None
    words = match["fields"].replace("true", "1").replace("false", "0").split("_")[:-1]
    height, n, k, depth, *fields = map(int, words)
    strategy, named = _KERNELS[match["kernel"]]
    listed = _listed_fields(strategy)
    if len(fields) != len(listed) or 0 in (height, n, k, depth):
        return None
    config = Config(strategy, **dict(zip((*listed, *_IN_NAME), (*fields, *named), strict=True)))
    flags = frozenset(flag for flag in _FLAGS if f"{flag}_" in match["flags"])
    data_type = DataType(match["type"] or DataType.QASYMM8)
    return GemmKey(
        config, data_type, flags, height, n, k, depth, match["target"], int(match["cores"])
    )


def tuner_keys(
    experiment: Experiment, target: str, device: Device, seen_key: str = ""
) -> dict[Role, str]:
    """The key of each kernel that ACL launches for an experiment, whose config must be clamped.

    `seen_key` is what ACL once called this layer's GEMM kernel. It tells what a variant cannot.
    """
    (m, n, k, b), config, variant = experiment.shape, experiment.config, experiment.variant
    height, depth = (variant.out_width, m // variant.out_width) if variant.out_width else (m, b)
    dot8 = "_dot8" if has_dot8(target, device) or "_dot8" in seen_key else ""
    reads_3d = bool(variant.pointwise and variant.out_width)
    keys = {}
    for role in roles(experiment):
        parts: tuple[object, ...]
        match role:
            case Role.GEMM:
                name = _gemm_name(experiment, dot8, seen_key)
                parts = (name, height, n, k, depth, *_config_words(config), target)
            case Role.RESHAPE_LHS:
                name = f"gemm_reshape_lhs_matrix{'_3d' * reads_3d}_{experiment.data_type}"
                flags = _word(config.interleave_lhs), _word(not config.transpose_rhs)
                sizes = *packed_lhs(experiment)[:2], b, config.m0, config.k0, config.v0
                parts = (name, *sizes, *flags, target)
            # ACL never tells these two kernels their target.
            case Role.ROW_SUMS:
                rows = (height, depth) if reads_3d else (m, b)
                parts = (acl_kernel_name(experiment, role) + dot8, k, *rows, "midgard")
            case Role.OUTPUT_STAGE:
                parts = (acl_kernel_name(experiment, role), n, height, depth, "midgard")
        keys[role] = "_".join(map(str, parts)) + f"_MP{device.compute_units}"
    return keys


def _word(flag: int) -> str:
    return "true" if flag else "false"


def _listed_fields(strategy: Strategy) -> list[str]:
    return [name for name in CONFIG_FIELDS[strategy] if name not in _IN_NAME]


def _config_words(config: Config) -> Iterator[object]:
    for name in _listed_fields(config.strategy):
        value = getattr(config, name)
        yield _word(value) if config.family.values[name] == FLAG else value


def _gemm_name(experiment: Experiment, dot8: str, seen_key: str) -> str:
    family, variant = experiment.config.family, experiment.variant
    kernel = acl_kernel_name(experiment, Role.GEMM)
    # Kernels that take each line of a 1×1 convolution as a batch see no 3-D tensors.
    takes_lines = variant.pointwise and not folds_lines(experiment)
    writes_3d = bool(variant.out_width) and not takes_lines
    if not experiment.data_type.is_float:
        unfused = kernel.removesuffix(FUSED_STAGE)
        is_unfused = seen_key.startswith(unfused) and FUSED_STAGE not in seen_key
        return f"{unfused if is_unfused else kernel}_{dot8}{'_3do' * writes_3d}"
    # Convolutions and fully connected layers ask for a broadcast even when they have no bias.
    is_network_layer = variant.shared_rhs or bool(variant.out_width)
    broadcasts = "broadcast_bias" in seen_key if seen_key else variant.bias or is_network_layer
    reads_3d = writes_3d and variant.pointwise and not family.reshapes_lhs
    values = variant.bias, broadcasts, reads_3d, writes_3d, variant.activation
    flags = (flag for flag, value in zip(_FLAGS, values, strict=True) if value)
    return "_".join([kernel + family.acl.float_key_suffix, *flags, experiment.data_type])
