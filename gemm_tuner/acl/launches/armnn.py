"""What Arm NN's ExecuteNetwork prints with --event-based-profiling."""

import json
import re
from collections.abc import Iterator
from itertools import combinations
from math import log
from typing import Any, NamedTuple

import msgspec

from gemm_tuner.acl.launches.times import Inference, KernelTime, Label, TimerSeries, typical
from gemm_tuner.problem.errors import InputError

PROFILE_START = re.compile(r'^\{\s*"ArmNN"', re.MULTILINE)
_INFERENCE_MS = re.compile(r"Inference time: (\d+\.?\d*) ms")
_KERNEL = re.compile(r"OpenClKernelTimer/\d+: (.*)_#\d+")
# These prepare constant weights. A transpose usually does, but in an LSTM some run every time.
_RUNS_ONCE = re.compile(
    "gemm_reshape_rhs|gemmlowp_matrix_b_reduction|reshape_to_columns|winograd_filter|convert_fc"
)
_MAY_RUN_ONCE = "transpose"
_MOST_TRANSPOSES = 12  # kinds in one layer, whose every subset is tried


class _Entry(NamedTuple):
    label: Label
    first_us: float
    later_us: list[float]


def parse_armnn_output(text: str) -> Inference:
    """The first inference also prepares the weights, so it counts only if there is no other."""
    times_us = [1e3 * float(time) for time in _INFERENCE_MS.findall(text)]
    time_us = typical(times_us[1:] or times_us) if times_us else None
    if not (start := PROFILE_START.search(text)):
        return Inference(time_us)
    try:
        profile = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]["ArmNN"]
        events = (each for name, each in profile.items() if name.startswith("inference_"))
        layers = [layer for event in events for layer in _layers(event)]
    except (ValueError, RecursionError, AttributeError, msgspec.ValidationError):
        raise InputError("Arm NN's profile is cut short or damaged") from None
    is_repeated = any(entry.later_us for layer in layers for entry in layer)
    read = _steady if is_repeated else _only_run
    return Inference(time_us, tuple(kernel for layer in layers for kernel in read(layer)))


def _layers(event: dict[str, Any]) -> Iterator[list[_Entry]]:
    entries = []
    for name, child in event.items():
        if match := _KERNEL.fullmatch(name):
            first_us, *later_us = msgspec.convert(child, TimerSeries).microseconds()
            entries.append(_Entry(Label.parse(match[1]), first_us, later_us))
        elif isinstance(child, dict):
            yield from _layers(child)
    if entries:
        yield entries


def _only_run(layer: list[_Entry]) -> list[KernelTime]:
    lasting = (each for each in layer if not _RUNS_ONCE.match(each.label.name))
    return [KernelTime.of(each.label, [each.first_us]) for each in lasting]


def _steady(layer: list[_Entry]) -> list[KernelTime]:
    """Arm NN names a layer's launches by its first run, and files later times from the list's end.

    Where kernels that run once stand among the others, as in an LSTM, times are under wrong names.
    """
    filed = [each for each in layer if any(each.later_us)]
    lasting = [each for each in layer if not _RUNS_ONCE.match(each.label.name)]
    doubtful = sorted({each.label for each in lasting if each.label.name == _MAY_RUN_ONCE})
    del doubtful[_MOST_TRANSPOSES:]
    subsets = (once for size in range(len(doubtful) + 1) for once in combinations(doubtful, size))
    options = ([each for each in lasting if each.label not in once] for once in subsets)

    def misfit(named: list[_Entry]) -> float:
        pairs = zip(named, filed, strict=True)
        return sum(abs(log((1 + abs(a.first_us)) / (1 + abs(b.later_us[0])))) for a, b in pairs)

    named = min((each for each in options if len(each) == len(filed)), key=misfit, default=filed)
    return [KernelTime.of(a.label, b.later_us) for a, b in zip(named, filed, strict=True)]
