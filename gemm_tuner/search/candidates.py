"""From the user's layers and configs to one device's candidates, with what is left out and why."""

import logging
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from gemm_tuner.acl.defaults import default_config, runs_mmul
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.inputs.configs import shipped_configs
from gemm_tuner.inputs.given_configs import Configs
from gemm_tuner.measure.cost import shape_work
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.device import FP16
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Layer, layer_key
from gemm_tuner.problem.geometry import cdiv
from gemm_tuner.search.prior import OldWinners, Prior
from gemm_tuner.search.space import Space, distinct_layers

log = logging.getLogger(__name__)

MAX_CANDIDATES = 20_000_000  # over 30,000 layers with the shipped configs
LAYERS_A_PART = 300  # more would make a round of the search, and so Ctrl-C, slow
FEW_LAYERS, LAYERS_A_SECOND = 40, 6
_NO_CONFIG = "none of the configs that ACL would take can be timed here"


class Candidates:
    """A job's layers on one device, in parts that are searched in turn, the costliest first."""

    def __init__(
        self,
        session: Session,
        gpu: Gpu,
        layers: Sequence[Layer],
        wanted: Configs | None,
        seconds: float | None,
        prior: Prior,
    ) -> None:
        """Raises if no layer can be tuned, and warns of each kind of layer that cannot.

        A budget of few `seconds` makes small parts, so that it finishes some layers.
        """
        self._runner, self._are_wanted = session.runner, bool(wanted)
        # What the user did not ask for must not widen their own list of configs.
        self._old_winners = OldWinners(prior.given if wanted else prior.lessons)
        reasons = {layer: _refusal(layer, session, gpu) for layer in distinct_layers(layers)}
        types = {layer.data_type for layer, reason in reasons.items() if not reason}
        self._configs = wanted or {each: shipped_configs(each) for each in types}
        usable = [layer for layer, reason in reasons.items() if not reason]
        if (size := sum(len(self._configs[layer.data_type]) for layer in usable)) > MAX_CANDIDATES:
            raise InputError(expected("layers × configs", f"at most {MAX_CANDIDATES:,}", size))
        self.layers = [
            replace(layer, default_config=layer.default_config or default_config(layer, gpu))
            for layer in usable
        ]
        affordable = max(int(LAYERS_A_SECOND * seconds), FEW_LAYERS) if seconds else LAYERS_A_PART
        count = cdiv(len(usable), min(affordable, LAYERS_A_PART))
        ranked = sorted(self.layers, key=stake, reverse=True) if count > 1 else self.layers
        ends = [len(ranked) * number // max(count, 1) for number in range(count + 1)]
        self.parts = [ranked[start:end] for start, end in pairwise(ends)]
        self._first = self._space_of(self.parts[0] if count else [])
        kept = {*map(layer_key, self._first.layers)}
        lacking = (x for x in usable if layer_key(x) not in kept) if count == 1 else ()
        reasons |= dict.fromkeys(lacking, _NO_CONFIG)
        self.refused: dict[str, list[Layer]] = {}  # by reason
        for layer, reason in reasons.items():
            if reason:
                self.refused.setdefault(reason, []).append(layer)
        notes = _notes(self.refused)
        if not kept and count <= 1:
            device = session.setup.device.name
            raise InputError(f"no layer can be tuned on {device}. {'; '.join(notes)}")
        for note in notes:
            log.info("Not tuning %s", note)

    def space(self, part: int) -> Space:
        return self._space_of(self.parts[part]) if part else self._first

    def _space_of(self, layers: Sequence[Layer]) -> Space:
        return Space.of(layers, self._configs, self._runner, self._are_wanted, self._old_winners.on)


def stake(layer: Layer) -> float:
    """Roughly in proportion to the network's time in this layer."""
    return layer.count * shape_work(layer.shape)


def _notes(refused: Mapping[str, list[Layer]]) -> list[str]:
    notes = []
    for reason, (first, *others) in refused.items():
        more = f" and {len(others)} more" if others else ""
        notes.append(f"{first.shape} {first.data_type}{more}: {reason}")
    return notes


def _refusal(layer: Layer, session: Session, gpu: Gpu) -> str | None:
    device = session.setup.device
    if runs_mmul(layer, gpu):
        return f"on a {gpu.target}, ACL runs its MMUL kernel, which no file configures"
    if not (layer.data_type.is_float or session.runner.capabilities.quantised_layers):
        return "ACL's benchmark programs cannot time 8-bit layers as a network runs them"
    if device.is_described and layer.data_type is DataType.F16 and FP16 not in device.extensions:
        return f"the device lacks {FP16}"
    return None
