"""`--list` and `--dry-run`: what a sweep would do."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from msgspec.structs import replace

from gemm_tuner.measure.cost import request_work
from gemm_tuner.measure.folders import own_journal, session_folders
from gemm_tuner.measure.session import (
    DEFAULT_CHOICE,
    DEFAULT_TIMING,
    Session,
    opened_pools,
    setup_of,
    without_failed,
)
from gemm_tuner.problem.measurement import Request, Setup, Timing
from gemm_tuner.problem.memory import memory_bytes
from gemm_tuner.results.table import CONFIG_COLUMNS, SHAPE_COLUMNS
from gemm_tuner.runners.base import Pool
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.sweep.plan import Plan
from gemm_tuner.sweep.run import finished, for_plan

_PROBES = 12
_PROBING_S = 5.0
_BUILDS_PER_CORE = 8  # fewer would share no program, and seem several times as slow
_SHORT_S, _REPEATS = 0.03, 20


def list_experiments(plan: Plan) -> pd.DataFrame:
    """One row for each id. Needs no device."""
    ids = np.concatenate(
        [np.arange(0), *(np.arange(len(part.configs)) + part.first_id for part in plan.parts)]
    )
    layer_rows, config_rows = np.divmod(ids, len(plan.configs))
    shapes = pd.DataFrame([layer.shape for layer in plan.layers], columns=SHAPE_COLUMNS)
    configs = pd.DataFrame(plan.configs, columns=CONFIG_COLUMNS).astype({"strategy": str})
    kinds = pd.DataFrame(
        [(str(layer.data_type), str(layer.variant)) for layer in plan.layers],
        columns=["data_type", "variant"],
    )
    picked = shapes.iloc[layer_rows], configs.iloc[config_rows], kinds.iloc[layer_rows]
    return pd.concat(
        [part.set_axis(pd.Index(ids, name="id")) for part in picked], axis=1
    ).reset_index()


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


def _building_seconds(session: Session, unbuilt: Sequence[Request]) -> float:
    """Builds enough kernels to occupy the builders, with one launch of each.

    The first few are timed apart: they bring the kernels that check, and start the builders.
    """
    cores = joblib.cpu_count()
    once = [replace(each, timing=Timing(iterations=1), pinned=()) for each in unbuilt]
    session.measure(once[: 4 * cores])
    first_s, rest = session.build_seconds, once[4 * cores :]
    sample = rest[:: max(len(rest) // (_BUILDS_PER_CORE * cores), 1)]
    session.measure(sample)
    return first_s + (session.build_seconds - first_s) * len(rest) / max(len(sample), 1)


def _seconds_each(session: Session, probes: Sequence[Request]) -> float:
    before_s = session.measuring_seconds
    session.measure(probes)
    return (session.measuring_seconds - before_s) / len(probes)


def _measuring_seconds(session: Session, by_work: Sequence[Request]) -> float:
    """Times a few of the requests, small to large, and scales the rest by the nearest of them."""
    works = np.array([request_work(request) for request in by_work])
    probed, rates = [], []
    for place in np.unique(np.linspace(0, len(by_work) - 1, _PROBES).astype(int)):
        seconds = _seconds_each(session, [by_work[place]])
        if seconds < _SHORT_S:  # mostly the cost of starting a batch, which a sweep spreads thin
            seconds = _seconds_each(session, [by_work[place]] * _REPEATS)
        probed.append(works[place])
        rates.append(seconds / works[place])
        if session.measuring_seconds > _PROBING_S:
            break
    return float(works @ np.interp(np.log(works), np.log(probed), rates))


def _dry_run(pool: Pool, requests: Sequence[Request], done: int) -> DryRun:
    runner = pool.runners()[0]
    reasons = [runner.refusal(request.experiment) for request in requests]
    valid = [request for request, reason in zip(requests, reasons, strict=True) if not reason]
    largest = max((memory_bytes(each.experiment, runner.setup.device) for each in valid), default=0)
    valid.sort(key=request_work)
    unbuilt = {runner.build_key(request): request for request in reversed(valid)}  # the smallest
    unbuilt.pop(None, None)
    seconds = 0.0
    if valid:
        with tempfile.TemporaryDirectory() as scratch, Session(scratch, pool) as session:
            seconds = _building_seconds(session, list(unbuilt.values()))
            seconds += _measuring_seconds(session, valid) / len(pool.runners())
    refusals = dict(Counter(filter(None, reasons)).most_common())
    return DryRun(runner.setup, done, len(valid), refusals, largest, len(unbuilt), seconds)


def dry_run(
    plan: Plan,
    folder: str | Path = "out",
    *,
    choice: RunnerChoice = DEFAULT_CHOICE,
    timing: Timing = DEFAULT_TIMING,
    retry_failed: bool = False,
) -> list[DryRun]:
    """What `sweep` would do. It times a few experiments, and writes nothing to the folder."""
    experiments, runs = plan.experiments(), []
    with opened_pools(for_plan(choice, plan)) as pools:
        folders = session_folders(Path(folder), [setup_of(pool) for pool in pools])
        for own, pool in zip(folders, pools, strict=True):
            history = own_journal(own, setup_of(pool), timing)
            past = [line.observation for line in history.observed]
            done = finished(without_failed(past) if retry_failed else past, plan.build)
            requests = [
                Request(each, timing=timing, build=plan.build)
                for each in experiments
                if each not in done
            ]
            runs.append(_dry_run(pool, requests, len(experiments) - len(requests)))
    return runs
