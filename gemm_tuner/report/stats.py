"""Where the kernel time went: a row for each distinct launch, or for each operation."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nsmallest
from math import fsum
from typing import NamedTuple

import pandas as pd

from gemm_tuner.journal.reading import gc_paused
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import Role, Size3, size_text
from gemm_tuner.problem.measurement import DRIVER_LWS, Purpose, Request, Resources, Timing
from gemm_tuner.report.choices import DEFAULT_TOP, GroupBy
from gemm_tuner.report.formats import duration
from gemm_tuner.results.repeats import has_times
from gemm_tuner.results.sources import (
    DatedObservation,
    Sources,
    load_observations,
)
from gemm_tuner.results.table import Results
from gemm_tuner.runners.replay import ReplayRunner

log = logging.getLogger(__name__)

DOT_PRODUCT_ROLES = (Role.GEMM, Role.ROW_SUMS)
NOTHING_REVEALED = Resources()
RESOURCE_TYPES = {"private_bytes": "Int64", "local_bytes": "Int64", "registers": "Int64"}


class _Launch(NamedTuple):
    """Launches differ if their code, arguments or sizes do."""

    name: str
    operation: str
    problem: str
    kernel: str  # `profile`'s name for what ran
    experiment: Experiment
    role: Role
    gws: Size3
    lws: tuple[int, ...]  # empty where a table does not tell
    resources: Resources | None
    device: str
    driver: str

    @property
    def is_eligible(self) -> bool:
        return not self.experiment.data_type.is_float and self.role in DOT_PRODUCT_ROLES

    @property
    def uses_dot(self) -> bool | None:
        """None where the source does not tell."""
        return self.is_eligible and (self.resources.dot_product if self.resources else None)


Samples = dict[_Launch, list[float]]


def stats(
    sources: Sources, *, by: GroupBy | str = GroupBy.LAUNCH, top: int | None = DEFAULT_TOP
) -> pd.DataFrame:
    """The `top` rows by total time, or all for None. An occurrence is one recorded sample."""
    by = GroupBy(by)
    if top is not None and top < 1:
        raise InputError(expected("top", "None or a number from 1 up", top))
    with gc_paused():
        recorded, tables = load_observations(sources)
        rows = [row for table in tables for row in _table_rows(table)]
        samples: Samples = defaultdict(list)
        _add_samples(samples, recorded, unknown_lws=None)
        _add_samples(samples, rows, unknown_lws=DRIVER_LWS)
        recorded += rows
        if not samples:
            raise InputError(expected("SOURCE", "at least one timed launch", "none"))
        frame = _by_launch(samples, top) if by is GroupBy.LAUNCH else _by_operation(samples)[:top]
    listed_us = sum(map(sum, samples.values()))
    unlisted_us = sum(each.observation.device_us for each in recorded) - listed_us
    log.info("%s distinct launches took %s.", f"{len(samples):,}", duration(listed_us))
    if unlisted_us > 0.001 * listed_us:
        log.info(
            "Local-size searches and drift checks took at least %s more.", duration(unlisted_us)
        )
    return frame


def _table_rows(table: Results) -> Iterator[DatedObservation]:
    """A table of timings has no samples, so each of its times is one occurrence."""
    replay = ReplayRunner(table)
    answers = replay.measure(list(map(Request, replay.experiments)))
    return (DatedObservation(answer, replay.setup, Timing()) for answer in answers)


def _add_samples(
    samples: Samples, recorded: Iterable[DatedObservation], unknown_lws: Size3 | None
) -> None:
    for each in recorded:
        observation, device = each.observation, each.setup.device
        if observation.purpose is Purpose.DRIFT or not has_times(observation):
            continue
        for launch in observation.launches:
            what = launch.name, each.operation, each.problem, each.kernel, observation.experiment
            lws = () if launch.lws == unknown_lws else launch.lws
            how = launch.role, launch.gws, lws, launch.resources
            driver = device.driver or device.version  # ACL's result files tell only the version
            samples[_Launch(*what, *how, device.name, driver)] += launch.samples_us


def _by_launch(samples: Samples, top: int | None) -> pd.DataFrame:
    # Ties go by what the launch is, so that the order of the sources does not matter.
    totals = [(-round(fsum(times), 3), launch) for launch, times in samples.items()]
    ranked = nsmallest(top or len(totals), totals, key=lambda pair: (pair[0], _identity(pair[1])))
    rows = []
    for _, launch in ranked:
        experiment, resources = launch.experiment, launch.resources or NOTHING_REVEALED
        rows.append(
            {
                "name": launch.name,
                "operation": launch.operation,
                "global_size": size_text(launch.gws),
                "local_size": "x".join(map(str, launch.lws)),
                **{name: getattr(resources, name) for name in (*RESOURCE_TYPES, "occupancy")},
                **_times(samples[launch]),
                "dot_eligible": launch.is_eligible,
                "dot_used": launch.uses_dot,
                "data_type": str(experiment.data_type),
                **experiment.shape._asdict(),
                "config": launch.kernel or str(experiment.config),
                "problem": launch.problem or str(experiment.variant),
                "device": launch.device,
                "driver": launch.driver,
            }
        )
    return pd.DataFrame(rows).astype({**RESOURCE_TYPES, "occupancy": float})


def _identity(launch: _Launch) -> tuple[object, ...]:
    return (*launch[:8], launch.device, launch.driver)


def _by_operation(samples: Samples) -> pd.DataFrame:
    groups = defaultdict(list)
    for launch in samples:
        groups[launch.operation, launch.device, launch.driver].append(launch)

    def total_us(launches: Iterable[_Launch]) -> float:
        return round(fsum(time for launch in launches for time in samples[launch]), 3)

    rows = [
        {
            "operation": operation,
            "launches": len(launches),
            **_times([time for launch in launches for time in samples[launch]]),
            "dot_eligible_us": total_us(each for each in launches if each.is_eligible),
            "dot_used_us": None
            if any(each.uses_dot is None for each in launches)
            else total_us(each for each in launches if each.uses_dot),
            "device": device,
            "driver": driver,
        }
        for (operation, device, driver), launches in sorted(groups.items())
    ]
    frame = pd.DataFrame(rows).astype({"dot_used_us": float})
    return frame.sort_values("total_us", ascending=False, kind="stable", ignore_index=True)


def _times(samples_us: Sequence[float]) -> dict[str, float]:
    total_us = fsum(samples_us)
    return {
        "occurrences": len(samples_us),
        "min_us": round(min(samples_us), 3),
        "max_us": round(max(samples_us), 3),
        "mean_us": round(total_us / len(samples_us), 3),
        "total_us": round(total_us, 3),
    }
