"""How much time the file that `tune --replay` exports loses, and how long the search computes.

    python -m benchmarks.search TABLE [--budget B]... [--seeds N] [--each-network]

TABLE is any SOURCE in which every config was timed on every shape. Each figure is scored by the raw
answers of the exported `.mlgo` file, against the fastest config that ACL obeys.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from benchmarks.heuristic import TARGET
from gemm_tuner.results.evidence import evidence_of
from gemm_tuner.results.gains import gains
from gemm_tuner.results.sources import load_one
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.tune.run import tune
from tests.tuning_files import chosen_configs

BUDGETS = {"5%": "target 1%", "10%": "target 0.5%", "default": "meant to leave about 1%"}


def replay(table, evidence, chosen, budget, seed):
    """The chosen layers' log times over their best, the share measured, seconds and gain."""
    layers = [replace(x, count=1) for x, kept in zip(evidence.layers, chosen, strict=True) if kept]
    choice = RunnerChoice(replay=table, target=TARGET)
    with tempfile.TemporaryDirectory() as folder:
        limit = None if budget == "default" else budget
        tuning = tune(layers, folder, budget=limit, seed=seed, choice=choice)
        configs = chosen_configs(tuning.exports[0].mlgo_path, TARGET, evidence.layers, raw=True)
    times = pd.Series(np.where(evidence.eligible, evidence.time_us, np.nan))
    best_us = times.groupby(evidence.layer_of).min().to_numpy()
    # A layer without an answer that the table holds must not pass unnoticed.
    ratios = np.nan_to_num(evidence.times_at(evidence.find_each(configs)) / best_us, nan=np.inf)
    effort, gain = tuning.devices[0].effort, tuning.devices[0].gains.speedup
    return np.log(ratios[chosen]), effort.measured / effort.candidates, effort.seconds, gain


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("--budget", action="append", help="a share, or default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--each-network", action="store_true", help="tune each network alone")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    table = load_one(arguments.table)
    for evidence in evidence_of(table):
        networks = np.array([layer.network for layer in evidence.layers])
        jobs = [networks == name for name in np.unique(networks)]
        jobs = jobs if arguments.each_network else [np.ones(len(networks), dtype=bool)]
        print(f"{evidence.data_type}: {len(networks)} layers, {len(evidence.configs)} configs")
        for budget in arguments.budget or BUDGETS:
            seeds = [
                [replay(arguments.table, evidence, job, budget, seed) for job in jobs]
                for seed in range(arguments.seeds)
            ]
            losses = np.array([np.concatenate([logs for logs, *_ in runs]) for runs in seeds])
            lost = np.expm1(losses.mean(axis=1))
            share, seconds = np.mean([run[1:3] for runs in seeds for run in runs], axis=0)
            print(
                f"  {budget} ({BUDGETS.get(budget, 'no target')}): {lost.mean():.2%} lost "
                f"(seeds {lost.min():.2%} to {lost.max():.2%}), worst {np.exp(losses.max()):.2f}×; "
                f"{share:.1%} measured; searching took {seconds:.1f} s",
                flush=True,
            )
            if budget == "default" and not arguments.each_network:
                stated = ", ".join(f"{runs[0][3]:.2f}" for runs in seeds)
                print(f"    stated gains: {stated}; by the whole table: {gains(table).speedup:.2f}")


if __name__ == "__main__":
    main()
