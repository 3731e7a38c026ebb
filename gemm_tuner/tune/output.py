"""From finished searches to the model, ACL's files and the report."""

import logging
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.export.folder import write_files
from gemm_tuner.export.sources import restricted
from gemm_tuner.export.summary import ExportSummary
from gemm_tuner.files.names import MODEL_FILE, REPORT_FILE
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Model, save_model
from gemm_tuner.heuristic.train import fit
from gemm_tuner.journal.reading import gc_paused
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.report.origin import SectionOrigin
from gemm_tuner.report.page import write_page
from gemm_tuner.report.section import section
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.report.verdict import judge
from gemm_tuner.tune.device import SearchOutcome
from gemm_tuner.tune.steps import timed
from gemm_tuner.tune.tuning import TunedDevice, Tuning

log = logging.getLogger(__name__)


def has_one_file(sessions: Sequence[Session], choice: GpuChoice) -> bool:
    """A file holds one tree for each name, so devices with one name get a file each."""
    return len({choice.resolve(each.setup.device).target for each in sessions}) == len(sessions)


class Output(NamedTuple):
    folder: Path
    gpu: GpuChoice
    cover: Cover
    tuner_csvs: Sequence[Path]
    has_one_file: bool
    afresh: Sequence[Layer] | None  # to replace the files: the layers that the new ones hold

    @gc_paused()
    def write(self, searches: Sequence[SearchOutcome], is_hurried: bool) -> Tuning:
        """In a hurry, there is no report."""
        ran = [(each, each.ranking) for each in searches if each.ranking]
        faults = [each.fault for each in searches if not each.ranking]
        if not ran:
            raise KeyboardInterrupt if is_hurried else TunerError("; ".join(faults))
        for fault in faults:
            log.warning("A device is left out: %s", fault)
        with timed("Training"):
            models = {x.session.folder: fit(ranking).model for x, ranking in ran}
        for folder, model in models.items():
            save_model(model, folder / MODEL_FILE)
        if self.has_one_file:
            exports = [self.export(list(models.values()), self.folder)]
        else:
            exports = [self.export([model], folder) for folder, model in models.items()]
        devices = []
        for (each, ranking), export in zip(ran, cycle(exports)):
            model = models[folder := each.session.folder]
            with timed("Working out the gain"):
                verdict = judge(ranking, model, export.folder, self.gpu)
            devices.append(TunedDevice(folder, model, verdict, each.effort))
        timelines = [Timeline(each.dated) for each, _ in ran]
        page = None if is_hurried else self._report(devices, timelines)
        return Tuning(self.folder, tuple(devices), tuple(exports), page, self.gpu)

    @timed("Exporting")
    def export(self, models: list[Model], folder: Path) -> ExportSummary:
        if self.afresh:
            models = [restricted(model, self.afresh) for model in models]
        replace = bool(self.afresh)
        return write_files([models], folder, self.gpu, self.cover, self.tuner_csvs, replace)

    @timed("Writing the report")
    def _report(self, devices: list[TunedDevice], timelines: list[Timeline]) -> Path:
        sections = [
            section(each.verdict, each.model, timeline, SectionOrigin([each.folder], self.gpu))
            for each, timeline in zip(devices, timelines, strict=True)
        ]
        return write_page(sections, self.folder / REPORT_FILE)
