"""`--list` and `--dry-run`: what a sweep would do."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gemm_tuner.measure.dry_run import DryRun, foresee
from gemm_tuner.measure.engine import Engine
from gemm_tuner.measure.feeder import Shared
from gemm_tuner.measure.folders import own_journal, session_folders
from gemm_tuner.measure.session import (
    DEFAULT_CHOICE,
    DEFAULT_TIMING,
    opened_pools,
    setup_of,
    without_failed,
)
from gemm_tuner.problem.measurement import Request, Timing
from gemm_tuner.problem.memory import memory_bytes
from gemm_tuner.results.table import CONFIG_COLUMNS, SHAPE_COLUMNS
from gemm_tuner.runners.base import Pool
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.sweep.plan import Plan
from gemm_tuner.sweep.run import finished, for_plan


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


def _foresee(pool: Pool, requests: Sequence[Request]) -> DryRun:
    engine = Engine(pool, Shared())
    return foresee(
        engine,
        requests,
        lambda request: engine.runner.refusal(request.experiment),
        lambda request: memory_bytes(request.experiment, engine.setup.device),
    )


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
            runs.append(replace(_foresee(pool, requests), done=len(experiments) - len(requests)))
    return runs
