"""`results`: the sources as one table."""

import logging

import pandas as pd

from gemm_tuner.results.frames import to_frame
from gemm_tuner.results.sources import Sources, load_results

log = logging.getLogger(__name__)


def results(sources: Sources) -> pd.DataFrame:
    """One row for each experiment and kind of measurement."""
    tables = load_results(sources)
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        log.warning("%s", note)
    return to_frame(tables)
