"""`--dry-run`: what a device would do with some requests, from timing a few of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from gemm_tuner.measure.coordinator import Round, drive
from gemm_tuner.measure.cost import request_work
from gemm_tuner.measure.engine import Engine
from gemm_tuner.problem.measurement import Request, Setup, Timing
from gemm_tuner.runners.machine import HERE

R = TypeVar("R", bound=Request)
_PROBES = 12
_PROBING_S = 5.0
_BUILDS_PER_CORE = 8  # fewer would share no program, and seem several times as slow
_SHORT_S, _REPEATS = 0.03, 20


@dataclass(frozen=True)
class DryRun:
    """What one kind of device would do with some experiments."""

    setup: Setup
    done: int  # in the folder already
    valid: int  # of the others
    refusals: dict[str, int]  # by reason, the commonest first
    memory_bytes: int  # for the largest valid experiment
    builds: int  # that the cache lacks
    seconds: float

    def __str__(self) -> str:
        refused = sum(self.refusals.values())
        duration = (
            timedelta(seconds=round(self.seconds)) if self.seconds > 60 else f"{self.seconds:.1f} s"
        )
        return "\n".join(
            [
                f"Device: {self.setup.device.name}",
                f"Experiments: {self.valid:,} valid, {refused:,} unsupported, {self.done:,} done",
                *(f"  {count:,} × {reason}" for reason, count in list(self.refusals.items())[:10]),
                f"Memory: {self.memory_bytes / 2**20:,.1f} MiB for the largest",
                f"Builds: {self.builds:,}",
                f"Time: about {duration}",
            ]
        )


def _building_seconds(engine: Engine, unbuilt: Sequence[Request]) -> float:
    """Builds enough kernels to occupy the builders, with one launch of each.

    The first few are timed apart: they bring the kernels that check, and start the builders.
    """
    cores = HERE.cores()
    once = [replace(each, timing=Timing(iterations=1), pinned=()) for each in unbuilt]
    drive([Round(engine, once[: 4 * cores])])
    first_s, rest = engine.build_seconds, once[4 * cores :]
    sample = rest[:: max(len(rest) // (_BUILDS_PER_CORE * cores), 1)]
    drive([Round(engine, sample)])
    return first_s + (engine.build_seconds - first_s) * len(rest) / max(len(sample), 1)


def _seconds_each(engine: Engine, probes: Sequence[Request]) -> float:
    before_s = engine.measuring_seconds
    drive([Round(engine, probes)])
    return (engine.measuring_seconds - before_s) / len(probes)


def _probe(engine: Engine, request: Request) -> tuple[float, float]:
    """The seconds that its shape costs once, for operands and reference, and its own."""
    first_s = _seconds_each(engine, [request])
    again_s = first_s if first_s > _PROBING_S else _seconds_each(engine, [request])
    shape_s = max(first_s - again_s, 0)
    if again_s < _SHORT_S:  # mostly the cost of starting a batch, which a sweep spreads thin
        again_s = _seconds_each(engine, [request] * _REPEATS)
    return shape_s, again_s


def _measuring_seconds(engine: Engine, by_work: Sequence[R], stand_in: Callable[[R], R]) -> float:
    """Times a few of the requests, small to large, and scales the rest by the nearest of them."""
    places = np.linspace(0, len(by_work) - 1, _PROBES).astype(int)
    probes = {request_work(probe): probe for probe in (stand_in(by_work[i]) for i in places)}
    probed, rates = [], []
    for work, probe in sorted(probes.items()):
        probed.append(work)
        rates.append(np.divide(_probe(engine, probe), work))
        if engine.measuring_seconds > _PROBING_S:
            break
    shapes = {request.experiment.shape: request for request in by_work}.values()
    seconds = 0.0
    for requests, own_rates in zip((shapes, by_work), np.transpose(rates), strict=True):
        works = np.array([request_work(request) for request in requests])
        seconds += float(works @ np.interp(np.log(works), np.log(probed), own_rates))
    return seconds


def foresee(
    engine: Engine,
    requests: Sequence[R],
    refusal: Callable[[R], str | None],
    memory_bytes: Callable[[R], int],
    stand_in: Callable[[R], R] = lambda request: request,
) -> DryRun:
    """`stand_in` gives the request to time in place of one that would take too long."""
    reasons = list(map(refusal, requests))
    valid = [request for request, reason in zip(requests, reasons, strict=True) if not reason]
    valid.sort(key=request_work)
    unbuilt = {engine.runner.build_key(each): each for each in reversed(valid)}  # the smallest
    unbuilt.pop(None, None)
    seconds = 0.0
    if valid:
        seconds = _building_seconds(engine, list(map(stand_in, unbuilt.values())))
        seconds += _measuring_seconds(engine, valid, stand_in) / len(engine.pool.runners())
    refusals = dict(Counter(filter(None, reasons)).most_common())
    largest = max(map(memory_bytes, valid), default=0)
    return DryRun(engine.setup, 0, len(valid), refusals, largest, len(unbuilt), seconds)
