"""What a model's evidence lets a file do with each of its layers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from gemm_tuner.acl.operators import acls_choice
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export.load_lines import needs_renaming
from gemm_tuner.export.plan import as_acl_sees
from gemm_tuner.heuristic.model import Heuristic, Model, Winner
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Span
from gemm_tuner.problem.rules import clamp


@dataclass(frozen=True, eq=False)
class Wish:
    layer: Layer
    gpu: Gpu
    acls: Config | None  # ACL's own choice. None is MMUL, which we never time
    winner: Winner | None = None  # None for a layer with no result, which must merely still run
    spans: tuple[Span, ...] = ()  # the shapes that it was measured for

    @cached_property
    def config(self) -> Config | None:
        """The winner, as ACL runs it."""
        return clamp(self.winner.config, self.layer.shape) if self.winner else None

    @cached_property
    def is_claimed(self) -> bool:
        return bool(self.winner and self.acls and self.winner.is_better_than(self.acls))

    @property
    def is_decided(self) -> bool:
        """Whether the evidence, for the winner or for ACL, replaces an older answer."""
        return bool(self.winner and self.acls and self.winner.settled) or self.is_claimed

    @property
    def worth_us(self) -> float:
        """Stands for what the claim saves, since a model does not hold ACL's time."""
        return self.winner.time_us * self.layer.count if self.winner and self.is_claimed else 0.0

    def accepts(self, config: Config | None) -> bool:
        """Whether the config was shown to be at least as good as ACL's choice."""
        if config == self.acls:
            return True
        return bool(self.winner and self.is_claimed and config in (self.config, *self.winner.ties))


@dataclass(frozen=True, eq=False)
class WishList:
    """What one model says of one data type."""

    model: Model
    gpu: Gpu
    data_type: DataType
    wishes: list[Wish]

    @classmethod
    def of(cls, model: Model, gpu: Gpu, data_type: DataType) -> Self:
        gpu = gpu._replace(is_renamed=needs_renaming(gpu, model.layers))
        own = [x for x in reversed(model.layers) if x.data_type is data_type]
        spans: dict[object, dict[Span, None]] = defaultdict(dict)
        for layer in own:
            if layer.span:
                spans[layer.shape, layer.variant][layer.span] = None
        layers = {(x.shape, x.variant): x for x in own}
        wishes = []
        for winner in model.heuristics[data_type].winners:
            plain = Layer(winner.shape, data_type, winner.variant)
            layer = layers.pop((winner.shape, winner.variant), plain)
            own_spans = tuple(spans[winner.shape, winner.variant])
            wishes.append(Wish(layer, gpu, acls_choice(layer, gpu), winner, own_spans))
        wishes += (Wish(layer, gpu, acls_choice(layer, gpu)) for layer in layers.values())
        return cls(model, gpu, data_type, wishes)

    @property
    def device(self) -> Device:
        return self.model.setup.device

    @property
    def heuristic(self) -> Heuristic:
        return self.model.heuristics[self.data_type]


def by_shape(wishes: Iterable[Wish]) -> dict[Shape, list[Wish]]:
    """The layers that a file cannot tell apart."""
    listed, groups = list(wishes), defaultdict(list)
    for shape, wish in zip(as_acl_sees([x.layer.shape for x in listed]), listed, strict=True):
        groups[shape].append(wish)
    return groups
