"""Which configs ACL's kernels accept, and how its operators clamp them."""

from collections.abc import Mapping
from functools import cache

from gemm_tuner.problem.device import FP16, IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.errors import expected
from gemm_tuner.problem.experiment import FAMILIES, Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.families.record import Values
from gemm_tuner.problem.geometry import packed_rhs, rhs_batches


@cache
def allowed_values(strategy: Strategy, data_type: DataType) -> Mapping[str, Values]:
    """Each config field's values, in file order. `invalid_reason` adds the rules between fields."""
    family = FAMILIES[strategy]
    return family.values if data_type.is_float else {**family.values, **family.quantised_values}


def needed_fields(strategy: Strategy, data_type: DataType) -> tuple[str, ...]:
    """Arm's config files and programs for qasymm8 have no cl_image flag."""
    names = FAMILIES[strategy].values
    return tuple(name for name in names if data_type.is_float or name != "export_image")


def describe_values(values: Values) -> str:
    if isinstance(values, range):
        return f"{values[0]} to {values[-1]}"
    return ("one of " if len(values) > 1 else "") + ", ".join(map(str, values))


def invalid_reason(config: Config, data_type: DataType) -> str | None:
    """Why no device runs this config, whatever the shape."""
    for name, values in allowed_values(config.strategy, data_type).items():
        if getattr(config, name) not in values:
            return expected(name, describe_values(values), getattr(config, name))
    for name, values, when in config.family.rules:
        given = getattr(config, name)
        if given not in values and all(getattr(config, other) == when[other] for other in when):
            other, value = next(iter(when.items()))
            return expected(f"{name} with {other}={value}", values, given)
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
    family = config.family
    if family.reshapes_rhs:
        column_blocks = max(1, shape.n // config.n0)
        if not 0 < config.h0 <= column_blocks:
            config = config._replace(h0=column_blocks)
    if family.reshapes_lhs:
        config = config._replace(v0=max(1, min(config.v0, shape.m // config.m0)))
    return config
