"""The plain LHS and the reshaped RHS."""

from gemm_tuner.problem.device import KHR_DOT
from gemm_tuner.problem.families.record import (
    H0_VALUES,
    IMAGE_RULES,
    QUANTISED_RHS_FLAGS,
    RHS_FLAGS,
    VECTOR_SIZES,
    AclNames,
    Family,
    OutputStage,
)

FAMILY = Family(
    values={
        "m0": range(1, 9),
        "n0": VECTOR_SIZES,
        "k0": VECTOR_SIZES,
        "h0": H0_VALUES,
        **RHS_FLAGS,
    },
    quantised_values={"n0": (1, *VECTOR_SIZES), **QUANTISED_RHS_FLAGS},
    rules=IMAGE_RULES,
    example="4,4,4,1,1,1,0",
    reshapes_rhs=True,
    folds_lines=True,
    output_stage=OutputStage.FUSED,
    preferred_dot=KHR_DOT,
    macros=lambda _: {"WALKS_POINTER": 0},
    acl=AclNames(
        mlgo="reshaped-only-rhs",
        table="ReshapedOnlyRHS",
        kernel="reshaped_only_rhs_{rhs}{texture}",
        float_key_suffix="_no_pad_y",
        float_program="benchmark_cl_gemm_reshaped_rhs_only",
        quantised_program="benchmark_cl_gemmlowp_reshaped_rhs_only_fused_output_stage_fixedpoint",
    ),
)
