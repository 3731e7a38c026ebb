"""The sizes of ACL's reshaped matrices, and the kernels that an experiment launches."""

from enum import StrEnum
from typing import NamedTuple

from gemm_tuner.problem.experiment import Experiment, Shape
from gemm_tuner.problem.families.record import OutputStage

Size3 = tuple[int, int, int]


class Role(StrEnum):
    """The kernels that ACL's operators pay for on every run, in launch order."""

    RESHAPE_LHS = "reshape_lhs"
    ROW_SUMS = "row_sums"
    GEMM = "gemm"
    OUTPUT_STAGE = "output_stage"


class Packed(NamedTuple):
    """One batch of a reshaped matrix, in elements."""

    width: int
    height: int
    blocks_per_row: int  # v0 or h0


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return cdiv(a, multiple) * multiple


def size_text(size: Size3) -> str:
    return "x".join(map(str, size))


def padded_range(size: Size3) -> Size3:
    """For our own helper kernels: rounded up, so that the driver finds a good local size."""
    x, y, z = size
    return round_up(x, 32), round_up(y, 8) if y > 8 else y, z


def folds_lines(experiment: Experiment) -> bool:
    return experiment.data_type.is_float and experiment.config.family.folds_lines


def launch_shape(experiment: Experiment) -> Shape:
    """The shape that the kernels see. Some take each line of a 1×1 convolution as a batch."""
    shape, variant = experiment.shape, experiment.variant
    is_pointwise = variant.pointwise and variant.out_width and variant.shared_rhs
    if not is_pointwise or folds_lines(experiment):
        return shape
    return shape._replace(m=variant.out_width, b=shape.b * shape.m // variant.out_width)


def rhs_batches(experiment: Experiment) -> int:
    return 1 if experiment.variant.shared_rhs else launch_shape(experiment).b


def tile_rows(experiment: Experiment) -> int:
    """m0 as compiled: kernels that read the plain LHS lower it to M."""
    config = experiment.config
    if config.family.reshapes_lhs:
        return config.m0
    return min(config.m0, launch_shape(experiment).m)


def _packed(length: int, block: int, k: int, k0: int, blocks_per_row: int) -> Packed:
    width = block * blocks_per_row * round_up(k, k0)
    return Packed(width, cdiv(cdiv(length, block), blocks_per_row), blocks_per_row)


def packed_lhs(experiment: Experiment) -> Packed:
    shape, config = launch_shape(experiment), experiment.config
    return _packed(shape.m, config.m0, shape.k, config.k0, config.v0)


def packed_rhs(experiment: Experiment) -> Packed:
    shape, config = experiment.shape, experiment.config
    h0 = config.h0 or max(shape.n // config.n0, 1)
    return _packed(shape.n, config.n0, shape.k, config.k0, h0)


def output_stage(experiment: Experiment) -> OutputStage:
    is_float = experiment.data_type.is_float
    return OutputStage.NONE if is_float else experiment.config.family.output_stage


def roles(experiment: Experiment) -> tuple[Role, ...]:
    stage = output_stage(experiment)
    before: tuple[Role, ...] = (Role.RESHAPE_LHS,) if experiment.config.family.reshapes_lhs else ()
    if stage is OutputStage.NONE:
        return *before, Role.GEMM
    sums = (Role.ROW_SUMS,) if experiment.variant.row_sums else ()
    after = (Role.OUTPUT_STAGE,) if stage is OutputStage.SEPARATE else ()
    return *before, *sums, Role.GEMM, *after


def tile_counts(experiment: Experiment) -> Size3:
    """The GEMM's work-items that have work to do."""
    m, n, _, b = launch_shape(experiment)
    return cdiv(n, experiment.config.n0), cdiv(m, tile_rows(experiment)), b


def global_size(experiment: Experiment, role: Role) -> Size3:
    m, n, k, b = launch_shape(experiment)
    match role:
        case Role.RESHAPE_LHS:
            return cdiv(k, experiment.config.k0), cdiv(m, experiment.config.m0), b
        case Role.ROW_SUMS:
            return m, b, 1
        case Role.OUTPUT_STAGE:
            return cdiv(n, 4), m, b
        case Role.GEMM:
            x, y, z = tile_counts(experiment)
            return 1 << (x - 1).bit_length(), 1 << (y - 1).bit_length(), z
