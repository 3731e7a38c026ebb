"""`--dry-run`: what a profile would do."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gemm_tuner.measure.cost import shape_work
from gemm_tuner.profile.buffers import case_buffers
from gemm_tuner.profile.case import Case
from gemm_tuner.profile.opencl.driver import Driver, open_driver
from gemm_tuner.profile.problems import Gemm, SparseGemm
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.opencl.builders import MAX_KERNELS_PER_PROGRAM
from gemm_tuner.sweep.preview import DryRun

_PROBE_SIZES = (64, 128, 256, 512, 1024, 2048)
_LAST_PROBE_S = 0.25  # the next would take eight times as long


def _timed_run(driver: Driver, case: Case) -> float:
    started = time.monotonic()
    driver.run(case, failures=None)
    return time.monotonic() - started


def _starting_seconds(driver: Driver, cases: Sequence[Case]) -> float:
    """Measures the peaks, as every run does, and builds a few of the kernels."""
    data_type, unbuilt = cases[0].settings.data_type, driver.unbuilt(cases)
    started = time.monotonic()
    driver.build(driver.peak_specs(data_type), lambda *_: None)
    driver.peak(data_type)
    peak_s, sample = time.monotonic() - started, unbuilt[:MAX_KERNELS_PER_PROGRAM]
    driver.build(sample, lambda *_: None)
    return peak_s + (time.monotonic() - started - peak_s) * len(unbuilt) / max(len(sample), 1)


def _running_seconds(driver: Driver, cases: Sequence[Case]) -> float:
    """Times one of the kernels on ever larger cubes, and scales each case by the nearest."""
    _, kernel, settings = cases[0]
    kind = SparseGemm if kernel.is_sparse else Gemm
    probes = [Case(kind(s, s, s), kernel, settings._replace(clblast=False)) for s in _PROBE_SIZES]
    driver.build(driver.specs(probes[:1]), lambda *_: None)
    _timed_run(driver, probes[0]._replace(problem=kind(63, 63, 63)))  # drivers compile late
    case_works = np.array([shape_work(case.problem.shape) for case in cases])
    problem_works = np.array([shape_work(each.shape) for each in {case.problem for case in cases}])
    works, loads_s, runs_s = [], [], []
    for probe in probes:
        first_s, again_s = _timed_run(driver, probe), _timed_run(driver, probe)
        works.append(shape_work(probe.problem.shape))
        loads_s.append(max(first_s - again_s, 0))
        runs_s.append(again_s)
        if first_s > _LAST_PROBE_S or works[-1] >= case_works.max():
            break
    return sum(
        float(each @ np.interp(np.log(each), np.log(works), np.divide(seconds, works)))
        for each, seconds in ((problem_works, loads_s), (case_works, runs_s))
    )


def dry_run(cases: Sequence[Case], choice: RunnerChoice) -> DryRun:
    """The time is a rough one, and leaves out CLBlast's."""
    with open_driver(choice, cases[0]) as driver:
        reasons = [driver.refusal(case) for case in cases]
        valid = [case for case, reason in zip(cases, reasons, strict=True) if not reason]
        device = driver.setup.device
        largest = max((sum(case_buffers(case, device).values()) for case in valid), default=0)
        refusals = dict(Counter(filter(None, reasons)).most_common())
        builds = len(driver.unbuilt(valid))
        seconds = _starting_seconds(driver, valid) + _running_seconds(driver, valid) if valid else 0
        return DryRun(driver.setup, 0, len(valid), refusals, largest, builds, seconds)
