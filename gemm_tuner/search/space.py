"""The candidates: for each layer, the configs that ACL would obey and the device can run."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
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
    Strategy,
    Variant,
    layer_key,
)
from gemm_tuner.problem.features import Features, Flags, Indices, describe
from gemm_tuner.problem.rules import clamp, image_reason
from gemm_tuner.runners.base import Runner

LayerKey = tuple[Shape, DataType, Variant]
Offer = dict[Config, Config]  # from a config as a file would give it, to the one that is timed


def distinct_layers(layers: Iterable[Layer]) -> list[Layer]:
    """Layers that launch alike are one, with their counts added."""
    merged: dict[LayerKey, Layer] = {}
    for layer in layers:
        if first := merged.get(layer_key(layer)):
            default = first.default_config or layer.default_config
            layer = replace(first, count=first.count + layer.count, default_config=default)
        merged[layer_key(layer)] = layer
    return list(merged.values())


class Space:
    """Candidates are numbered layer by layer. Layers without any are left out."""

    def __init__(self, offers: Mapping[Layer, Offer]) -> None:
        self.layers = [layer for layer, offer in offers.items() if offer]
        self._layer_ids = {layer_key(layer): i for i, layer in enumerate(self.layers)}
        self._config_ids: dict[Config, int] = {}
        given_ids: dict[Config, int] = {}
        timed, given, starts = [], [], [0]
        for layer in self.layers:
            offer = offers[layer]
            ids = [self._config_ids.setdefault(c, len(self._config_ids)) for c in offer.values()]
            distinct, places = np.unique(ids, return_inverse=True)
            timed.append(distinct)
            columns = [given_ids.setdefault(config, len(given_ids)) for config in offer]
            given.append((np.array(columns), starts[-1] + places))
            starts.append(starts[-1] + len(distinct))
        self._configs = list(self._config_ids)
        self.starts = np.array(starts)
        self.layer_of = np.repeat(np.arange(len(self.layers)), np.diff(starts))
        self._config_of: Indices = np.concatenate(timed) if timed else self.layer_of
        self.weights = np.array([layer.count for layer in self.layers], dtype=float)
        # For each layer and each config as given, the candidate that it becomes, or -1.
        self.by_given = np.full((len(self.layers), len(given_ids)), -1, dtype=np.int32)
        for row, (given_columns, candidates) in zip(self.by_given, given, strict=True):
            row[given_columns] = candidates

    @classmethod
    def of(
        cls,
        layers: Sequence[Layer],
        configs: Mapping[DataType, Sequence[Config]],
        runner: Runner,
        are_wanted: bool = False,
    ) -> Self:
        """The configs, clamped as ACL's operators clamp them, and ACL's own choice.

        What a runner offers is taken as it is, and only `are_wanted` limits it to the configs.
        """
        device, is_obeyed = runner.setup.device, cache(obeys)

        @cache
        def obeyed(data_type: DataType, variant: Variant) -> dict[Config, None]:
            return {c: None for c in configs[data_type] if obeys(c, data_type, variant)}

        def offer(layer: Layer) -> Offer:
            kind = layer.data_type, layer.variant
            if (offered := runner.offered(layer)) is not None:
                own = (each.config for each in offered if is_obeyed(each.config, *kind))
                return {c: c for c in own if not are_wanted or c in obeyed(*kind)}
            runs = {config: clamp(config, layer.shape) for config in obeyed(*kind)}
            fitting = {
                given: run
                for given, run in runs.items()
                if not (run.export_image and device.is_described)
                or not image_reason(layer.run_with(run), device)
            }
            default = layer.default_config
            return fitting | {default: default} if default and fitting else fitting

        return cls({layer: offer(layer) for layer in layers})

    def __len__(self) -> int:
        return len(self.layer_of)

    def config(self, candidate: int) -> Config:
        return self._configs[int(self._config_of[candidate])]

    def experiment(self, candidate: int) -> Experiment:
        return self.layers[int(self.layer_of[candidate])].run_with(self.config(candidate))

    def find(self, experiment: Experiment) -> int | None:
        layer = self._layer_ids.get(layer_key(experiment))
        config = self._config_ids.get(experiment.config)
        if layer is None or config is None:
            return None
        start, end = self.starts[layer : layer + 2]
        candidate = int(start + self._config_of[start:end].searchsorted(config))
        return candidate if candidate < end and self._config_of[candidate] == config else None

    def defaults(self) -> list[int]:
        """The candidates that ACL chooses with no tuning file, where we know them."""
        found = (self.find(x.run_with(x.default_config)) for x in self.layers if x.default_config)
        return [candidate for candidate in found if candidate is not None]

    def usual(self, layer: Layer) -> int | None:
        """The tile that ACL most often chooses for such a layer, if it is a candidate."""
        tile = 1 if layer.shape.m == 1 else 4, 4, 4 if layer.data_type.is_float else 16
        rhs_only = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, *tile, 16, 1, 1, 0)
        configs = rhs_only, Config(Strategy.NATIVE, *tile)
        found = (self.find(layer.run_with(clamp(config, layer.shape))) for config in configs)
        return next((candidate for candidate in found if candidate is not None), None)

    def families(self, is_exact: Flags) -> Indices:
        """Numbers that are equal for candidates that share a build.

        For the layers that are built as ACL builds them, that takes equal remainders too.
        """
        ids: dict[tuple[DataType, Variant], int] = {}
        kinds = ((x.data_type, replace(x.variant, out_width=0)) for x in self.layers)
        kind_ids = np.array([ids.setdefault(kind, len(ids)) for kind in kinds])
        sizes = np.array([layer.shape[:2] for layer in self.layers]) * is_exact[:, None]
        blocks = np.array([(config.m0, config.n0) for config in self._configs]).clip(1)
        leftovers = sizes[self.layer_of] % blocks[self._config_of]
        columns = self._config_of, kind_ids[self.layer_of], *leftovers.T
        keys = np.ravel_multi_index(columns, [column.max() + 1 for column in columns])
        return np.asarray(np.unique(keys, return_inverse=True)[1])

    def features(self) -> Features:
        return describe(self.layers, self._configs, self.layer_of, self._config_of)
