"""Which layers were measured well enough for their winner to be trusted without a baseline."""

from collections.abc import Sequence

from gemm_tuner.journal.records import Planned, Searched
from gemm_tuner.problem.experiment import Config, layer_key


def search_verdicts(searches: Sequence[Searched]) -> dict[object, bool]:
    """By layer key. A layer that has once settled stays so."""
    verdicts: dict[object, bool] = {}
    for line in searches:
        for key, is_settled in zip(map(layer_key, line.layers), line.settled, strict=False):
            verdicts[key] = is_settled or verdicts.get(key, False)
    return verdicts


def unsettled_layers(
    searches: Sequence[Searched], plans: Sequence[Planned], measured: dict[object, set[Config]]
) -> set[object]:
    """The keys of layers whose every search and sweep ended early."""
    verdicts = search_verdicts(searches)
    for plan in plans:
        for key in map(layer_key, plan.layers):
            verdicts[key] = verdicts.get(key, False) or measured[key].issuperset(plan.configs)
    return {key for key, is_settled in verdicts.items() if not is_settled}
