"""`results`: the sources as one table."""

import logging

import pandas as pd

from gemm_tuner.problem.measurement import Setup
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.sources import Sources, load_results

log = logging.getLogger(__name__)


def _names(setup: Setup) -> tuple[str, str, str]:
    return setup.device.name, setup.device.driver or setup.device.version, setup.runner


def results(sources: Sources) -> pd.DataFrame:
    """One row for each experiment and kind of measurement, which the last columns tell apart."""
    tables = load_results(sources)
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        log.warning("%s", note)
    names = [_names(table.setup) for table in tables]
    frames = []
    for table, (device, driver, runner) in zip(tables, names, strict=True):
        if names.count((device, driver, runner)) > 1:  # or reading the CSV back would mix them
            settings = Provenance.of(table.setup, table.timing)[3:]
            runner = " ".join(map(str, filter(None, (runner, *settings))))
        frames.append(table.frame.assign(device=device, driver=driver, runner=runner))
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
