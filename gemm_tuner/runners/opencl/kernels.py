"""Which kernel each step of an experiment needs, and what is fixed when it is built."""

from functools import cache, lru_cache

from gemm_tuner.problem.device import ARM_DOT, ARM_DOT_ACCUMULATE, KHR_DOT, Device
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Strategy, Variant
from gemm_tuner.problem.families.record import Defines, OutputStage
from gemm_tuner.problem.geometry import Role, launch_shape, packed_rhs, roles, tile_rows
from gemm_tuner.problem.layout import output_bytes
from gemm_tuner.problem.local_sizes import is_midgard
from gemm_tuner.problem.measurement import Build
from gemm_tuner.runners.opencl.source import KernelSpec, source_digest

ADD_NOTHING, ADD_ROW, ADD_MATRIX = range(3)  # output.cl's ADDEND
_DOT_CODES = {ARM_DOT: 1, ARM_DOT_ACCUMULATE: 2, KHR_DOT: 3}  # tile.cl's DOT
_RUN_TIME_SIZES: Defines = {
    "M": "m_given",
    "N": "n_given",
    "K": "k_given",
    "M_LEFTOVER": "((uint)M % M0)",
    "N_LEFTOVER": "((uint)N % N0)",
    "K_LEFTOVER": "((uint)K % K0)",
    "V0": "lhs_blocks_per_row",
    "H0": "rhs_blocks_per_row",
}


def timed_source_digest() -> str:
    """Times compare only while the timed kernels stay the same."""
    helpers = (role for role in Role if role is not Role.GEMM)
    return source_digest(*(f"{name}.cl" for name in (*Strategy, *helpers)))


@cache
def utility_spec(file: str, element_bytes: int) -> KernelSpec:
    """The untimed kernels move bits, whatever they mean."""
    return KernelSpec.of(file, T={1: "uchar", 2: "ushort", 4: "uint"}[element_bytes])


class KernelChooser:
    def __init__(self, device: Device, floors_multiply: bool) -> None:
        self._device = device
        self._floors_multiply = floors_multiply
        self._specs = lru_cache(maxsize=None)(self._make_specs)

    def timed(self, experiment: Experiment, build: Build) -> dict[Role, KernelSpec]:
        """The experiment's kernels, in launch order."""
        config, family = experiment.config, experiment.config.family
        # Interleaving puts h0 or v0 into the address of every load. As arguments they would cost
        # registers that ACL's kernel does not spend, and on an H100 a fifth more time.
        constants: Defines = {}
        is_exact = build is Build.EXACT
        if family.reshapes_rhs and (config.interleave_rhs or is_exact):
            constants["H0"] = packed_rhs(experiment).blocks_per_row
        if family.reshapes_lhs and (config.interleave_lhs or is_exact):
            constants["V0"] = config.v0
        if is_exact:
            constants |= _exact_constants(experiment)
        blocks = config._replace(m0=tile_rows(experiment), v0=0, h0=0)
        kinds = experiment.data_type, experiment.variant, roles(experiment)
        return self._specs(blocks, *kinds, tuple(constants.items()))

    def needed(self, experiment: Experiment, build: Build) -> list[KernelSpec]:
        """The timed kernels, and those that make the operands and check the output."""
        element_bytes = experiment.data_type.size_bytes
        return [
            *self.timed(experiment, build).values(),
            utility_spec("fill.cl", element_bytes),
            utility_spec("fill.cl", 4),
            utility_spec("reshape_rhs.cl", element_bytes),
            utility_spec("check.cl", output_bytes(experiment)),
        ]

    def _make_specs(
        self,
        config: Config,
        data_type: DataType,
        variant: Variant,
        steps: tuple[Role, ...],
        constants: tuple[tuple[str, int | str], ...],
    ) -> dict[Role, KernelSpec]:
        sizes = _RUN_TIME_SIZES | dict(constants)
        return {role: self._spec(role, config, data_type, variant, sizes) for role in steps}

    def _spec(
        self, role: Role, config: Config, data_type: DataType, variant: Variant, sizes: Defines
    ) -> KernelSpec:
        types = _types(data_type, variant)
        types["FUSED"] = int(data_type.is_float and not is_midgard(self._device))
        stage = {"FLOORS_MULTIPLY": int(self._floors_multiply), "ROW_SUMS": int(variant.row_sums)}

        def spec(file: str, size_names: str, defines: Defines) -> KernelSpec:
            used = {name: sizes[name] for name in size_names.split()}
            plain = KernelSpec.of(f"{file}.cl", **types | used | defines)
            is_amended = variant.per_channel and defines.get("REQUANTISE")
            return plain._replace(amendment="per_channel.cl") if is_amended else plain

        if role is Role.ROW_SUMS:
            return spec(role, "M K", {"M0": 1, "N0": 1, "K0": 16, "DOT": self._dot(KHR_DOT)})
        if role is Role.OUTPUT_STAGE:
            edges: Defines = {"M_LEFTOVER": 0, "N_LEFTOVER": _RUN_TIME_SIZES["N_LEFTOVER"]}
            output: Defines = {"OUT": types["T"], "REQUANTISE": 1, "DOT": 0, "INDEX": "uint"}
            return spec(role, "N", {"M0": 1, "N0": 4, "K0": 1} | edges | output | stage)
        block: Defines = {"M0": config.m0, "K0": config.k0, "TRANSPOSE_RHS": config.transpose_rhs}
        if config.family.reshapes_lhs:
            block["INTERLEAVE_LHS"] = config.interleave_lhs
        if role is Role.RESHAPE_LHS:
            run_time = {name: _RUN_TIME_SIZES[name] for name in ("M", "K", "V0")}
            return spec(role, "M_LEFTOVER K_LEFTOVER", block | run_time)
        defines = block | self._gemm_defines(config, data_type, variant)
        if defines["REQUANTISE"]:
            defines |= {"OUT": types["T"]} | stage
        return spec(config.strategy, "M N K M_LEFTOVER N_LEFTOVER V0 H0", defines)

    def _gemm_defines(self, config: Config, data_type: DataType, variant: Variant) -> Defines:
        is_float, family = data_type.is_float, config.family
        return {
            "N0": config.n0,
            "INTERLEAVE_RHS": config.interleave_rhs,
            "EXPORT_IMAGE": config.export_image,
            "READ_IMAGE": "read_imageh" if data_type is DataType.F16 else "read_imagef",
            # Families set these as ACL does: they change the registers in use, and so the loop.
            "INDEX": "uint",
            "WALKS_POINTER": 1,
            "TRANSPOSE_IN_REGISTERS": int(not is_float and not is_midgard(self._device)),
            "DOT": 0 if is_float else self._dot(family.preferred_dot),
            "OUT": "SUM",
            "REQUANTISE": int(not is_float and family.output_stage is OutputStage.FUSED),
            "ADDEND": ADD_ROW if is_float and variant.bias else ADD_NOTHING,
            "RELU": int(is_float and variant.activation),
            **family.macros(config._asdict()),
        }

    def _dot(self, preferred: str) -> int:
        order = (preferred, ARM_DOT_ACCUMULATE, ARM_DOT, KHR_DOT)
        return next((_DOT_CODES[name] for name in order if name in self._device.extensions), 0)


def _types(data_type: DataType, variant: Variant) -> Defines:
    if data_type.is_float:
        name = "half" if data_type is DataType.F16 else "float"
        return {"T": name, "SUM": name, "QUANTISED": 0}
    element, total = ("char", "int") if variant.signed else ("uchar", "uint")
    return {"T": element, "SUM": total, "QUANTISED": 1}


def _exact_constants(experiment: Experiment) -> Defines:
    """What ACL's own build knows of the shape."""
    (m, n, k, _), config = launch_shape(experiment), experiment.config
    constants: Defines = {"M_LEFTOVER": m % tile_rows(experiment), "N_LEFTOVER": n % config.n0}
    if config.family.reshapes_lhs:
        constants["K_LEFTOVER"] = k % config.k0
    if not experiment.data_type.is_float:
        constants |= {"M": m, "N": n}
        if not config.family.reshapes_lhs:
            constants["K"] = k
    return constants
