"""The names under which ACL's tuner files the kernels of a GEMM, written and read."""

import re
from typing import NamedTuple

from gemm_tuner.acl.operators import NATIVE, RESHAPED, RHS_ONLY
from gemm_tuner.acl.targets import has_dot8
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Config, DataType, Experiment
from gemm_tuner.problem.geometry import Role, packed_lhs, roles

_FLAGS = ("add_bias", "broadcast_bias", "3di", "3do", "fused_activation")
_SIZE = r"[1-9]\d{0,7}"
_GEMM = re.compile(
    r"gemm(?P<lowp>lowp)?_mm_(?:native|reshaped_only_rhs_(?P<rhs_only>n?t)"
    r"|reshaped_lhs_n?t_rhs_(?P<reshaped>n?t))(?P<texture>_texture)?"
    r"(?:_fused_output_stage_fixedpoint)?(?(lowp)_(?:_dot8)?_|_(?:no_pad_y_)?)"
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
    transpose = match["rhs_only"] or match["reshaped"]
    strategy = RHS_ONLY if match["rhs_only"] else RESHAPED if transpose else NATIVE
    if transpose:
        fields += transpose == "t", bool(match["texture"])
    if len(fields) != len(Config(strategy, 0, 0, 0).fields) or 0 in (height, n, k, depth):
        return None
    config = Config.from_fields(strategy, *map(int, fields))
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
                parts = (f"gemmlowp_matrix_a_reduction{dot8}", k, *rows, "midgard")
            case Role.OUTPUT_STAGE:
                name = "gemmlowp_offset_contribution_quantize_down_fixedpoint"
                parts = (name, n, height, depth, "midgard")
        keys[role] = "_".join(map(str, parts)) + f"_MP{device.compute_units}"
    return keys


def _word(flag: int) -> str:
    return "true" if flag else "false"


def _config_words(config: Config) -> tuple[object, ...]:
    blocks = config.m0, config.n0, config.k0
    if config.strategy is NATIVE:
        return blocks
    if config.strategy is RHS_ONLY:
        return *blocks, config.h0, _word(config.interleave_rhs)
    return *blocks, config.v0, config.h0, _word(config.interleave_lhs), _word(config.interleave_rhs)


def _gemm_name(experiment: Experiment, dot8: str, seen_key: str) -> str:
    config, variant, is_float = experiment.config, experiment.variant, experiment.data_type.is_float
    # Kernels that take each line of a 1×1 convolution as a batch see no 3-D tensors.
    takes_lines = variant.pointwise and (config.strategy is NATIVE or not is_float)
    writes_3d = bool(variant.out_width) and not takes_lines
    if not is_float:
        unfused = "only_rhs" in seen_key and "_fused_output_stage" not in seen_key
        rhs_only = "reshaped_only_rhs_t" + "_fused_output_stage_fixedpoint" * (not unfused)
        kernel = "native" if config.strategy is NATIVE else rhs_only
        return f"gemmlowp_mm_{kernel}_{dot8}{'_3do' * writes_3d}"
    rhs, lhs = ("t", "nt") if config.transpose_rhs else ("nt", "t")
    texture = "_texture" * config.export_image
    kernel = {
        NATIVE: "native",
        RHS_ONLY: f"reshaped_only_rhs_{rhs}{texture}_no_pad_y",
        RESHAPED: f"reshaped_lhs_{lhs}_rhs_{rhs}{texture}",
    }[config.strategy]
    # Convolutions and fully connected layers ask for a broadcast even when they have no bias.
    is_network_layer = variant.shared_rhs or bool(variant.out_width)
    broadcasts = "broadcast_bias" in seen_key if seen_key else variant.bias or is_network_layer
    reads_3d = writes_3d and variant.pointwise and config.strategy is RHS_ONLY
    values = variant.bias, broadcasts, reads_3d, writes_3d, variant.activation
    flags = (flag for flag, value in zip(_FLAGS, values, strict=True) if value)
    return "_".join(["gemm_mm", kernel, *flags, experiment.data_type])
