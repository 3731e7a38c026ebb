"""Both matrices reshaped. One of the two is transposed."""

from gemm_tuner.problem.families.record import (
    FLAG,
    H0_VALUES,
    IMAGE_RULES,
    MAX_BLOCKS_PER_ROW,
    QUANTISED_RHS_FLAGS,
    RHS_FLAGS,
    VECTOR_SIZES,
    AclNames,
    Family,
    OutputStage,
    Rule,
)

FAMILY = Family(
    values={
        "m0": range(2, 9),
        "n0": VECTOR_SIZES,
        "k0": VECTOR_SIZES,
        "v0": range(1, MAX_BLOCKS_PER_ROW + 1),
        "h0": H0_VALUES,
        "interleave_lhs": FLAG,
        **RHS_FLAGS,
    },
    quantised_values=QUANTISED_RHS_FLAGS,
    rules=(Rule("m0", (2, 3, 4, 8), when={"transpose_rhs": 0}), *IMAGE_RULES),
    example="4,4,4,1,3,1,1,1,0",
    reshapes_lhs=True,
    reshapes_rhs=True,
    folds_lines=True,
    output_stage=OutputStage.NONE,  # as in Arm's benchmark
    macros=lambda config: {"INDEX": "size_t" if config["transpose_rhs"] else "uint"},
    acl=AclNames(
        mlgo="reshaped",
        table="Reshaped",
        kernel="reshaped_lhs_{lhs}_rhs_{rhs}{texture}",
        float_program="benchmark_cl_gemm_reshaped",
        quantised_program="benchmark_cl_gemmlowp_reshaped",
    ),
)
