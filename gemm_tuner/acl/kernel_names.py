"""What ACL calls the kernels that an experiment launches."""

from functools import cache

from gemm_tuner.problem.experiment import FAMILIES, Experiment, Strategy
from gemm_tuner.problem.families.record import OutputStage
from gemm_tuner.problem.geometry import Role

FUSED_STAGE = "_fused_output_stage_fixedpoint"


def acl_kernel_name(experiment: Experiment, role: Role) -> str:
    config = experiment.config
    match role:
        case Role.GEMM:
            is_float = experiment.data_type.is_float
            return gemm_name(config.strategy, is_float, config.transpose_rhs, config.export_image)
        case Role.RESHAPE_LHS:
            return "gemm_reshape_lhs_matrix_" + ("nt" if config.transpose_rhs else "t")
        case Role.ROW_SUMS:
            return "gemmlowp_matrix_a_reduction"
        case Role.OUTPUT_STAGE:
            return "gemmlowp_offset_contribution_quantize_down_fixedpoint"


@cache
def gemm_name(strategy: Strategy, is_float: bool, transpose_rhs: int, export_image: int) -> str:
    """A family that ACL lacks goes by our name for it."""
    family = FAMILIES[strategy]
    lhs, rhs = ("nt", "t") if transpose_rhs else ("t", "nt")
    name = family.acl.kernel.format(lhs=lhs, rhs=rhs, texture="_texture" * export_image) or strategy
    if is_float:
        return f"gemm_mm_{name}"
    return f"gemmlowp_mm_{name}{FUSED_STAGE * (family.output_stage is OutputStage.FUSED)}"
