"""What `tune` returns."""

from dataclasses import dataclass
from pathlib import Path

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.export.summary import ExportSummary, wrote
from gemm_tuner.files.names import MODEL_FILE, REPORT_FILE
from gemm_tuner.files.screen import HEIGHT
from gemm_tuner.heuristic.model import Model
from gemm_tuner.journal.effort import Effort
from gemm_tuner.report.verdict import Verdict
from gemm_tuner.results.gains import Gains
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.table import Results
from gemm_tuner.results.verification import Verification
from gemm_tuner.tune.summary import details, summary


@dataclass(frozen=True, repr=False)
class TunedDevice:
    """One kind of GPU and driver. As text, it lists every layer."""

    folder: Path
    model: Model
    verdict: Verdict
    effort: Effort

    @property
    def ranking(self) -> Ranking:
        return self.verdict.ranking

    @property
    def results(self) -> Results:
        return self.ranking.results

    @property
    def gains(self) -> Gains:
        """`gains.layers` has each layer's best config."""
        return self.verdict.gains

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<TunedDevice: {self.results.setup.device.name}, {self.gains!r}>"

    def __str__(self) -> str:
        return details(self.verdict)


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

    def summary(self, height: int = HEIGHT) -> str:
        first = self.exports[0]
        names = first.names if first.folder == self.folder else ["a subfolder for each device"]
        names += [REPORT_FILE] * (not self.interrupted)
        verdicts = [each.verdict for each in self.devices]
        return summary(verdicts, self.exports, wrote(names, self.folder), height)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Tuning in {self.folder}: {', '.join(repr(x.gains) for x in self.devices)}>"

    def __str__(self) -> str:
        return self.summary()
