"""Results as one DataFrame, and back."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import pandas as pd

from gemm_tuner.files.csv_output import as_csv
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.measurement import Setup, Timing
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.table import Results
from gemm_tuner.results.timings import read_timings

# What the columns cannot say travels in `attrs`, as JSON, which pandas copies and saves cheaply.
_ATTRIBUTE = "gemm_tuner"
_Names = tuple[str, str, str]
_Context = list[tuple[_Names, Setup, Timing, tuple[Layer, ...]]]


def _names(setup: Setup) -> _Names:
    return setup.device.name, setup.device.driver or setup.device.version, setup.runner


def to_frame(tables: Sequence[Results]) -> pd.DataFrame:
    """The last three columns tell the kinds of measurement apart."""
    names = [_names(table.setup) for table in tables]
    frames, context = [], _Context()
    for table, (device, driver, runner) in zip(tables, names, strict=True):
        if names.count((device, driver, runner)) > 1:  # or reading the CSV back would mix them
            settings = Provenance.of(table.setup, table.timing)[3:]
            runner = " ".join(map(str, filter(None, (runner, *settings))))
        frames.append(table.frame.assign(device=device, driver=driver, runner=runner))
        context.append(((device, driver, runner), table.setup, table.timing, table.layers))
    frame = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    frame.attrs[_ATTRIBUTE] = msgspec.json.encode(context).decode()
    return frame


def from_frame(frame: pd.DataFrame) -> list[Results]:
    """Takes any DataFrame with a timing table's columns."""
    context = msgspec.json.decode(frame.attrs.get(_ATTRIBUTE, "[]"), type=_Context)
    tables = {_names(table.setup): table for table in read_timings(as_csv(frame))}
    for names, setup, timing, layers in context:
        if names in tables:
            tables[names] = replace(tables[names], setup=setup, timing=timing, layers=layers)
    return list(tables.values())
