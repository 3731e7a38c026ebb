"""Chooses the configs that race inside the user's program, from the search's results."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gemm_tuner.journal.program_runs import Entry, Finalist
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import Config, Layer, layer_key
from gemm_tuner.problem.rules import allowed_values, clamp, unsupported_reason
from gemm_tuner.program.finals import HEATS
from gemm_tuner.program.lineup import by_leaf
from gemm_tuner.results.evidence import Evidence, config_run
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.table import local_sizes_of
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.space import Space

# In a network the weights are seldom in the cache, as they are for our kernels, and that changes
# the order. So finalists may lie far behind, and a tile's further layouts give way to other tiles.
WITHIN, SAME_TILE = 1.6, 1.05


class _Shape(NamedTuple):
    """The program's layers that share a leaf, by their numbers in the evidence."""

    evidence: Evidence
    numbers: list[int]

    def runs(self, leaf: Config) -> Iterator[tuple[int, Config]]:
        """For the layers that obey this leaf."""
        for number in self.numbers:
            layer = self.evidence.layers[number]
            if config := config_run(leaf, layer):
                yield number, clamp(config, layer.shape)

    def leaves(self) -> Iterator[Config]:
        """Likeliest first."""
        slowdowns: dict[Config, list[float]] = {}
        for number in self.numbers:
            rows, costs = self.evidence.costs(number)
            for row, cost in zip(rows.tolist(), costs / costs.min(initial=np.inf), strict=True):
                slowdowns.setdefault(self.evidence.config_at(row), []).append(cost)
        scores = {leaf: np.mean(own) for leaf, own in slowdowns.items() if min(own) < WITHIN}
        tiles = Counter[object]()
        for leaf in sorted(scores, key=scores.__getitem__):
            tile = *leaf[:4], leaf.transpose_rhs, leaf.export_image
            scores[leaf] *= SAME_TILE ** tiles[tile]
            tiles[tile] += 1
        yield from sorted(scores, key=scores.__getitem__)

    def is_timed(self, number: int, leaf: Config) -> bool:
        row = self.evidence.find(number, leaf)
        return row >= 0 and self.evidence.eligible[row] and not self.evidence.is_screening[row]


def _shapes(ranking: Ranking, layers: Sequence[Layer]) -> Iterator[_Shape]:
    keys = {*map(layer_key, layers)}
    for evidence, *_ in ranking.by_type:
        numbers = [number for number, x in enumerate(evidence.layers) if layer_key(x) in keys]
        for group in by_leaf([evidence.layers[number] for number in numbers]):
            yield _Shape(evidence, [numbers[place] for place in group])


def measure_finalists(
    session: Session, ranking: Ranking, layers: Sequence[Layer], looks_around: bool, limit_s: float
) -> None:
    """Checks each finalist on every layer of its shape, and finds its local sizes there."""
    lacking: list[tuple[Layer, Config]] = []
    around: list[tuple[Layer, Config]] = []
    for shape in _shapes(ranking, layers):
        leaves, evidence = list(shape.leaves())[:HEATS], shape.evidence
        for leaf in leaves:
            due = ((x, config) for x, config in shape.runs(leaf) if not shape.is_timed(x, leaf))
            lacking += ((evidence.layers[x], config) for x, config in due)
        for leaf in _neighbours(leaves[0], evidence.layers[shape.numbers[0]]) if leaves else ():
            new = ((x, config) for x, config in shape.runs(leaf) if evidence.find(x, leaf) < 0)
            around += ((evidence.layers[x], config) for x, config in new if looks_around)
    deadline = time.monotonic() + limit_s
    for due_now in lacking, around:
        offers: dict[Layer, list[Config]] = {}
        for layer, config in due_now:
            if not unsupported_reason(layer.run_with(config), session.setup.device):
                offers.setdefault(layer, []).append(config)
        if offers:
            measurer = Measurer(session, Space(offers))
            candidates = np.flatnonzero(~measurer.known.failed).tolist()
            measurer.measure([*map(measurer.full, candidates)], deadline)


def _neighbours(config: Config, layer: Layer) -> Iterator[Config]:
    """One step away in one field, whether or not such a config is shipped."""
    for name, values in allowed_values(config.strategy, layer.data_type).items():
        value = getattr(config, name)
        if name in ("h0", "v0"):
            steps = [value // 2, value * 2]
        else:
            steps = [max((x for x in values if x < value), default=value)]
            steps.append(min((x for x in values if x > value), default=value))
        yield from (config._replace(**{name: step}) for step in steps if step or name[-1] != "0")


def finalists(ranking: Ranking, layers: Sequence[Layer]) -> tuple[Entry, ...]:
    """Only configs whose results our kernels have checked, on every layer that would run them."""
    entries: list[Entry] = []
    for shape in _shapes(ranking, layers):
        evidence = shape.evidence
        timed = (x for x in shape.leaves() if all(shape.is_timed(n, x) for n, _ in shape.runs(x)))
        for leaf in list(timed)[:HEATS]:
            runs = dict(shape.runs(leaf))
            rows = [evidence.find(number, leaf) for number in runs]
            experiments = (evidence.layers[number].run_with(runs[number]) for number in runs)
            if runs:
                sizes = local_sizes_of(evidence.frame.iloc[rows])
                entries.append(tuple(map(Finalist, experiments, sizes)))
    return tuple(entries)
