"""Which kernels a case needs. The parent builds them, and the child launches them."""

from math import gcd

from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Build
from gemm_tuner.profile.buffers import SPARSE_SPAN, lowered
from gemm_tuner.profile.case import Case, scales
from gemm_tuner.profile.catalogue import SPARSE_GROUP
from gemm_tuner.profile.problems import Conv, Problem
from gemm_tuner.runners.opencl.kernels import ADD_MATRIX, KernelChooser, utility_spec
from gemm_tuner.runners.opencl.source import KernelSpec

TRANSPOSED_RUN = 16
NOISE_SPEC = KernelSpec.of("peak_noise.cl")
COPY_SPECS = [KernelSpec.of("peak_copy.cl", WORDS=words) for words in (4, 16)]  # GPU, CPU
_UNITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}


def _changed(spec: KernelSpec, file: str, **defines: int | str) -> KernelSpec:
    return KernelSpec.of(file, **dict(spec.defines) | defines)


def timed_specs(case: Case, chooser: KernelChooser) -> dict[Role, KernelSpec]:
    """The sweep's own kernels, unless the case is sparse or has alpha and beta."""
    specs = chooser.timed(case.experiment, case.request.build)
    gemm, config = specs[Role.GEMM], case.kernel.config
    if case.kernel.is_sparse:
        tiles = {"M0": config.m0, "VECTORS": config.n0 // 4, "GROUPS": config.k0 // SPARSE_GROUP}
        return {Role.GEMM: _changed(gemm, "sparse.cl", **tiles, SPAN=SPARSE_SPAN, STAGE=config.v0)}
    if scales(case.problem):
        return specs | {Role.GEMM: _changed(gemm, gemm.file, ADDEND=ADD_MATRIX)}
    return specs


def compress_spec(case: Case) -> KernelSpec:
    element = "half" if case.settings.data_type is DataType.F16 else "float"
    return KernelSpec.of("compress.cl", T=element, M0=case.kernel.config.m0)


def im2col_unit_bytes(conv: Conv, data_type: DataType) -> int:
    """The widest move that never straddles two pixels."""
    return gcd(conv.channels * data_type.size_bytes, max(_UNITS))


def lowering_spec(problem: Problem, data_type: DataType) -> KernelSpec:
    if isinstance(problem, Conv):
        return KernelSpec.of("im2col.cl", T=_UNITS[im2col_unit_bytes(problem, data_type)])
    return KernelSpec.of("transpose.cl", T=_UNITS[data_type.size_bytes], RUN=TRANSPOSED_RUN)


def case_specs(case: Case, chooser: KernelChooser) -> list[KernelSpec]:
    data_type = case.settings.data_type
    return [
        *([lowering_spec(case.problem, data_type)] if lowered(case.problem) else ()),
        compress_spec(case)
        if case.kernel.is_sparse
        else utility_spec("reshape_rhs.cl", data_type.size_bytes),
        *timed_specs(case, chooser).values(),
    ]


def arithmetic_specs(data_type: DataType, chooser: KernelChooser) -> list[KernelSpec]:
    """Narrow vectors suit a GPU's registers, and wide ones a CPU's."""
    config = Config(Strategy.RESHAPED_RHS_ONLY, 8, 4, 4, h0=1, transpose_rhs=1)
    gemm = chooser.timed(Experiment(Shape(8, 4, 4), config, data_type), Build.GENERIC)[Role.GEMM]
    scale = "0x1p-9f" if data_type.is_float else 40503
    return [
        _changed(gemm, "peak_arithmetic.cl", N0=lanes, STEPS=steps, SCALE=scale)
        for lanes, steps in ((4, 8), (16, 2))
    ]
