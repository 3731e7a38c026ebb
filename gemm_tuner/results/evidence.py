"""One data type's results, indexed by layer and config."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from gemm_tuner.acl.defaults import default_config
from gemm_tuner.acl.operators import obeys
from gemm_tuner.acl.targets import UNASSIGNED, Gpu, GpuChoice
from gemm_tuner.journal.program_runs import Raced
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import (
    Config,
    DataType,
    Layer,
    Shape,
    Strategy,
    Variant,
    layer_key,
)
from gemm_tuner.problem.measurement import Purpose, Status
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.noise import (
    STANDARD_ERRORS,
    beyond_noise,
    noise_of,
    noise_of_one_experiment,
)
from gemm_tuner.results.table import CONFIG_COLUMNS, SHAPE_COLUMNS, Results, configs_of

STAND_IN = "g610"
OUTRANKED = 1.01  # the least cost of a config that did not reach its layer's final


class Evidence:
    """Rows are numbered as in `frame`, where each layer's rows stand together."""

    def __init__(
        self,
        frame: pd.DataFrame,
        known_layers: Sequence[Layer],
        gpu: Gpu,
        raced: Mapping[object, Raced],
    ) -> None:
        """Each layer gets ACL's choice on that GPU, unless a tuner CSV has given it one."""
        self.data_type = DataType(frame["data_type"].iloc[0])
        layer_of = frame.groupby([*SHAPE_COLUMNS, "variant"], observed=True).ngroup().to_numpy()
        config_of = frame.groupby(CONFIG_COLUMNS, observed=True).ngroup().to_numpy()
        order = np.lexsort((config_of, layer_of))
        self.frame = frame = frame.iloc[order].reset_index(drop=True)
        self.layer_of, self.config_of = layer_of[order], config_of[order]
        self.configs = configs_of(frame.iloc[np.unique(self.config_of, return_index=True)[1]])
        self._starts = np.flatnonzero(np.diff(self.layer_of, prepend=-1, append=-1))
        self.layers = _layers_of(frame.iloc[self._starts[:-1]], self.data_type, known_layers, gpu)
        self._indexes: dict[int, dict[Config, int]] = {}

        times = frame["time_us"].to_numpy(dtype=float)
        self.failed = (frame["status"] != Status.OK).to_numpy()
        self.broke = self.failed & (frame["status"] != Status.UNSUPPORTED).to_numpy()
        is_timed = ~self.failed & (times > 0) & np.isfinite(times)
        self.time_us = np.where(is_timed & (frame["caveat"] == "").to_numpy(), times, np.nan)
        self.noise = noise_of(frame)
        self.is_screening = (frame["purpose"] == Purpose.SCREENING).to_numpy()
        self.builds = frame["build"].to_numpy()
        self.untuned_us = frame["untuned_us"].to_numpy(dtype=float)
        self.is_final = (frame["purpose"] == Purpose.FINAL).to_numpy()
        self._least_noise = np.where(self.is_final, 0, noise_of_one_experiment(gpu.device))
        self.eligible = ~np.isnan(self.time_us) & self._obeyed() & ~self._barred()
        keys = enumerate(map(layer_key, self.layers))
        self.raced = {number: raced[key] for number, key in keys if key in raced}

    def rows(self, layer: int) -> NDArray[np.intp]:
        return np.arange(self._starts[layer], self._starts[layer + 1])

    def config_at(self, row: int) -> Config:
        return self.configs[int(self.config_of[row])]

    def find(self, layer: int, leaf: Config | None) -> int:
        """The row that times what this leaf makes the layer run, as given or clamped; else -1."""
        config = leaf and config_run(leaf, self.layers[layer])
        return self._row_of(layer, config) if config else -1

    @cached_property
    def default_rows(self) -> NDArray[np.intp]:
        """Each layer's row of ACL's own choice; else -1."""
        defaults = enumerate(layer.default_config for layer in self.layers)
        return np.array([self._clamped_row(number, x) if x else -1 for number, x in defaults])

    def raced_row(self, layer: int) -> int:
        """The row of what won the finals in the user's program, if it may still win; else -1."""
        if not (raced := self.raced.get(layer)):
            return -1
        row = self._clamped_row(layer, raced.experiment.config)
        return row if row >= 0 and self.eligible[row] else -1

    def beats(self, rows: ArrayLike, rivals: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row is faster than its rival beyond noise."""
        own, other = np.asarray(rows), np.asarray(rivals)
        noises = (np.maximum(self.noise[at], self._least_noise[at]) for at in (own, other))
        ratio = self.time_us[other] / self.time_us[own]
        return np.asarray((ratio > 1) & beyond_noise(ratio, *noises))

    def find_each(self, leaves: Iterable[Config | None]) -> NDArray[np.intp]:
        """`find` with one leaf for each layer."""
        return np.array([self.find(*pair) for pair in enumerate(leaves)], dtype=np.intp)

    def times_at(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """NaN for -1, and for a row without a time that can be exported."""
        return np.where(rows >= 0, self.time_us[rows], np.nan)

    @cached_property
    def slowdowns(self) -> NDArray[np.float64]:
        """Each row's time over the least on its layer; NaN unless the row may win."""
        times = np.where(self.eligible, self.time_us, np.nan)
        return np.asarray(times / np.fmin.reduceat(times, self._starts[:-1])[self.layer_of])

    def costs(self, layer: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The layer's rows that may win, and their times as far as the evidence lets them rank."""
        rows = self.rows(layer)
        rows = rows[self.eligible[rows]]
        doubt = STANDARD_ERRORS * self.noise[rows] * self.is_screening[rows]
        costs = self.time_us[rows] * (1 + doubt)
        if (is_final := self.is_final[rows]).any():
            costs = np.where(is_final, costs, np.maximum(costs, OUTRANKED * costs[is_final].min()))
        return rows, costs

    def _row_of(self, layer: int, config: Config) -> int:
        rows = self._rows_by_config(layer)
        row = rows.get(config)
        return rows.get(clamp(config, self.layers[layer].shape), -1) if row is None else row

    def _clamped_row(self, layer: int, clamped: Config) -> int:
        """A table may hold a config as it was before clamping."""
        if (row := self._row_of(layer, clamped)) >= 0:
            return row
        rows, shape = self._rows_by_config(layer).items(), self.layers[layer].shape
        alike = ((config, row) for config, row in rows if config[:4] == clamped[:4])
        return next((row for config, row in alike if clamp(config, shape) == clamped), -1)

    def _rows_by_config(self, layer: int) -> dict[Config, int]:
        if layer not in self._indexes:
            rows = self.rows(layer)
            configs = map(self.configs.__getitem__, self.config_of[rows].tolist())
            self._indexes[layer] = dict(zip(configs, rows.tolist(), strict=True))
        return self._indexes[layer]

    def _obeyed(self) -> NDArray[np.bool_]:
        numbers: dict[Variant, int] = {}
        variant_of = np.array([numbers.setdefault(x.variant, len(numbers)) for x in self.layers])
        pair_of, pairs = pd.factorize(
            variant_of[self.layer_of] * len(self.configs) + self.config_of
        )
        variants = list(numbers)
        verdicts = [
            obeys(self.configs[config], self.data_type, variants[variant])
            for variant, config in (divmod(pair, len(self.configs)) for pair in pairs.tolist())
        ]
        return np.asarray(np.array(verdicts, dtype=bool)[pair_of])

    def _barred(self) -> NDArray[np.bool_]:
        """Rows whose config, as given or clamped, failed on their layer or broke on their shape."""
        broken: dict[Shape, set[Config]] = defaultdict(set)
        for row in np.flatnonzero(self.failed).tolist():
            configs = broken[self.layers[int(self.layer_of[row])].shape]
            if self.broke[row]:
                configs.add(self.config_at(row))
        barred = np.zeros(len(self.frame), dtype=bool)
        for number, layer in enumerate(self.layers):
            if layer.shape in broken:
                rows = self._rows_by_config(number)
                for config, row in rows.items():
                    clamped = clamp(config, layer.shape)
                    is_broken = not broken[layer.shape].isdisjoint((config, clamped))
                    barred[row] = is_broken or self.failed[rows.get(clamped, row)]
        return barred


def baseline_gpu(choice: GpuChoice, device: Device) -> Gpu:
    """Whose choices are the baseline: the named GPU's, else the measured Mali's, else a G610's."""
    with suppress(InputError):
        if (gpu := choice.resolve(device)).target != UNASSIGNED:
            return gpu
    return Gpu(STAND_IN, choice.version, device)


def evidence_of(results: Results, gpu: Gpu | None = None) -> list[Evidence]:
    """One for each data type that has rows."""
    gpu = gpu or baseline_gpu(results.gpu, results.setup.device)
    frames = (results.frame[results.frame["data_type"] == data_type] for data_type in DataType)
    return [Evidence(frame, results.layers, gpu, results.raced) for frame in frames if len(frame)]


def config_run(leaf: Config, layer: Layer) -> Config | None:
    """The config, before clamping, that a leaf makes this layer run. None if ACL chooses."""
    return _config_run(leaf, layer.data_type, layer.variant)


@lru_cache(1 << 14)
def _config_run(leaf: Config, data_type: DataType, variant: Variant) -> Config | None:
    runs_native = data_type.is_float and not variant.constant_rhs
    if runs_native and leaf.strategy is Strategy.RESHAPED_RHS_ONLY and not leaf.export_image:
        leaf = Config(Strategy.NATIVE, leaf.m0, leaf.n0, leaf.k0)
    return leaf if obeys(leaf, data_type, variant) else None


def _layers_of(
    rows: pd.DataFrame, data_type: DataType, known: Sequence[Layer], gpu: Gpu
) -> list[Layer]:
    details: dict[tuple[Shape, Variant], Layer] = {}
    for layer in known:
        if layer.data_type is data_type:
            first = details.setdefault((layer.shape, layer.variant), layer)
            if layer.default_config and not first.default_config:
                details[layer.shape, layer.variant] = layer
    layers = []
    columns = [*SHAPE_COLUMNS, "variant", "count", "network"]
    for *sizes, text, count, network in rows[columns].itertuples(index=False):
        shape, variant = Shape(*map(int, sizes)), Variant.parse(text)
        layer = details.get((shape, variant)) or Layer(shape, data_type, variant)
        default = layer.default_config or default_config(layer, gpu)
        layers.append(
            replace(
                layer,
                default_config=default,
                count=max(int(count), 1),
                network=network or layer.network,
            )
        )
    return layers
