"""How much time the file that `tune --replay` exports loses, and how long the search computes.

    python -m benchmarks.search TABLE [--budget B]... [--seeds N] [--each-network | -g SHAPES]

TABLE is any SOURCE in which every config was timed on every shape. Each figure is scored by the raw
answers of the exported `.mlgo` file, against the fastest config that ACL obeys. A layer that the
file leaves to ACL gets ACL's choice or, if the table lacks that, the table's best single config.
"""

import argparse
import logging
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.heuristic import TARGET
from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.results.evidence import evidence_of
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.time_lost import time_lost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.tune.run import tune
from tests.tuning_files import chosen_configs

BUDGETS = "5%", "10%", "default"


class Table(NamedTuple):
    path: Path
    evidence: object
    layers: pd.DataFrame  # each one's best time, and its time when left to ACL

    @classmethod
    def of(cls, path, evidence):
        rows = pd.DataFrame({"layer": evidence.layer_of, "config": evidence.config_of})
        rows["time_us"] = np.where(evidence.eligible, evidence.time_us, np.nan)
        times = rows.pivot(index="layer", columns="config", values="time_us")
        best_us = times.min(axis=1)
        slowdowns = times.div(best_us, axis=0).apply(np.log)
        single = slowdowns.fillna(slowdowns.max(axis=None)).mean().idxmin()
        own_us = pd.Series(evidence.times_at(evidence.default_rows))
        acl_us = own_us.fillna(times[single]).fillna(times.median(axis=1))
        return cls(path, evidence, pd.DataFrame({"best_us": best_us, "acl_us": acl_us}))

    def replay(self, layers, **options):
        """A row for each of the layers, with the time of the file's answer."""
        evidence, choice = self.evidence, RunnerChoice(replay=self.path, target=TARGET)
        with tempfile.TemporaryDirectory() as folder:
            tuning = tune(layers, folder, choice=choice, **options)
            leaves = chosen_configs(tuning.exports[0].mlgo_path, TARGET, evidence.layers, raw=True)
        # An answer that the table lacks must not pass unnoticed.
        times_us = np.nan_to_num(evidence.times_at(evidence.find_each(leaves)), nan=np.inf)
        rows = self.layers.assign(is_left=[leaf is None for leaf in leaves])
        rows["time_us"] = rows["acl_us"].where(rows["is_left"], times_us)
        places = {layer_key(layer): place for place, layer in enumerate(evidence.layers)}
        effort = tuning.devices[0].effort
        return rows.iloc[[places[layer_key(layer)] for layer in layers]].assign(
            network=[layer.network for layer in layers],
            count=[layer.count for layer in layers],
            share=effort.measured / effort.candidates,
            seconds=effort.seconds,
        )


def summary(rows):
    rows = rows.reset_index(drop=True)
    slowdowns, seeds = rows["time_us"] / rows["best_us"], rows["seed"].nunique()
    by_seed = slowdowns.groupby(rows["seed"]).agg(time_lost)
    counted = rows[["time_us", "best_us"]].mul(rows["count"], axis=0)
    totals = counted.groupby([rows["seed"], rows["network"]]).sum()
    by_network = totals["time_us"] / totals["best_us"] - 1
    return (
        f"shapes lose {by_seed.mean():.2%} (seeds {by_seed.min():.2%} to {by_seed.max():.2%}, "
        f"worst shape {slowdowns.max():.2f}×); "
        f"networks lose {by_network.mean():.2%} (worst {by_network.max():.2%})\n    "
        f"{rows['is_left'].sum() / seeds:.1f} layers left to ACL, "
        f"{(rows['time_us'] > 1.01 * rows['acl_us']).sum() / seeds:.1f} slower than if they were; "
        f"{rows['share'].mean():.1%} measured in {rows['seconds'].mean():.1f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("--budget", action="append", help="a share, or default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--each-network", action="store_true", help="tune each network alone")
    parser.add_argument("-g", dest="shapes", help="tune only these of the table's shapes")
    parser.add_argument("--prior", action="append", default=[], help="as for `tune`")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    priors = [load_one(each) for each in arguments.prior]
    for evidence in evidence_of(load_one(arguments.table)):
        table = Table.of(arguments.table, evidence)
        layers = read_layers(arguments.shapes) if arguments.shapes else evidence.layers
        jobs = {}
        for layer in layers:
            jobs.setdefault(layer.network if arguments.each_network else "", []).append(layer)
        print(f"{evidence.data_type}: {len(layers)} layers, {len(evidence.configs)} configs")
        for budget in arguments.budget or BUDGETS:
            limit = None if budget == "default" else budget
            runs = (
                table.replay(job, budget=limit, seed=seed, prior=priors).assign(seed=seed)
                for seed in range(arguments.seeds)
                for job in jobs.values()
            )
            print(f"  {budget}: {summary(pd.concat(runs))}", flush=True)


if __name__ == "__main__":
    main()
