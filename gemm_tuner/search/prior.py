"""What earlier searches learned. It guides this one, and never stands in for a measurement."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, structs

from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Variant
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.evidence import config_run
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.table import local_sizes_of


class Lesson(Struct, frozen=True, array_like=True, gc=False):
    """Of one layer. A winner alone tells nothing about other layers."""

    shape: Shape
    data_type: DataType
    variant: Variant
    configs: tuple[Config, ...]  # the winner, then from fast to slow
    behind: tuple[float, ...] = (0.0,)  # each one's log time over the best
    local_size: Size3 = DRIVER_LWS  # the winner's, if it is known

    @property
    def layer(self) -> Layer:
        return Layer(self.shape, self.data_type, self.variant)

    def shortened(self, most: int) -> Self:
        """With the fast configs, and ever fewer of the slower ones."""
        if len(self.configs) <= most:
            return self
        turns = np.arange(most)
        skipped = (len(self.configs) - most) * (turns / (most - 1)) ** 3
        kept = (turns + skipped.astype(int)).tolist()
        configs, behind = zip(*((self.configs[at], self.behind[at]) for at in kept), strict=True)
        return structs.replace(self, configs=configs, behind=behind)


def lessons_of(ranking: Ranking) -> Iterator[Lesson]:
    for evidence, _, winners in ranking.by_type:
        sizes = local_sizes_of(evidence.frame.iloc[list(winners.values())])
        for (number, winner), own in zip(winners.items(), sizes, strict=True):
            layer, rows = evidence.layers[number], evidence.rows(number)
            rows = rows[evidence.eligible[rows]]
            rows = rows[np.lexsort((evidence.slowdowns[rows], rows != winner))]
            configs = tuple(map(evidence.configs.__getitem__, evidence.config_of[rows].tolist()))
            behind = tuple(np.log(evidence.slowdowns[rows]).tolist())
            size = own.get(Role.GEMM, DRIVER_LWS)
            yield Lesson(layer.shape, layer.data_type, layer.variant, configs, behind, size)


class OldWinners:
    """A tuning file knows only shapes, so a winner on any layer of a shape counts."""

    def __init__(self, lessons: Iterable[Lesson]) -> None:
        self._by_shape: dict[tuple[Shape, DataType], list[Lesson]] = defaultdict(list)
        for lesson in lessons:
            self._by_shape[lesson.shape, lesson.data_type].append(lesson)

    def on(self, layer: Layer) -> dict[Config, Size3]:
        """Clamped, each with its newest known local size."""
        found: dict[Config, Size3] = {}
        for lesson in self._by_shape.get((layer.shape, layer.data_type), ()):
            if config := config_run(lesson.configs[0], layer):
                config = clamp(config, layer.shape)
                if found.get(config, DRIVER_LWS) == DRIVER_LWS:
                    found[config] = lesson.local_size
        return found


class Prior(NamedTuple):
    given: Sequence[Lesson] = ()  # by the user
    remembered: Sequence[Lesson] = ()  # of this GPU, the newest first

    @property
    def lessons(self) -> list[Lesson]:
        return [*self.remembered, *self.given]
