"""How much time the exported `.mlgo` file loses on a table of timings, and how long `train` takes.

    python -m benchmarks.heuristic TABLE [--learn-from SOURCE] [--only MEASURE]...

TABLE is any SOURCE in which every config was timed on every shape. Each figure is scored by the raw
answers of a file that `export` wrote, against the fastest config that ACL obeys.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.experiment import Layer, Strategy
from gemm_tuner.results.evidence import Evidence, evidence_of
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import SHAPE_COLUMNS, Results
from gemm_tuner.results.time_lost import time_lost
from tests.acl.models import model_of
from tests.tuning_files import chosen_configs

TARGET = "g610"  # a GPU without MMUL, on which ACL obeys every leaf
NETWORKS = 10  # made of whole shapes, for a table that names fewer than two


class Scorer:
    def __init__(self, seen: Results, evidence: Evidence) -> None:
        self.evidence, self._seen = evidence, seen
        self.networks = np.array([layer.network for layer in evidence.layers])
        if len(set(self.networks)) < 2:
            shapes = pd.factorize(pd.Series([layer.shape for layer in evidence.layers]))[0]
            self.networks = np.char.add("part ", (shapes % NETWORKS).astype(str))
        times = pd.Series(np.where(evidence.eligible, evidence.time_us, np.nan))
        self._best_us = times.groupby(evidence.layer_of).min().to_numpy()

    def ratios(self, is_seen: np.ndarray, cover: Cover) -> np.ndarray:
        """Each layer's time over its best, trained on the seen layers. NaN if left to ACL."""
        evidence, frame = self.evidence, self._seen.frame
        shapes = [x.shape for x, seen in zip(evidence.layers, is_seen, strict=True) if seen]
        rows = pd.MultiIndex.from_frame(frame[SHAPE_COLUMNS]).isin(shapes)
        rows &= (frame["data_type"] == evidence.data_type).to_numpy()
        model = train(replace(self._seen, frame=frame[rows], layers=()), evaluate=False).model
        with tempfile.TemporaryDirectory() as folder:
            summary = export([model], folder, target=TARGET, cover=cover)
            path = Path(folder, "heuristics.mlgo")
            configs = chosen_configs(path, TARGET, evidence.layers, raw=True)
        # A measured layer whose winner is ACL's own choice runs it without a leaf.
        own = {x.layer.shape: x.winner for x in summary.layers if x.runs == x.winner}
        configs = [x or own.get(y.shape) for x, y in zip(configs, evidence.layers, strict=True)]
        ratios = evidence.times_at(evidence.find_each(configs)) / self._best_us
        # An answer that the table does not hold must not pass for no answer.
        return np.where(np.isnan(ratios) & [bool(config) for config in configs], np.inf, ratios)


def lost(ratios: np.ndarray) -> str:
    if not len(ratios):
        return "nothing to score"
    return f"{time_lost(ratios):.2%} lost, worst {ratios.max():.2f}×"


def measured(scorer: Scorer) -> None:
    ratios = scorer.ratios(np.ones(len(scorer.networks), dtype=bool), Cover.MEASURED)
    print(f"Measured shapes: {lost(ratios)}")


def unseen(scorer: Scorer) -> None:
    ratios = np.full(len(scorer.networks), np.nan)
    for network in np.unique(scorer.networks):
        held_out = scorer.networks == network
        ratios[held_out] = scorer.ratios(~held_out, Cover.ALL)[held_out]
        print(f"  {network:24}{held_out.sum():4} shapes  {lost(ratios[held_out])}")
    print(f"Leaving one network out, --cover all: {lost(ratios)}")


def one_network(scorer: Scorer) -> None:
    shares, losses, pooled = [], {}, []
    for network in np.unique(scorer.networks):
        is_seen = scorer.networks == network
        ratios = scorer.ratios(is_seen, Cover.NEAR)[~is_seen]
        claimed = ratios[~np.isnan(ratios)]
        print(f"  {network:24}claims {len(claimed):3} of {len(ratios)}  {lost(claimed)}")
        pooled += claimed.tolist()
        shares.append((len(claimed), len(ratios)))
        if len(claimed):
            losses[network] = time_lost(claimed)
    claims, others = np.sum(shares, axis=0)
    print(
        f"Trained on one network, --cover near: "
        f"{sum(x > 0.05 for x in losses.values())} of {len(shares)} lose more, the worst "
        f"{max(losses.values(), default=0):.1%}, claiming {claims / others:.1%} of the rest; "
        f"together {lost(np.array(pooled))}"
    )


def export_time(scorer: Scorer) -> None:
    """On made-up layers, each with sizes of its own, which take the most nodes."""
    random, configs = np.random.default_rng(0), scorer.evidence.configs
    obeyed = [config for config in configs if config.strategy is not Strategy.NATIVE]
    for count in 1250, 5000, 20_000:
        shapes = dict.fromkeys(map(tuple, random.integers(1, 4096, (count, 3)).tolist()))
        model = model_of([(Layer(x), obeyed[random.integers(len(obeyed))]) for x in shapes])
        with tempfile.TemporaryDirectory() as folder:
            for step in "export", "the same again":
                started = time.process_time()
                claimed = export(model, folder).exported[0].claimed_layers
                seconds = time.process_time() - started
                print(f"{count:,} layers, {step}: {seconds:.1f} s of CPU time, {claimed:,} claimed")


def train_time(source: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "gemm_tuner", "train", source, "-o", f"{folder}/m.json"]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
    print(f"train, evaluation included: {time.perf_counter() - started:.1f} s")


MEASURES: dict[str, Callable[[Scorer], None]] = {
    "measured": measured,
    "unseen": unseen,
    "one-network": one_network,
    "export": export_time,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument(
        "--learn-from",
        type=Path,
        metavar="SOURCE",
        help="train on these rows of the table alone, such as the folder of `tune --replay`",
    )
    parser.add_argument("--only", choices=[*MEASURES, "time"], action="append")
    arguments = parser.parse_args()
    wanted = arguments.only or [*MEASURES, "time"]
    logging.disable(logging.WARNING)
    table = load_one(arguments.table)
    seen = load_one(arguments.learn_from) if arguments.learn_from else table
    for evidence in evidence_of(table):
        print(
            f"{evidence.data_type}: {len(evidence.layers)} layers, {len(evidence.configs)} configs"
        )
        for name in filter(wanted.__contains__, MEASURES):
            MEASURES[name](Scorer(seen, evidence))
    if "time" in wanted:
        train_time(arguments.learn_from or arguments.table)


if __name__ == "__main__":
    main()
