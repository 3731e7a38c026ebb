"""Two .mlgo files side by side, each judged by one source's times for the configs it chooses."""

from pathlib import Path

import numpy as np
import pandas as pd

from gemm_tuner.acl.operators import Decider
from gemm_tuner.acl.targets import Gpu, GpuChoice
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.report.comparison import CHANGE_COLUMNS, Change, Comparison, with_changes
from gemm_tuner.results.evidence import Evidence, evidence_of
from gemm_tuner.results.table import LAYER_COLUMNS, Results
from gemm_tuner.results.time_lost import time_lost


def compare_files(
    a: Path, b: Path, results: Results, tolerance: float, choice: GpuChoice
) -> Comparison:
    device, evidences = results.setup.device, evidence_of(results)
    sides = [
        pd.concat([_choices(each, file, file.gpu_for(device, choice)) for each in evidences])
        for file in map(TuningFile, (a, b))
    ]
    shapes = with_changes(
        sides[0].merge(sides[1], on=LAYER_COLUMNS, suffixes=("_a", "_b")), tolerance
    )
    # Without A's time too, a file that newly breaks a layer has made it worse.
    shapes.loc[shapes["failed_b"] & ~shapes["failed_a"], "change"] = str(Change.FAILED)
    if (shapes["change"] == Change.UNKNOWN).all():
        allowed = "a shape for which the source has timed both files' choices"
        raise InputError(expected(f"{a} and {b}", allowed, "none (is --target right?)"))
    shapes.loc[shapes["config_a"] == shapes["config_b"], "change"] = str(Change.SAME)
    both = shapes.dropna(subset="speedup")
    lost = {side.upper(): time_lost(both[f"slowdown_{side}"]) for side in "ab"}
    columns = [*LAYER_COLUMNS, "config_a", "config_b", *CHANGE_COLUMNS, "rank_a", "rank_b"]
    return Comparison(shapes[columns], tolerance, lost if len(both) else {})


def _choices(evidence: Evidence, file: TuningFile, gpu: Gpu) -> pd.DataFrame:
    """One row for each layer. What a file leaves to ACL has a time if ACL's default was timed."""
    layers = evidence.layers
    configs = file.leaves(layers, gpu)
    throws = pd.Series([each.decided_by is Decider.ERROR for each in file.decisions(layers, gpu)])
    runs = (config or layer.default_config for config, layer in zip(configs, layers, strict=True))
    rows = np.where(throws, -1, evidence.find_each(runs))
    frame = evidence.frame.assign(time_us=np.where(evidence.eligible, evidence.time_us, np.nan))
    rivals = frame["time_us"].groupby(evidence.layer_of)
    chosen = frame.assign(
        noise=evidence.noise,
        failed=evidence.broke,
        rank=rivals.rank(method="min").astype("Int64"),
        slowdown=evidence.slowdowns,
    )[["time_us", "noise", "failed", "rank", "slowdown"]].reindex(rows)
    chosen = chosen.reset_index(drop=True)
    names = pd.Series([str(config or "left to ACL") for config in configs])
    return (
        frame[LAYER_COLUMNS]
        .drop_duplicates(ignore_index=True)
        .join(chosen)
        .assign(
            config=names.mask(throws, "makes ACL fail"), failed=chosen["failed"].eq(True) | throws
        )
    )
