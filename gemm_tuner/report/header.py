"""What was measured, where and when."""

import re
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.files.screen import counted
from gemm_tuner.files.text_files import readable
from gemm_tuner.inputs.networks import model_of
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.report.verdict import Verdict

FEW = 3
_DEVICE_NUMBER = re.compile(r":(\d)$")  # else it reads as a port
_KERNELS = {"opencl": "with gemm-tuner's kernels", "acl": "with ACL's own programs"}


class Header(NamedTuple):
    device: str
    facts: dict[str, tuple[str, str]]  # each with a line of detail


def header(verdict: Verdict, sources: Sequence[Path], timeline: Timeline) -> Header:
    results = verdict.ranking.results
    setup, effort = results.setup, results.course.effort
    networks = dict.fromkeys(model_of(layer.network) for layer in results.layers if layer.network)
    types = _some([*verdict.layers["data_type"].unique()])
    layers = f"{counted(len(verdict.layers), 'layer')}, {types}"
    driver = f"driver {setup.device.driver}" if setup.device.driver else setup.device.version
    work = counted(len(results.frame), "experiment")
    if effort and not effort.is_live:
        when = f"Replayed {_dates(timeline.span)}", f"{work}, from recorded times"
    elif timeline.span:
        when = _dates(timeline.span), work
    else:
        when = "Not recorded", f"{work}, reported {_dates([time.time()])}"
    facts = {
        "Measured": (_some([*networks]), layers) if networks else (layers, ""),
        "Where": (_DEVICE_NUMBER.sub(r", device \1", setup.board) or "Not recorded", driver),
        "When": when,
        "Source": (
            _some([*map(readable, sources)]) or "A table in Python",
            _KERNELS.get(setup.runner, ""),
        ),
    }
    return Header(setup.device.name, facts)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:FEW]) + f" and {len(names) - FEW:,} more" * (len(names) > FEW)


def _dates(moments: Sequence[float]) -> str:
    days = (datetime.fromtimestamp(moment) for moment in moments)
    return " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in days))
