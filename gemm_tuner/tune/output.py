"""From finished searches to the model, ACL's files and the report."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.export.folder import export
from gemm_tuner.export.summary import ExportSummary
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import MODEL_FILE, Model, save_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.report.page import report
from gemm_tuner.results.gains import gains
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
    target: str | None
    acl_version: str | None
    cover: Cover
    tuner_csvs: Sequence[Path]
    has_one_file: bool  # a file holds one tree for each name, so devices with one name get one each

    def write(self, searches: Sequence[Searched], is_hurried: bool) -> Tuning:
        """In a hurry, the trees for unmeasured shapes are simpler, and there is no report."""
        devices: dict[Path, TunedDevice] = {}
        faults = []
        for session, effort in searches:
            with timed("Reading the journal"):
                results = session.results()
            if results.frame["time_us"].notna().any():
                with timed("Training"):
                    model = train(results, evaluate=False, quick=is_hurried).model
                save_model(model, session.folder / MODEL_FILE)
                devices[session.folder] = TunedDevice(results, model, gains(results), effort)
            else:
                reason, *_ = *results.frame["reason"].mode(), effort.stop
                faults.append(f"no experiment ran on {session.setup.device.name}: {reason}")
        if not devices:
            raise KeyboardInterrupt if is_hurried else TunerError("; ".join(faults))
        for fault in faults:
            log.warning("Left out, as %s", fault)

        models = [device.model for device in devices.values()]
        if self.has_one_file:
            exports = [self._export(models, self.folder)]
        else:
            exports = [self._export([each.model], own) for own, each in devices.items()]
        page = None if is_hurried else self._report(models)
        paths = tuple(own / MODEL_FILE for own in devices)
        return Tuning(tuple(devices.values()), tuple(exports), paths, page)

    @timed("Exporting")
    def _export(self, models: list[Model], folder: Path) -> ExportSummary:
        return export(
            models,
            folder,
            target=self.target,
            acl_version=self.acl_version,
            cover=self.cover,
            tuner_csvs=self.tuner_csvs,
        )

    @timed("The report")
    def _report(self, models: list[Model]) -> Path:
        path = self.folder / REPORT_FILE
        return report(
            self.folder, path, models=models, target=self.target, acl_version=self.acl_version
        )
