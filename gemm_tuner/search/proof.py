"""Times each winner and ACL's choice again, so that the gain rests on times that chose nothing."""

from collections.abc import Iterator
from math import isnan

from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.measurement import Build, Purpose, Request, Timing
from gemm_tuner.results.proofs import Proofs, split_proofs
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.standings import Standing, duels
from gemm_tuner.results.table import local_sizes_of
from gemm_tuner.search.finals import launches_for


def prove(
    session: Session, ranking: Ranking, layers: set[object], readings: int, deadline: float | None
) -> Proofs:
    """All the journal's proofs, after proving those of these layers that have none.

    `readings` is how many it takes to be sure of an undisturbed one.
    """
    requests = [
        each for pair in _pairs(ranking, layers) for each in (*pair, *pair[::-1]) * (1 + readings)
    ]
    if requests:
        for runner in session.pool.runners():
            runner.renew()
        session.measure(requests, deadline=deadline)
    return split_proofs(session.past)[1]


def _pairs(ranking: Ranking, layers: set[object]) -> Iterator[list[Request]]:
    mode = ranking.results.timing.mode
    for winners in ranking.by_type:
        evidence = winners.evidence
        for duel in duels(winners, evidence.default_rows, ranking.results.proofs):
            layer, rows = evidence.layers[duel.layer], [duel.row, duel.rival]
            if (
                duel.standing is Standing.FASTER
                and isnan(duel.error)
                and layer_key(layer) in layers
            ):
                timing = Timing(mode, launches_for(duel.time_us))
                sizes = local_sizes_of(evidence.frame.iloc[rows])
                yield [
                    Request(
                        layer.run_with(evidence.config_at(row)),
                        Purpose.PROOF,
                        timing,
                        Build(evidence.builds[row]),
                        tuple(own.items()),
                    )
                    for row, own in zip(rows, sizes, strict=True)
                ]
