"""Names the parts of a planned sweep that no source holds."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from gemm_tuner.journal.records import Planned
from gemm_tuner.problem.experiment import Config, layer_key
from gemm_tuner.problem.measurement import Observation

_NAMED_RANGES = 8


def _contains(plan: Planned, other: Planned) -> bool:
    layers = set(map(layer_key, plan.layers))
    return set(other.configs) <= set(plan.configs) and layers >= set(map(layer_key, other.layers))


def _missing_ranges(plan: Planned, measured: dict[object, set[Config]]) -> list[range]:
    ranges: list[range] = []
    for index, layer in enumerate(plan.layers):
        have, start = measured[layer_key(layer)], index * len(plan.configs)
        if have.issuperset(plan.configs):
            continue
        for present, group in groupby(map(have.__contains__, plan.configs)):
            stop = start + len(list(group))
            if not present:
                joins = ranges and ranges[-1].stop == start
                ranges.append(range(ranges.pop().start if joins else start, stop))
            start = stop
    return ranges


def measured_configs(observations: Sequence[Observation]) -> dict[object, set[Config]]:
    """By layer key."""
    measured: dict[object, set[Config]] = defaultdict(set)
    for key, group in groupby(map(attrgetter("experiment"), observations), layer_key):
        measured[key].update(map(attrgetter("config"), group))
    return measured


def missing_notes(plans: Sequence[Planned], measured: dict[object, set[Config]]) -> list[str]:
    """Ids follow the latest order of the files: a plan that a later one contains is passed over."""
    notes = []
    for place, plan in enumerate(plans):
        if any(_contains(later, plan) for later in plans[place + 1 :]):
            continue
        if ranges := _missing_ranges(plan, measured):
            named = [f"-i {each.start} -n {len(each)}" for each in ranges[:_NAMED_RANGES]]
            if len(ranges) > _NAMED_RANGES:
                named.append(f"and {len(ranges) - _NAMED_RANGES:,} more ranges")
            strategies = ", ".join(dict.fromkeys(config.strategy for config in plan.configs))
            notes.append(
                f"The {plan.layers[0].data_type} sweep of {strategies} lacks "
                f"{sum(map(len, ranges)):,} of its {len(plan.layers) * len(plan.configs):,} "
                f"experiments: {', '.join(named)}."
            )
    return notes
