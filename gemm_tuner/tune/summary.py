"""What `tune` did, for people and for programs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gemm_tuner.acl.targets import GpuChoice, is_mali
from gemm_tuner.export.summary import ExportSummary
from gemm_tuner.files.names import MODEL_FILE
from gemm_tuner.files.text_table import text_table
from gemm_tuner.heuristic.model import Model
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.results.gains import Gain, Gains, untimed_defaults
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.table import SHAPE_COLUMNS, Results
from gemm_tuner.results.verification import Verification
from gemm_tuner.search.effort import Effort


@dataclass(frozen=True, repr=False)
class TunedDevice:
    """One kind of GPU and driver."""

    folder: Path
    ranking: Ranking
    model: Model
    gains: Gains  # `gains.layers` has each layer's best config
    effort: Effort

    @property
    def results(self) -> Results:
        return self.ranking.results

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<TunedDevice: {self.results.setup.device.name}, {self.gains!r}>"

    def __str__(self) -> str:
        setup = self.results.setup
        verb = "Timed on" if self.effort.is_live else "Replayed"
        driver = f", driver {setup.device.driver}" if setup.device.driver else ""
        lines = [
            _layer_table(self.gains.layers),
            *self._footnotes(),
            "",
            f"{verb} {setup.device.name}{driver}",
            str(self.effort),
            *(() if self.results.verification else self._gain_lines()),
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.results.notes)])

    def _gain_lines(self) -> Iterator[str]:
        gains, gpu, is_provisional = self.gains, self.ranking.gpu, self.effort.is_provisional
        if not is_mali(self.results.setup.device):
            yield f"This is no Mali, so the baseline is what ACL would choose on a {gpu.target}"
        if not gains.networks:
            headline = _headline(gains, len(gains.layers), is_provisional)
            yield f"Gain over {gains.baseline}: {headline}"
        for name, gain in gains.networks.items():
            yield f"Gain of {name} over {gains.baseline}: {_headline(gain, 0, is_provisional)}"

    def _footnotes(self) -> Iterator[str]:
        if self.gains.compared < len(self.gains.layers):
            yield "unknown: the baseline has no time on that layer that compares with the best's"
        for layer, reason in untimed_defaults(self.ranking).items():
            name = f"{layer.shape} {layer.data_type} {layer.variant}".rstrip()
            yield f"{name}: ACL's default, {layer.default_config}, cannot be timed here: {reason}"


@dataclass(frozen=True, repr=False)
class Tuning:
    """It stands for its folder wherever a function takes a path."""

    folder: Path
    devices: tuple[TunedDevice, ...]
    exports: tuple[ExportSummary, ...]  # one, unless two devices have the same name in ACL
    report_path: Path | None  # None after an interruption, which must end at once
    gpu: GpuChoice  # what the run was told, which `export` takes over

    @property
    def interrupted(self) -> bool:
        return self.report_path is None

    @property
    def verification(self) -> Verification | None:
        """The whole program's times with and without the files, if one was tuned."""
        return self.devices[0].results.verification

    @property
    def model_paths(self) -> tuple[Path, ...]:
        return tuple(each.folder / MODEL_FILE for each in self.devices)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Tuning in {self.folder}: {', '.join(repr(x.gains) for x in self.devices)}>"

    def __str__(self) -> str:
        files = [f"Model:  {path}" for path in self.model_paths]
        files.append(
            "Run the same command to carry on, and to get the report."
            if self.interrupted
            else f"Report: {self.report_path}"
        )
        parts = self.verification, *self.devices, "\n".join(files), *self.exports
        return "\n\n".join(map(str, filter(None, parts)))


def _headline(gain: Gain, layers: int, is_provisional: bool) -> str:
    if not gain.compared:
        return "unknown, as no layer was timed with ACL's choice"
    scope = f", on the {gain.compared} of {layers} layers timed with them" * (
        gain.compared < layers
    )
    if is_provisional:  # an interval would cover only the noise
        figure = f"{gain.speedup:.2f}× so far" if gain.beyond_noise else "not known yet"
        return f"{figure} (provisional){scope}"
    if not gain.beyond_noise:
        return f"none beyond noise{scope}"
    interval = f" (95% interval {gain.interval})" if gain.interval else ""
    return f"{gain.speedup:.2f}×{interval}, estimated from the GEMMs alone{scope}"


def _layer_table(layers: pd.DataFrame) -> str:
    columns = {
        "M,N,K,B": [str(Shape(*sizes)) for sizes in layers[SHAPE_COLUMNS].to_numpy().tolist()],
        "type": layers["data_type"].tolist(),
        "best config": [str(config) for config in layers["config"]],
        "µs": [f"{time_us:,.1f}" for time_us in layers["time_us"]],
        "gain": [*map(_gain, layers["speedup"], layers["beyond_noise"])],
    }
    if any(layers["variant"]):
        columns["variant"] = layers["variant"].tolist()
    return text_table([[*columns], *zip(*columns.values(), strict=True)], right=(3, 4))


def _gain(speedup: float, beyond_noise: bool) -> str:
    if pd.isna(speedup):
        return "unknown"
    return f"{speedup:.2f}×" if beyond_noise else "none"
