"""Turns what was asked for into cases, and refuses what makes no sense."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Strategy
from gemm_tuner.profile.case import Case, Settings, scales
from gemm_tuner.profile.catalogue import choose_kernels
from gemm_tuner.profile.problems import Problem, SparseGemm

MAX_CASES = 1_000_000


def plan_cases(
    problems: Problem | Iterable[Problem],
    settings: Settings,
    kernels: str | Sequence[str] = (),
    configs: str | Path | None = None,
    strategy: Strategy | None = None,
) -> list[Case]:
    """Each problem with each kernel. A case's id is its place in the list."""
    distinct = list(dict.fromkeys([problems] if isinstance(problems, Problem) else problems))
    if not distinct:
        raise InputError(expected("problems", "at least one", "none"))
    if settings.seed < 0:
        raise InputError(expected("--seed", "0 or more", settings.seed))
    data_type, has_sparse = settings.data_type, any(isinstance(p, SparseGemm) for p in distinct)
    if not data_type.is_float and has_sparse:
        raise InputError(expected("-d for sparse-gemm", "f32 or f16", data_type))
    if not data_type.is_float and any(map(scales, distinct)):
        why = "qasymm8 adds a bias row and requantises instead, as in ACL"
        raise InputError(f"{expected('-d with --alpha or --beta', 'f32 or f16', data_type)}. {why}")
    chosen = choose_kernels(kernels, data_type, configs, strategy, has_sparse)
    if (count := len(distinct) * len(chosen)) > MAX_CASES:
        raise InputError(expected("sizes times kernels", f"at most {MAX_CASES:,}", f"{count:,}"))
    return [
        Case(problem, kernel, settings)
        for problem in distinct
        for kernel in chosen
        if isinstance(problem, SparseGemm) or not kernel.is_sparse
    ]
