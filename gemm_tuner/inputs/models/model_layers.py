"""A model's layers on one GPU, and what was left out of them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from msgspec.structs import replace

from gemm_tuner.acl.targets import Gpu
from gemm_tuner.files.limits import MAX_SIZE
from gemm_tuner.inputs.models.dims import input_options
from gemm_tuner.inputs.models.lowering import lower
from gemm_tuner.inputs.models.operations import UNKNOWN_SIZES, LeftOut, numbered
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.inputs.models.reader import ModelOperations
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Layer, Shape, Span

log = logging.getLogger(__name__)

_EXAMPLES = 3  # of each reason to leave an operation out; -v names them all


class ModelLayers:
    def __init__(self, model: ModelOperations, options: ModelOptions, gpu: Gpu) -> None:
        self._model = model
        self._lower = partial(lower, options=options, gpu=gpu)
        self.outcomes = {name: list(self._outcomes(name)) for name in model.scenarios}
        self.scenarios = {name: self._merged(each) for name, each in self.outcomes.items()}
        every = chain.from_iterable(self.outcomes.values())
        self.left_out = list(dict.fromkeys(x for x in every if isinstance(x, LeftOut)))

    def _outcomes(self, scenario: str) -> Iterator[Layer | LeftOut]:
        ends = list(map(numbered, self._model.ends.get(scenario, ())))
        for key, operation in numbered(self._model.scenarios[scenario]).items():
            if isinstance(found := self._lower(operation), LeftOut):
                yield replace(found, multiply_adds=operation.multiply_adds)
            else:
                yield _spanning(found, [self._lower(end[key]) for end in ends if key in end])

    def _merged(self, outcomes: Iterable[Layer | LeftOut]) -> list[Layer]:
        """Equal layers are one, under the first one's name."""
        counts: Counter[Layer] = Counter()
        names: dict[Layer, str] = {}
        for layer in (each for each in outcomes if isinstance(each, Layer)):
            if not all(0 <= size <= MAX_SIZE for size in layer.shape):
                place = f"{self._model.path}, layer {layer.name!r}"
                raise InputError(expected(place, f"sizes from 1 to {MAX_SIZE}", layer.shape))
            if all(layer.shape) and layer.count > 0:
                key = replace(layer, name="", count=1)
                counts[key] += layer.count
                names.setdefault(key, layer.name.strip())
        return [replace(layer, count=count, name=names[layer]) for layer, count in counts.items()]

    def _by_reason(self) -> dict[str, list[LeftOut]]:
        """Unknown sizes all follow from the first."""
        by_reason = defaultdict(list)
        unknown = [x.reason for x in self.left_out if x.reason.startswith(UNKNOWN_SIZES)]
        for item in self.left_out:
            by_reason[unknown[0] if item.reason in unknown else item.reason].append(item)
        return by_reason

    def reasons(self) -> Iterator[str]:
        for reason, items in self._by_reason().items():
            yield f"{len({item.name for item in items}):,} left out: {reason}"

    def log_left_out(self, level: int) -> None:
        model, by_reason = self._model.path.name, self._by_reason()
        unknown = [reason for reason in by_reason if reason.startswith(UNKNOWN_SIZES)]
        for reason, items in by_reason.items():
            names = list(dict.fromkeys(repr(item.name) for item in items))
            shown = names if log.isEnabledFor(logging.DEBUG) else names[:_EXAMPLES]
            listed = ", ".join(shown) + f" and {len(names) - len(shown)} more" * (shown != names)
            own = logging.WARNING if reason in unknown else level  # GEMMs may be missing
            log.log(own, "%s: left out %s: %s", model, listed, reason)
            if shapes := dict.fromkeys(str(item.shape) for item in items if item.shape):
                log.log(level, "  Their M,N,K,B: %s", "  ".join(shapes))
        if unknown and not self._model.is_sampled:
            log.warning(
                "%s: most of its GEMMs may be missing. To learn their sizes from a run, add %s",
                *(model, input_options(self._model.inputs)),
            )


def _spanning(layer: Layer, ends: list[Layer | LeftOut]) -> Layer:
    """`ends` are its forms at the least and greatest sizes. Another method of ACL's is no guide."""
    kind = layer.variant.shared_rhs, bool(layer.variant.out_width)
    alike = (x for x in ends if isinstance(x, Layer) and all(x.shape))
    shapes = {x.shape for x in alike if (x.variant.shared_rhs, bool(x.variant.out_width)) == kind}
    if shapes <= {layer.shape}:
        return layer
    low, high = (Shape(*map(bound, layer.shape, *shapes)) for bound in (min, max))
    return replace(layer, span=Span(low, Shape(*(min(size, MAX_SIZE) for size in high))))
