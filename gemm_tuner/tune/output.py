"""From finished searches to the model, ACL's files and the report."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.export.folder import write_files
from gemm_tuner.export.sources import restricted
from gemm_tuner.export.summary import ExportSummary
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import MODEL_FILE, Model, save_model
from gemm_tuner.heuristic.train import fit
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.measurement import Status
from gemm_tuner.report.next_steps import next_steps
from gemm_tuner.report.page import write_page
from gemm_tuner.report.section import section
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.results.gains import gains_of
from gemm_tuner.results.ranking import rank
from gemm_tuner.results.sources import load_runs
from gemm_tuner.search.effort import Effort
from gemm_tuner.tune.folder import REPORT_FILE
from gemm_tuner.tune.summary import TunedDevice, Tuning

log = logging.getLogger(__name__)


@contextmanager
def timed(step: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    log.debug("%s took %.2f s", step, time.monotonic() - started)


class Searched(NamedTuple):
    session: Session
    effort: Effort


class Output(NamedTuple):
    folder: Path
    gpu: GpuChoice
    cover: Cover
    tuner_csvs: Sequence[Path]
    has_one_file: bool  # a file holds one tree for each name, so devices with one name get one each
    afresh: Sequence[Layer] | None  # to replace the files: the layers that the new ones hold

    def write(self, searches: Sequence[Searched], is_hurried: bool) -> Tuning:
        """In a hurry, the trees for unmeasured shapes are simpler, and there is no report."""
        devices, timelines, faults = [], [], []
        for session, effort in searches:
            if not any(each.status is Status.OK for each in session.past):
                reasons = Counter(each.reason for each in session.past).most_common(1)
                reason = reasons[0][0] if reasons else effort.stop
                faults.append(f"no experiment ran on {session.setup.device.name}: {reason}")
                continue
            with timed("Reading the journal"):
                ((results, dated),) = load_runs(session.folder)
            with timed("Training"):
                ranking = rank(results)
                model = fit(ranking, quick=is_hurried).model
            save_model(model, session.folder / MODEL_FILE)
            gains = gains_of(ranking, None, self.gpu)
            devices.append(TunedDevice(session.folder, ranking, model, gains, effort))
            timelines.append(Timeline(dated))
        if not devices:
            raise KeyboardInterrupt if is_hurried else TunerError("; ".join(faults))
        for fault in faults:
            log.warning("Left out, as %s", fault)

        if self.has_one_file:
            exports = [self._export([each.model for each in devices], self.folder)]
        else:
            exports = [self._export([each.model], each.folder) for each in devices]
        page = None if is_hurried else self._report(devices, timelines)
        return Tuning(self.folder, tuple(devices), tuple(exports), page, self.gpu)

    @timed("Exporting")
    def _export(self, models: list[Model], folder: Path) -> ExportSummary:
        if self.afresh:
            models = [restricted(model, self.afresh) for model in models]
        replace = bool(self.afresh)
        return write_files([models], folder, self.gpu, self.cover, self.tuner_csvs, replace)

    @timed("The report")
    def _report(self, devices: list[TunedDevice], timelines: list[Timeline]) -> Path:
        sections = []
        for each, timeline in zip(devices, timelines, strict=True):
            steps = next_steps([each.folder], [each.folder, self.folder], each.model, self.gpu)
            sections.append(
                section(each.ranking, each.gains, each.model, timeline, steps, quick=False)
            )
        return write_page(sections, self.folder / REPORT_FILE)
