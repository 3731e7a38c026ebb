"""`--dry-run`: what a profile would do."""

import time
from collections.abc import Sequence
from dataclasses import replace
from math import ceil, prod

from gemm_tuner.measure.dry_run import DryRun, foresee
from gemm_tuner.measure.engine import Engine
from gemm_tuner.measure.feeder import Shared
from gemm_tuner.profile.case import Case, CaseRequest
from gemm_tuner.profile.opencl.runner import open_case_runner, patience_for
from gemm_tuner.profile.problems import Gemm, SparseGemm
from gemm_tuner.runners.base import FixedPool
from gemm_tuner.runners.choice import RunnerChoice

_PROBE_LAUNCH_S = 0.002  # at the device's peak
_MAX_PROBE_SIDE = 2048  # the host must multiply it too


def dry_run(cases: Sequence[Case], choice: RunnerChoice) -> DryRun:
    """The time is a rough one, and leaves out CLBlast's."""
    requests = [case.request for case in cases]
    with open_case_runner(choice, cases[0].settings._replace(clblast=False)) as runner:
        started = time.monotonic()
        peak = runner.peak(requests)
        peak_s = time.monotonic() - started if peak else 0
        products = peak.gflops * 1e9 / 2 * _PROBE_LAUNCH_S if peak else 0
        side = min(ceil(products ** (1 / 3)), _MAX_PROBE_SIDE)

        def at_most_a_cube(request: CaseRequest) -> CaseRequest:
            case, kind = request.case, SparseGemm if request.case.kernel.is_sparse else Gemm
            is_small = prod(case.problem.shape) <= side**3
            return request if is_small else case._replace(problem=kind(side, side, side)).request

        engine = Engine(FixedPool(runner), Shared(patience_for(peak)))
        run = foresee(engine, requests, runner.case_refusal, runner.memory_bytes, at_most_a_cube)
    return replace(run, seconds=peak_s + run.seconds)
