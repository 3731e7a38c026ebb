"""ACL's own strategy and config for a layer, on one device."""

from functools import cache

from gemm_tuner.acl.defaults.tables import look_up, numbers, tables_for
from gemm_tuner.acl.targets import Gpu, has_dot8
from gemm_tuner.problem.device import IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Layer, Strategy
from gemm_tuner.problem.rules import clamp, image_reason

# Stands in for a device of which we know no more than a name.
_ANY_MALI = Device(
    "Mali",
    extensions=(IMAGE_FROM_BUFFER,),
    image_max_width=65536,
    image_max_height=65536,
    image_pitch_alignment=1,
)


def runs_mmul(layer: Layer, gpu: Gpu) -> bool:
    """Whether ACL by default runs its matrix-unit kernel, which no file can configure."""
    fits = layer.shape.m > gpu.mmul_above_m(layer.data_type) and layer.shape.k % 4 == 0
    return fits and layer.variant.constant_rhs and gpu.has_mmul(layer.data_type)


def default_strategy(layer: Layer, gpu: Gpu) -> Strategy | None:
    """What ACL picks without a type leaf. None is MMUL."""
    if not layer.variant.constant_rhs:
        return Strategy.NATIVE
    if runs_mmul(layer, gpu):
        return None
    _, (name,) = look_up("strategy", layer.shape, layer.data_type, gpu, _assumes_dot8(gpu))
    return Strategy(name)


def sole_strategy(data_type: DataType, gpu: Gpu) -> Strategy | None:
    """The one that ACL picks for every constant RHS, MMUL aside, if there is one."""
    names = set()
    for table in tables_for("strategy", data_type, gpu.target, gpu.version):
        names |= {name for _, name in table.rules}
        if not table.when:
            break
    return Strategy(names.pop()) if len(names) == 1 else None


def default_config(layer: Layer, gpu: Gpu) -> Config | None:
    """The clamped config that ACL's operator runs with no .mlgo file. None is MMUL."""
    strategy = default_strategy(layer, gpu)
    return default_config_of(strategy, layer, gpu) if strategy else None


def default_config_of(strategy: Strategy, layer: Layer, gpu: Gpu) -> Config | None:
    """The clamped config that ACL takes from its own tables, once the strategy is settled.

    None where it has none that runs: rhs-only on an MMUL shape, and reshaped on 8-bit data.
    """
    shape, data_type = layer.shape, layer.data_type
    if strategy is Strategy.RESHAPED_RHS_ONLY and runs_mmul(layer, gpu):
        return None
    if strategy is Strategy.RESHAPED and not data_type.is_float:
        return None
    table, answers = look_up(strategy, shape, data_type, gpu, _assumes_dot8(gpu))
    config = clamp(_config(strategy, answers[0]), shape)
    # ACL sizes the image for a plain GEMM, with b copies even of a RHS that the batches share.
    if answers[1:] and image_reason(Experiment(shape, config, data_type), _device(gpu)):
        return clamp(_config(strategy, answers[1]), shape)
    if table.shrinks:
        return config._replace(m0=min(config.m0, shape.m), n0=min(config.n0, shape.n))
    return config


@cache
def _config(strategy: Strategy, text: str) -> Config:
    return Config.from_fields(strategy, *numbers(text))


def _device(gpu: Gpu) -> Device:
    """Image limits of 0 are unknown, unless the device was asked and has no such images."""
    if not (device := gpu.device):
        return _ANY_MALI
    was_asked = device.max_work_group_size or device.extensions
    lacks_images = was_asked and IMAGE_FROM_BUFFER not in device.extensions
    return device if device.image_max_width or lacks_images else _ANY_MALI


def _assumes_dot8(gpu: Gpu) -> bool:
    """With no device at all, every feature that ACL can use is taken to be there."""
    return gpu.device is None or has_dot8(gpu.target, _device(gpu))
