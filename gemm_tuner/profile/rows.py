"""Cases and their observations as a table of figures."""

from collections.abc import Sequence
from functools import lru_cache
from math import nan

import pandas as pd

from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.layout import output_bytes
from gemm_tuner.problem.measurement import Status
from gemm_tuner.problem.roofline import Work
from gemm_tuner.profile.case import Case, CaseObservation, Peak, lws_text, scales
from gemm_tuner.profile.problems import Conv, Problem, SparseGemm
from gemm_tuner.results.table import CONFIG_COLUMNS

Row = dict[str, object]
_FIGURES = (
    *("time_us", "spread", "gflops", "gb_s", "peak_share", "bandwidth_share", "lws"),
    *("lowering_us", "error_share", "clblast", "clblast_us"),
)


@lru_cache(maxsize=1)
def _problem_columns(problem: Problem) -> Row:
    gemm = dict(zip("mnk", problem.shape, strict=False)) if isinstance(problem, Conv) else {}
    return {"operation": problem.operation, **problem.columns(), **gemm}


def case_frame(cases: Sequence[Case]) -> pd.DataFrame:
    """What tells the cases apart. A convolution also has the sizes of its GEMM."""
    names = {kernel: str(kernel) for kernel in {case.kernel for case in cases}}
    rows = [
        {**_problem_columns(problem), "data_type": str(settings.data_type), "kernel": names[kernel]}
        for problem, kernel, settings in cases
    ]
    frame = pd.DataFrame(rows, dtype=object).convert_dtypes()
    last = ["data_type", "kernel"]  # even where operations are mixed
    return frame[[*frame.columns.drop(last), *last]].reset_index(names="id")


def list_cases(cases: Sequence[Case]) -> pd.DataFrame:
    """With each kernel's config, in the columns of a config file. Needs no device."""
    configs = pd.DataFrame([case.kernel.config for case in cases], columns=CONFIG_COLUMNS)
    is_sparse = [case.kernel.is_sparse for case in cases]
    configs["strategy"] = configs["strategy"].map(str).mask(pd.Series(is_sparse), "sparse")
    return case_frame(cases).join(configs)


def _work(case: Case) -> Work:
    """What the timed kernels must do. A sparse one skips half, and reads a mask."""
    problem, size = case.problem, case.settings.data_type.size_bytes
    lhs_size = size / 2 + 1 / 8 if case.kernel.is_sparse else size
    dst_size = output_bytes(case.experiment) * (2 if scales(problem) else 1)
    batches = [each.batches for each in (problem.lhs, problem.rhs, problem.dst)]
    work = Work.of(problem.shape, (lhs_size, size, dst_size), batches)
    return work._replace(operations=work.operations / 2) if case.kernel.is_sparse else work


def _figures(case: Case, observation: CaseObservation, peak: Peak | None) -> Row:
    agrees = observation.agrees_with_clblast
    row: Row = {"verdict": str(observation.status), **dict.fromkeys(_FIGURES, nan)}
    if agrees is not None and observation.clblast_us is not None:
        row |= {"clblast": "agrees" if agrees else "differs", "clblast_us": observation.clblast_us}
    if observation.status is Status.OK and peak:
        launches, time_us = observation.launches, observation.time_us
        work, lowering = _work(case), observation.lowering + observation.compression
        gflops, gb_s = work.gflops(time_us), work.gb_s(time_us)
        ranges_us = [max(each.samples_us) - min(each.samples_us) for each in launches]
        row |= {
            "time_us": round(time_us, 3),
            "spread": sum(ranges_us) / time_us if len(launches[0].samples_us) > 1 else nan,
            "gflops": gflops,
            "gb_s": gb_s,
            "peak_share": gflops / peak.gflops,
            "bandwidth_share": gb_s / peak.gb_s,
            "lws": next(lws_text(each.lws) for each in launches if each.role is Role.GEMM),
            "lowering_us": round(sum(each.median_us for each in lowering), 3) or nan,
            "error_share": nan if observation.error_share is None else observation.error_share,
        }
    return row


def result_frame(
    cases: Sequence[Case], observations: Sequence[CaseObservation], peak: Peak | None
) -> pd.DataFrame:
    figures = pd.DataFrame(
        [_figures(*pair, peak) for pair in zip(cases, observations, strict=True)]
    )
    if any(isinstance(case.problem, SparseGemm) for case in cases):
        is_sparse = pd.Series([case.kernel.is_sparse for case in cases])
        problems = pd.Series([case.problem for case in cases]).factorize()[0]
        best_dense = figures["time_us"].mask(is_sparse).groupby(problems).transform("min")
        figures["dense_us"] = best_dense.where(is_sparse)
        figures["speedup"] = figures["dense_us"] / figures["time_us"]
    figures["reason"] = [each.reason or None for each in observations]
    return case_frame(cases).join(figures)
