"""What a model keeps of the measurements themselves."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from gemm_tuner.heuristic.model import Contender, NearTies, Winner
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.problem.rules import clamp, invalid_reason
from gemm_tuner.results.evidence import Evidence
from gemm_tuner.results.proofs import Proofs
from gemm_tuner.results.standings import Duel, Standing, duels
from gemm_tuner.results.table import local_sizes_of
from gemm_tuner.results.winners import Winners

ARM_TOLERANCE_US = 10.0  # the default of Arm's GemmTuner.py


def winner_records(winners: Winners, proofs: Proofs) -> Iterator[Winner]:
    evidence = winners.evidence
    own = [*map(_kept, duels(winners, evidence.default_rows, proofs))]
    chosen = evidence.frame.iloc[[duel.row for duel in own]]
    for duel, is_settled, sizes in zip(
        own, chosen["settled"].tolist(), local_sizes_of(chosen), strict=True
    ):
        layer, config = evidence.layers[duel.layer], evidence.config_at(duel.row)
        if raced := evidence.raced.get(duel.layer):
            # Export would take the driver's size for the untuned one, so that row is left as it is.
            sizes = {role: size for role, size in raced.local_sizes.items() if size != DRIVER_LWS}
            yield Winner(layer.shape, config, raced.time_us, layer.variant, sizes)
            continue
        # Another GPU's choice may be among the ties, since `export` can be given any target.
        rows = evidence.rows(duel.layer)
        rows = rows[~np.isnan(evidence.time_us[rows]) & ~evidence.beats(duel.row, rows)]
        ties = {clamp(evidence.config_at(x), layer.shape) for x in rows.tolist() if x != duel.row}
        yield Winner(
            *(layer.shape, config, round(duel.time_us, 4), layer.variant, sizes),
            settled=is_settled,
            beats=layer.default_config if duel.standing is Standing.FASTER else None,
            ties=tuple(sorted(ties - {layer.default_config if duel.standing.is_claimed else None})),
        )


def _kept(duel: Duel) -> Duel:
    """ACL's choice wins unless it is beaten, and then its local sizes are the ones to export."""
    is_kept = duel.standing is Standing.NO_FASTER and duel.rival >= 0
    return duel._replace(row=duel.rival, time_us=duel.baseline_us) if is_kept else duel


def near_ties(evidence: Evidence) -> Iterator[NearTies]:
    """Arm's tables know no variants, so a shape's most frequent layer speaks for it."""
    strategies = np.array([config.strategy.value for config in evidence.configs])
    is_valid = np.array([not invalid_reason(c, evidence.data_type) for c in evidence.configs])
    is_timed = ~np.isnan(evidence.time_us) & is_valid[evidence.config_of]
    reshape_us = np.nan_to_num(evidence.frame["reshape_lhs_us"].to_numpy(dtype=float))
    timed = (x for x in range(len(evidence.layers)) if is_timed[evidence.rows(x)].any())
    for shape, layers in groupby(timed, key=lambda layer: evidence.layers[layer].shape):
        rows = evidence.rows(max(layers, key=lambda layer: evidence.layers[layer].count))
        rows = rows[is_timed[rows]]
        rows = rows[np.argsort(evidence.time_us[rows], kind="stable")]
        times = evidence.time_us[rows]
        _, fastest, strategy_of = np.unique(
            strategies[evidence.config_of[rows]], return_index=True, return_inverse=True
        )
        rows = rows[times < times[fastest][strategy_of] + ARM_TOLERANCE_US]
        configs = map(evidence.configs.__getitem__, evidence.config_of[rows].tolist())
        kernel_us = np.maximum(evidence.time_us[rows] - reshape_us[rows], 0)
        parts = np.round([reshape_us[rows], kernel_us], 4).tolist()
        yield NearTies(shape, tuple(map(Contender, configs, *parts)))
