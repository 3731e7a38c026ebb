"""Each layer's saving, and whether the tuning file claims it or why it is left to ACL."""

from collections.abc import Iterator

import pandas as pd
from msgspec.structs import replace

from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export.outcomes import layers_under
from gemm_tuner.export.summary import ExportedLayer, Reason
from gemm_tuner.export.wishes import WishList
from gemm_tuner.heuristic.model import Model
from gemm_tuner.inputs.networks import total_counts
from gemm_tuner.problem.experiment import Config, Layer, layer_key
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.gains import Gains, untimed_defaults
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.table import LAYER_COLUMNS

NOT_MEASURED = "not measured"
NO_WINNER = "no config that ACL takes from a file could run"
_BY_EVIDENCE = Reason.CLAIMED, Reason.NO_FASTER, Reason.UNSETTLED


class Fates:
    def __init__(self, ranking: Ranking, model: Model, gpu: Gpu, mlgo: Mlgo | None) -> None:
        """Without a file, it tells what an export would do."""
        self._ranking = ranking
        # Most layers of a large job may be unmeasured, and ACL's choice is slow to look up.
        shapes = {winner.shape for each in model.heuristics.values() for winner in each.winners}
        model = replace(model, layers=tuple(x for x in model.layers if x.shape in shapes))
        wish_lists = (WishList.of(model, gpu, data_type) for data_type in model.heuristics)
        known = {layer_key(x.layer): x for each in wish_lists for x in layers_under(mlgo, each)}
        self._won = {
            layer: _reason(known.get(layer_key(layer)), layer, evidence.config_at(row))
            for evidence, _, rows in ranking.by_type
            for number, row in rows.items()
            for layer in [evidence.layers[number]]
        }

    @property
    def withheld(self) -> set[object]:
        """The keys of the layers that do not get their winner, however fast it is."""
        return {layer_key(x) for x, reason in self._won.items() if reason not in _BY_EVIDENCE}

    def table(self, gains: Gains) -> pd.DataFrame:
        untimed = {
            layer_key(layer): f"ACL's choice, {layer.default_config}, cannot be timed here: {why}"
            for layer, why in untimed_defaults(self._ranking).items()
        }
        won = gains.layers.assign(
            name=[layer.name for layer in self._won],
            network=[layer.network for layer in self._won],
            is_claimed=[reason is Reason.CLAIMED for reason in self._won.values()],
            reason=[
                "; ".join(filter(None, (reason, untimed.get(layer_key(layer)))))
                for layer, reason in self._won.items()
            ],
        )
        won["saved_us"] = won["count"] * won["baseline_us"] * (1 - 1 / won["speedup"])
        rows = [
            (*x.shape, str(x.data_type), str(x.variant), count, x.name, x.network, reason)
            for x, count, reason in self._without_winner()
        ]
        others = pd.DataFrame(rows, columns=[*LAYER_COLUMNS, "count", "name", "network", "reason"])
        others = others.assign(is_claimed=False, beyond_noise=False)
        return pd.concat([won, others], ignore_index=True) if rows else won

    def _without_winner(self) -> Iterator[tuple[Layer, int, str]]:
        results = self._ranking.results
        tried = {layer_key(x): x for each in self._ranking.by_type for x in each.evidence.layers}
        counts, seen = total_counts(results.layers), {*map(layer_key, self._won)}
        for layer in (*tried.values(), *results.layers):
            if (key := layer_key(layer)) not in seen:
                seen.add(key)
                untried = results.course.refusals.get(key, NOT_MEASURED)
                yield layer, counts.get(key, layer.count), NO_WINNER if key in tried else untried


def _reason(exported: ExportedLayer | None, layer: Layer, winner: Config) -> Reason:
    """The model may be older than the journal."""
    is_current = exported and exported.winner == clamp(winner, layer.shape)
    return exported.reason if exported and is_current else Reason.ABSENT
