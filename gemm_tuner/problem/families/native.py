"""Both matrices as they are."""

from gemm_tuner.problem.families.record import VECTOR_SIZES, AclNames, Family, OutputStage

FAMILY = Family(
    values={"m0": range(1, 9), "n0": (1, *VECTOR_SIZES), "k0": (1, *VECTOR_SIZES)},
    example="1,4,4",
    output_stage=OutputStage.SEPARATE,
    acl=AclNames(
        mlgo="native", table="Native", kernel="native", float_program="benchmark_cl_gemm_native"
    ),
)
