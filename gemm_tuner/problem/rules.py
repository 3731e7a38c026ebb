"""Which configs ACL's kernels accept, and how its operators clamp them."""

from gemm_tuner.problem.device import FP16, IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.errors import expected
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.geometry import packed_rhs, rhs_batches

VECTOR_SIZES = (2, 3, 4, 8, 16)
IMAGE_VECTOR_SIZES = (4, 8, 16)
MAX_BLOCKS_PER_ROW = 1 << 20  # ACL sets no limit on v0 and h0; this one is ours
_FLAG = (0, 1)
Values = range | tuple[int, ...]


def allowed_values(strategy: Strategy, data_type: DataType) -> dict[str, Values]:
    """Each config field's values, in file order. `invalid_reason` adds the rules between fields."""
    vector_or_scalar = (1, *VECTOR_SIZES)
    if strategy is Strategy.NATIVE:
        return {"m0": range(1, 9), "n0": vector_or_scalar, "k0": vector_or_scalar}
    h0 = range(MAX_BLOCKS_PER_ROW + 1)  # 0 means as many as fit
    rhs_flags: dict[str, Values] = {
        "interleave_rhs": _FLAG,
        "transpose_rhs": _FLAG if data_type.is_float else (1,),
        "export_image": _FLAG if data_type.is_float else (0,),
    }
    if strategy is Strategy.RESHAPED_RHS_ONLY:
        n0 = VECTOR_SIZES if data_type.is_float else vector_or_scalar
        return {"m0": range(1, 9), "n0": n0, "k0": VECTOR_SIZES, "h0": h0, **rhs_flags}
    block: dict[str, Values] = {"m0": range(2, 9), "n0": VECTOR_SIZES, "k0": VECTOR_SIZES}
    return {**block, "v0": h0[1:], "h0": h0, "interleave_lhs": _FLAG, **rhs_flags}


def describe_values(values: Values) -> str:
    if isinstance(values, range):
        return f"{values[0]} to {values[-1]}"
    return ("one of " if len(values) > 1 else "") + ", ".join(map(str, values))


def invalid_reason(config: Config, data_type: DataType) -> str | None:
    """Why no device runs this config, whatever the shape."""
    for name, values in allowed_values(config.strategy, data_type).items():
        if getattr(config, name) not in values:
            return expected(name, describe_values(values), getattr(config, name))
    transposes_lhs = config.strategy is Strategy.RESHAPED and not config.transpose_rhs
    if transposes_lhs and config.m0 not in VECTOR_SIZES:
        return expected("m0 with transpose_rhs=0", VECTOR_SIZES[:-1], config.m0)
    stored = "k0" if config.transpose_rhs else "n0"
    if config.export_image and getattr(config, stored) not in IMAGE_VECTOR_SIZES:
        return expected(
            f"{stored} with export_image=1", IMAGE_VECTOR_SIZES, getattr(config, stored)
        )
    return None


def image_reason(experiment: Experiment, device: Device) -> str | None:
    """Why the device cannot show this experiment's reshaped RHS as an image."""
    if IMAGE_FROM_BUFFER not in device.extensions or not device.image_pitch_alignment:
        return f"the device lacks {IMAGE_FROM_BUFFER}"
    packed = packed_rhs(experiment)
    if packed.width > 4 * device.image_max_width:
        return f"the RHS image is wider than the device's {device.image_max_width} pixels"
    if packed.height * rhs_batches(experiment) > device.image_max_height:
        return f"the RHS image is taller than the device's {device.image_max_height} pixels"
    return None


def unsupported_reason(experiment: Experiment, device: Device) -> str | None:
    """Why this device cannot run the experiment. Memory is the runner's business."""
    if reason := invalid_reason(experiment.config, experiment.data_type):
        return reason
    if experiment.data_type is DataType.F16 and FP16 not in device.extensions:
        return f"the device lacks {FP16}"
    return image_reason(experiment, device) if experiment.config.export_image else None


def clamp(config: Config, shape: Shape) -> Config:
    """The config that ACL's operators run when a tuning file gives them this one."""
    if config.strategy is Strategy.NATIVE:
        return config
    column_blocks = max(1, shape.n // config.n0)
    h0 = min(config.h0 or column_blocks, column_blocks)
    if config.strategy is Strategy.RESHAPED_RHS_ONLY:
        return config._replace(h0=h0)
    return config._replace(h0=h0, v0=max(1, min(config.v0, shape.m // config.m0)))
