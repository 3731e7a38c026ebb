"""From measurements to a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from gemm_tuner.heuristic.completion import complete
from gemm_tuner.heuristic.evaluation import Evaluation, cross_validate
from gemm_tuner.heuristic.generalise import general_tree
from gemm_tuner.heuristic.losses import Losses
from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.records import near_ties, winner_records
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Purpose, TunerMode
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.noise import SINGLE_LAUNCH_NOISE
from gemm_tuner.results.ranking import Ranking, rank
from gemm_tuner.results.sources import Sources, load_one
from gemm_tuner.results.table import Results
from gemm_tuner.results.winners import Winners


@dataclass(frozen=True, repr=False)
class Training:
    model: Model
    evaluations: dict[DataType, Evaluation]  # for the types with at least two shapes
    notes: tuple[str, ...]  # for the user: the sources' own, and what was left out

    def __repr__(self) -> str:
        return f"<Training of {self.model!r}>"


def train(
    sources: Sources,
    *,
    evaluate: bool = True,
    quick: bool = False,
    mode: TunerMode | str | None = None,
    keep_caveats: bool = False,
) -> Training:
    """Fits a tree for each data type.

    `quick` is accepted, and changes nothing.
    `mode="off"` ranks by the times at ACL's untuned local sizes.
    `keep_caveats` also uses the times that ACL's operators are known not to match.
    """
    results = load_one(sources)
    if keep_caveats:
        results = replace(results, frame=results.frame.assign(caveat=""))
    if mode and TunerMode(mode) is TunerMode.OFF:
        results = _untuned(results)
    return fit(rank(results), evaluate=evaluate)


def fit(ranking: Ranking, *, evaluate: bool = False) -> Training:
    results = ranking.results
    heuristics, evaluations, notes = {}, {}, list(results.notes)
    # The arrays are small: more threads gain nothing, and would change the order of sums.
    with threadpool_limits(1):
        for winners in ranking.by_type:
            evidence, data_type = winners.evidence, winners.evidence.data_type
            notes += [f"{data_type}: {note}" for note in _notes(winners)]
            if np.isnan(evidence.time_us).all():
                continue
            losses = Losses.of(evidence)
            heuristics[data_type] = Heuristic(
                general_tree(complete(losses)),
                tuple(winner_records(winners, results.proofs)),
                tuple(winners.leaves.items()),
                tuple(near_ties(evidence)),
            )
            if evaluate and (evaluation := cross_validate(losses)):
                evaluations[data_type] = evaluation
    if not heuristics:
        problem = expected("the sources", "an experiment with a usable time", "none")
        raise InputError("\n".join([problem, *notes]))
    model = Model(results.setup, results.timing, heuristics, results.layers)
    return Training(model, evaluations, tuple(notes))


def _untuned(results: Results) -> Results:
    if results.timing.mode is TunerMode.OFF and not results.timing.local_sizes:
        return results
    frame = results.frame
    lacking = frame["time_us"].notna() & frame["untuned_us"].isna()
    if lacking.any() and frame["untuned_us"].isna().all():
        raise InputError(expected("-m off", "times at ACL's untuned local sizes", "none"))
    frame = frame.assign(
        time_us=frame["untuned_us"],
        noise=SINGLE_LAUNCH_NOISE,
        purpose=Purpose.FULL.value,  # a final repeats only the tuned launch
        **{f"{role}_lws": "" for role in Role},
    )
    note = f"{lacking.sum()} experiments have no untuned time, and are left out"
    timing = structs.replace(results.timing, mode=TunerMode.OFF, local_sizes=())
    notes = (*results.notes, note) if lacking.any() else results.notes
    return replace(results, frame=frame, timing=timing, notes=notes)


def _notes(winners: Winners) -> Iterator[str]:
    evidence = winners.evidence
    frame, layers = evidence.frame, evidence.layers
    if evidence.failed.all():
        yield f"every experiment failed; the first says: {frame['reason'].iloc[0]}"
        return
    caveats = frame["caveat"][(frame["caveat"] != "") & ~evidence.failed]
    for caveat, count in caveats.value_counts().items():
        yield f"{count} experiments are left out (--keep-caveats uses them): {caveat}"
    if unsettled := [layer for number, layer in enumerate(layers) if number not in winners.rows]:
        yield (
            f"{len(unsettled)} of {len(layers)} layers, such as {unsettled[0].shape}, have no "
            "measured config that a tuning file can make ACL run for them"
        )
    configs = [(evidence.config_at(row), layers[x].shape) for x, row in winners.rows.items()]
    if clamped := [shape for config, shape in configs if clamp(config, shape) != config]:
        yield (
            f"on {len(clamped)} of {len(layers)} layers, such as {clamped[0]}, ACL lowers the "
            "winner's h0 or v0, so its time there may differ; `tune` measures what ACL runs"
        )
