"""From measurements to a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemm_tuner.heuristic.evidence import Evidence, evidence_of
from gemm_tuner.heuristic.generalise import general_tree
from gemm_tuner.heuristic.losses import Losses
from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.records import near_ties, winner_records
from gemm_tuner.heuristic.winners import decide
from gemm_tuner.problem.errors import InputError
from gemm_tuner.results.table import Results

Sources = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Training:
    model: Model
    notes: tuple[str, ...]  # for the user


def train(sources: Results | Sources, *, evaluate: bool = True, quick: bool = False) -> Training:
    """`quick` takes a fraction of a second, and generalises less well to unmeasured shapes."""
    if not isinstance(sources, Results):
        from gemm_tuner.results.sources import load_one

        sources = load_one(sources)
    results = sources
    evidences = [each for each in evidence_of(results) if not np.isnan(each.time_us).all()]
    if not evidences:
        raise InputError("expected at least one experiment that ran; got none")
    heuristics = {each.data_type: _fit(each, quick) for each in evidences}
    return Training(Model(results.setup, results.timing, heuristics, results.layers), results.notes)


def _fit(evidence: Evidence, quick: bool) -> Heuristic:
    verdict = decide(evidence)
    losses = Losses.of(evidence)
    tree, image_tree = general_tree(losses, images=False, quick=quick), None
    return Heuristic(
        tree,
        tuple(winner_records(evidence, verdict.rows)),
        tuple(verdict.leaves.items()),
        tuple(near_ties(evidence)),
        image_tree,
    )
