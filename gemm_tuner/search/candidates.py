"""From the user's layers and configs to one device's candidates, with what is left out and why."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from gemm_tuner.acl.defaults import runs_mmul
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.inputs.configs import read_any_configs, shipped_configs
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.device import FP16
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Config, DataType, Layer
from gemm_tuner.problem.rules import invalid_reason
from gemm_tuner.search.space import Space, distinct_layers

log = logging.getLogger(__name__)

ConfigSource = str | PathLike[str] | Config
Configs = Mapping[DataType, Sequence[Config]]
MAX_CANDIDATES = 10_000_000  # some 20,000 layers with the shipped configs


def read_candidates(
    sources: ConfigSource | Iterable[ConfigSource], data_types: Iterable[DataType]
) -> Configs:
    listed = [sources] if isinstance(sources, str | PathLike | Config) else list(sources)
    found: dict[DataType, list[Config]] = {data_type: [] for data_type in data_types}
    for data_type, configs in found.items():
        for source in listed:
            if isinstance(source, Config):
                configs.append(source.normalised())
            else:
                configs += read_any_configs(Path(source), data_type)
        if invalid := [c for c in configs if invalid_reason(c, data_type)]:
            log.warning(
                "ACL refuses %d of the configs for %s, such as %s: %s",
                *(len(invalid), data_type, invalid[0], invalid_reason(invalid[0], data_type)),
            )
    return found


def candidates_on(
    session: Session, gpu: Gpu, layers: Sequence[Layer], wanted: Configs | None
) -> Space:
    """Raises if no layer can be tuned, and warns of each kind of layer that cannot."""
    distinct, left_out = distinct_layers(layers), {}
    for layer in distinct:
        if reason := _refusal(layer, session, gpu):
            left_out[layer] = reason
    usable = [layer for layer in distinct if layer not in left_out]
    configs = wanted or {each: shipped_configs(each) for each in {x.data_type for x in usable}}
    if (size := sum(len(configs[layer.data_type]) for layer in usable)) > MAX_CANDIDATES:
        raise InputError(expected("layers × configs", f"at most {MAX_CANDIDATES:,}", size))
    space = Space.of(usable, configs, session.runner, are_wanted=bool(wanted))
    lack = "no config that can be timed here is one that ACL would obey for them"
    kept = set(space.layers)
    left_out |= {layer: lack for layer in usable if layer not in kept}
    notes = []
    for reason in dict.fromkeys(left_out.values()):
        first, *others = (layer for layer, why in left_out.items() if why == reason)
        more = f" and {len(others)} more" if others else ""
        notes.append(f"{first.shape} {first.data_type}{more}: {reason}")
    if not kept:
        raise InputError(
            f"no layer can be tuned on {session.setup.device.name}. {'; '.join(notes)}"
        )
    for note in notes:
        log.warning("Not tuning %s", note)
    return space


def _refusal(layer: Layer, session: Session, gpu: Gpu) -> str | None:
    device = session.setup.device
    if runs_mmul(layer, gpu):
        return f"on {gpu.target} ACL runs its MMUL kernel, which no file configures"
    if not (layer.data_type.is_float or session.runner.capabilities.quantised_layers):
        return "ACL's benchmark programs do not time qasymm8 as its operators run it"
    if device.is_described and layer.data_type is DataType.F16 and FP16 not in device.extensions:
        return f"the device lacks {FP16}"
    return None
