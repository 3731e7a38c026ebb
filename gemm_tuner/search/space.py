"""The candidates: for each layer, the configs that ACL would obey and the device can run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from gemm_tuner.acl.operators import obeys
from gemm_tuner.problem.experiment import (
    Config,
    DataType,
    Experiment,
    Layer,
    Shape,
    Variant,
    layer_key,
)
from gemm_tuner.problem.features import Features, Flags, Indices, describe
from gemm_tuner.problem.rules import clamp, image_reason
from gemm_tuner.runners.base import Runner

LayerKey = tuple[Shape, DataType, Variant]


def distinct_layers(layers: Iterable[Layer]) -> list[Layer]:
    """Layers that launch alike are one, with their counts added."""
    merged: dict[LayerKey, Layer] = {}
    for layer in layers:
        if first := merged.get(layer_key(layer)):
            default = first.default_config or layer.default_config
            layer = replace(first, count=first.count + layer.count, default_config=default)
        merged[layer_key(layer)] = layer
    return list(merged.values())


def _runs_as(config: Config, clamped: Config | None, shape: Shape) -> bool:
    return clamped is not None and config[:4] == clamped[:4] and clamp(config, shape) == clamped


class Space:
    """Candidates are numbered layer by layer. Layers without any are left out."""

    def __init__(self, offers: Mapping[Layer, Sequence[Config]]) -> None:
        self.layers = [layer for layer, offer in offers.items() if offer]
        self._layer_ids = {layer_key(layer): i for i, layer in enumerate(self.layers)}
        self._config_ids: dict[Config, int] = {}
        number = self._config_ids.setdefault
        timed = [
            np.unique([number(c, len(self._config_ids)) for c in offers[x]]) for x in self.layers
        ]
        self.configs = list(self._config_ids)
        self.starts = np.cumsum([0, *map(len, timed)])
        self.layer_of = np.repeat(np.arange(len(self.layers)), np.diff(self.starts))
        self.config_of: Indices = np.concatenate(timed) if timed else self.layer_of

    @classmethod
    def of(
        cls,
        layers: Sequence[Layer],
        configs: Mapping[DataType, Sequence[Config]],
        runner: Runner,
        are_wanted: bool = False,
        extras: Callable[[Layer], Iterable[Config]] = lambda _: (),
    ) -> Self:
        """The configs, clamped as ACL's operators clamp them, ACL's own choice and any `extras`.

        What a runner offers is taken as it is, and only `are_wanted` limits it to the configs.
        """
        device, is_obeyed = runner.setup.device, cache(obeys)

        @cache
        def obeyed(data_type: DataType, variant: Variant) -> dict[Config, None]:
            return {c: None for c in configs[data_type] if obeys(c, data_type, variant)}

        def offer(layer: Layer) -> list[Config]:
            kind, default = (layer.data_type, layer.variant), layer.default_config
            others = [*extras(layer)]
            if (offered := runner.offered(layer)) is not None:
                own = (each.config for each in offered)
                return [
                    config
                    for config in own
                    if (config in obeyed(*kind) if are_wanted else is_obeyed(config, *kind))
                    or any(_runs_as(config, x, layer.shape) for x in (default, *others))
                ]
            clamped = (clamp(each, layer.shape) for each in obeyed(*kind))
            fitting = [
                config
                for config in dict.fromkeys((*clamped, *others))
                if not (config.export_image and device.is_described)
                or not image_reason(layer.run_with(config), device)
            ]
            return [*fitting, default] if default and fitting else fitting

        return cls({layer: offer(layer) for layer in layers})

    def __len__(self) -> int:
        return len(self.layer_of)

    def config(self, candidate: int) -> Config:
        return self.configs[int(self.config_of[candidate])]

    def experiment(self, candidate: int) -> Experiment:
        return self.layers[int(self.layer_of[candidate])].run_with(self.config(candidate))

    def find(self, experiment: Experiment) -> int | None:
        layer = self._layer_ids.get(layer_key(experiment))
        config = self._config_ids.get(experiment.config)
        if layer is None or config is None:
            return None
        start, end = self.starts[layer : layer + 2]
        candidate = int(start + self.config_of[start:end].searchsorted(config))
        return candidate if candidate < end and self.config_of[candidate] == config else None

    def running(self, layer: int, clamped: Config) -> int | None:
        """The candidate that runs this. A table may hold it unclamped, or lack it."""
        exact, shape = self.find(self.layers[layer].run_with(clamped)), self.layers[layer].shape
        own = range(*self.starts[layer : layer + 2])
        alike = (each for each in own if _runs_as(self.config(each), clamped, shape))
        return next(alike, None) if exact is None else exact

    @cached_property
    def defaults(self) -> list[int]:
        """The candidates that ACL chooses with no tuning file."""
        configs = enumerate(layer.default_config for layer in self.layers)
        found = (self.running(layer, config) for layer, config in configs if config)
        return [candidate for candidate in found if candidate is not None]

    def families(self, is_exact: Flags) -> Indices:
        """Numbers that are equal for candidates that share a build.

        For the layers that are built as ACL builds them, that takes equal remainders too.
        """
        ids: dict[tuple[DataType, Variant], int] = {}
        # The rest of a variant only sets a kernel's arguments.
        unbuilt = {"out_width": 0, "pointwise": False, "shared_rhs": False}
        kinds = ((x.data_type, replace(x.variant, **unbuilt)) for x in self.layers)
        kind_ids = np.array([ids.setdefault(kind, len(ids)) for kind in kinds])
        sizes = np.array([layer.shape[:2] for layer in self.layers]) * is_exact[:, None]
        blocks = np.array([(config.m0, config.n0) for config in self.configs]).clip(1)
        leftovers = sizes[self.layer_of] % blocks[self.config_of]
        columns = self.config_of, kind_ids[self.layer_of], *leftovers.T
        keys = np.ravel_multi_index(columns, [column.max() + 1 for column in columns])
        return np.asarray(np.unique(keys, return_inverse=True)[1])

    def features(self) -> Features:
        return describe(self.layers, self.configs, self.layer_of, self.config_of, in_detail=True)
