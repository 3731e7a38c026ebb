"""The config that each measured layer gets."""

from itertools import groupby
from statistics import median
from typing import NamedTuple

import numpy as np

from gemm_tuner.problem.experiment import Config, Layer, Shape, Strategy
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.evidence import Evidence, config_run
from gemm_tuner.results.noise import beyond_noise

AS_FAST = 1.01  # however noisy the times, a safer config may cost only this
UNTUNED_ALIKE = 1.05  # the untuned size gets one launch, which is no more precise than this
LEFT_TO_ACL = 4.0  # a layer with no leaf counts as this many times its slowest config


class Winners(NamedTuple):
    """One data type's choices."""

    evidence: Evidence
    leaves: dict[Shape, Config | None]  # no entry where there is neither a winner nor a failure
    rows: dict[int, int]  # from a layer's number to the row of what it will run


def decide(evidence: Evidence) -> Winners:
    winners = Winners(evidence, {}, {})
    numbers = range(len(evidence.layers))
    for shape, group in groupby(numbers, key=lambda layer: evidence.layers[layer].shape):
        layers = list(group)
        leaves = _choose_leaves(evidence, layers)
        if leaves or any(evidence.failed[evidence.rows(layer)].any() for layer in layers):
            winners.leaves[shape] = next(iter(leaves.values()), None)
        for layer in layers:
            if (row := evidence.find(layer, leaves.get(layer))) >= 0 and evidence.eligible[row]:
                winners.rows[layer] = row
        for layer in filter(evidence.raced.__contains__, layers):
            winners.rows[layer] = row = evidence.raced_row(layer)
            winners.leaves[shape] = evidence.config_at(row) if row >= 0 else None
            if row < 0:
                del winners.rows[layer]
    return winners


def ties_of(evidence: Evidence, layer: int, row: int) -> list[int]:
    """The rows within noise of this one and as well founded, itself included, fastest first."""
    rows = evidence.rows(layer)
    rows = rows[
        evidence.eligible[rows]
        & (evidence.is_final[rows] == evidence.is_final[row])
        & (evidence.is_screening[rows] <= evidence.is_screening[row])
    ]
    times = evidence.time_us[rows]
    apart = beyond_noise(times / evidence.time_us[row], evidence.noise[rows], evidence.noise[row])
    tied: list[int] = rows[~apart][np.argsort(times[~apart], kind="stable")].tolist()
    return tied


def _favourite(evidence: Evidence, layer: int, best: int) -> int:
    """ACL's choice, unless it is beaten. Else, among the ties, the one with the least to lose.

    That is one that clamping leaves as measured, and that is quick even if its tuner row misses.
    """
    default = int(evidence.default_rows[layer])
    is_rival = (
        default >= 0 and evidence.eligible[default] and is_comparable(evidence, best, default)
    )
    if is_rival and not evidence.beats(best, default):
        return default
    shape, limit_us = evidence.layers[layer].shape, AS_FAST * evidence.time_us[best]
    ties = [row for row in ties_of(evidence, layer, best) if evidence.time_us[row] <= limit_us]
    ties = [row for row in ties if not is_rival or evidence.beats(row, default)]
    # An image leaf would fail a layer of this shape whose RHS changes.
    ties = [row for row in ties if not evidence.config_at(row).export_image] or ties
    configs = map(evidence.config_at, ties)
    ties = [row for row, x in zip(ties, configs, strict=True) if clamp(x, shape) == x] or [best]
    untuned_us = np.nan_to_num(evidence.untuned_us[ties], nan=np.inf)
    return ties[int(np.argmax(untuned_us <= UNTUNED_ALIKE * untuned_us.min()))]


def is_comparable(evidence: Evidence, row: int, rival: int) -> bool:
    """One launch, or another kind of build, can be a quarter off: enough to fake a gain."""
    is_rougher = evidence.is_screening[rival] > evidence.is_screening[row]
    return not is_rougher and bool(evidence.builds[rival] == evidence.builds[row])


def _costs(evidence: Evidence, layer: int) -> dict[int, float]:
    """The time of each row that may win, with the favourite made the least."""
    rows, times = evidence.costs(layer)
    costs = dict(zip(rows.tolist(), times.tolist(), strict=True))
    if costs:
        costs[_favourite(evidence, layer, int(rows[times.argmin()]))] = times.min() * (1 - 1e-9)
    return costs


def _choose_leaves(evidence: Evidence, layers: list[int]) -> dict[int, Config]:
    """The leaf that each layer of one shape reads; those that follow the type tree come first.

    ACL has one config tree for each strategy, and layers that read the same tree share its leaf.
    """
    costs = {layer: _costs(evidence, layer) for layer in layers}
    if len(layers) == 1:
        rows = costs[layers[0]]
        return {layers[0]: evidence.config_at(min(rows, key=rows.__getitem__))} if rows else {}
    bound = {layer: _bound_tree(evidence.layers[layer]) for layer in layers}
    free = [layer for layer in layers if not bound[layer]]
    plans = []
    # A `reshaped` type leaf would also reach a float layer whose RHS changes.
    can_reshape = not (evidence.data_type.is_float and any(bound.values()))
    for strategy in (x for x in Strategy if can_reshape or x is not Strategy.RESHAPED):
        reads = dict.fromkeys(free, strategy) | {x: tree for x, tree in bound.items() if tree}
        total_us = 0.0
        leaves: dict[int, Config] = {}
        for tree in dict.fromkeys(reads.values()):
            readers = {layer: costs[layer] for layer in reads if reads[layer] is tree}
            time_us, leaf = _best_shared_leaf(evidence, readers, tree)
            total_us += time_us
            leaves |= dict.fromkeys(readers, leaf) if leaf else {}
        plans.append((total_us, leaves))
    return min(plans, key=lambda plan: plan[0])[1]


def _bound_tree(layer: Layer) -> Strategy | None:
    """The config tree that a layer reads whatever the type tree says."""
    if not layer.variant.constant_rhs:
        return Strategy.RESHAPED_RHS_ONLY if layer.data_type.is_float else Strategy.NATIVE
    is_signed = layer.variant.signed and not layer.data_type.is_float
    return Strategy.RESHAPED_RHS_ONLY if is_signed else None


def _best_shared_leaf(
    evidence: Evidence, costs: dict[int, dict[int, float]], tree: Strategy
) -> tuple[float, Config | None]:
    """The leaf with the least total time. Where it was not measured, it counts as middling."""
    middling = {layer: median(rows.values() or [0.0]) for layer, rows in costs.items()}
    # A layer that the runner cannot time at all must not deny the others their leaf.
    bars = {layer: evidence.failed if rows else evidence.broke for layer, rows in costs.items()}

    def total_us(leaf: Config | None) -> float:
        total = 0.0
        for layer, rows in costs.items():
            row, details = evidence.find(layer, leaf), evidence.layers[layer]
            if leaf is None:
                total += details.count * LEFT_TO_ACL * max(rows.values(), default=0)
            elif not config_run(leaf, details) or (row >= 0 and bars[layer][row]):
                return np.inf
            else:
                total += details.count * rows.get(row, middling[layer])
        return total

    leaves = {evidence.config_at(row) for rows in costs.values() for row in rows}
    if evidence.data_type.is_float and tree is Strategy.RESHAPED_RHS_ONLY:
        strategies = {tree, Strategy.NATIVE}
    else:
        strategies = {tree}
    options = [None, *sorted(leaf for leaf in leaves if leaf.strategy in strategies)]
    return min(((total_us(leaf), leaf) for leaf in options), key=lambda option: option[0])
