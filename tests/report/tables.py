"""Small timing tables, written as users' CSVs."""

import dataclasses

import numpy as np
import pandas as pd
from msgspec.structs import replace

from gemm_tuner.problem.experiment import Config, Strategy
from gemm_tuner.results.sources import load_one

NATIVE = Config.from_fields(Strategy.NATIVE, 4, 4, 4)
SMALL = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 1, 4, 4, 1, 1, 1, 0)
MEDIUM = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 2, 4, 4, 1, 1, 1, 0)
LARGE = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 4, 4, 4, 1, 1, 1, 0)
PACKED = Config.from_fields(Strategy.RESHAPED, 4, 4, 4, 1, 1, 1, 1, 1, 0)

# By M. LARGE takes 170 µs, against the winners' 150.
TIMES = {
    8: {NATIVE: 5, SMALL: 10, MEDIUM: 15, LARGE: 20, PACKED: 40},
    64: {NATIVE: 90, SMALL: 80, MEDIUM: 50, LARGE: 40, PACKED: 60},
    512: {NATIVE: 500, SMALL: 400, MEDIUM: 200, LARGE: 110, PACKED: 100},
}


def changed(times, m, config, value):
    return {**times, m: {**times[m], config: value}}


def scaled(times, factor):
    return {m: {config: t * factor for config, t in row.items()} for m, row in times.items()}


def noisy(times, spread, seed):
    rng = np.random.default_rng(seed)
    return {
        m: {config: t * rng.lognormal(0, spread) for config, t in row.items()}
        for m, row in times.items()
    }


def write_table(path, times, **columns):
    """A time may also be a status, or a status and its reason."""
    rows = []
    for m, row in times.items():
        for config, outcome in row.items():
            if isinstance(outcome, str):
                status, _, reason = outcome.partition(": ")
                cells = {"status": status, "reason": reason or "no reason", "gemm_us": None}
            else:
                cells = {"status": "ok", "reason": "", "reshape_lhs_us": 0, "gemm_us": outcome}
            rows.append({"m": m, "n": 64, "k": 32, "b": 1, **config._asdict(), **cells, **columns})
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def with_default(table, default=LARGE):
    """The table's results, as if a tuner CSV had named ACL's choice for each layer."""
    results = load_one(table)
    layers = tuple(replace(layer, default_config=default) for layer in results.layers)
    return dataclasses.replace(results, layers=layers)


def write_mlgo(path, below, above, target="unassigned"):
    """One rhs-only config up to M = 32, and another above. None leaves those shapes to ACL."""
    leaves = [",".join(map(str, c.fields)) if c else "1,1,1,1,0,1,0" for c in (below, above)]
    kind = "gemm-config-reshaped-only-rhs"
    path.write_text(
        "<header>\ngemm-version, [1,2,1]\nip-type, gpu\n</header>\n<heuristics-table>\n"
        f"0, {target}, 4, f32, best-performance, static, {kind}, [m,n,k,b]\n"
        "</heuristics-table>\n<heuristic, 0>\nb, 0, var, m, <=, num, 32., 1, 2\n"
        f"l, 1, {kind}, [{leaves[0]}]\nl, 2, {kind}, [{leaves[1]}]\n</heuristic>\n"
    )
    return path
