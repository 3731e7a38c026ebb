"""The share of a network's multiply-adds that a tuning file can speed up."""

from collections import Counter
from collections.abc import Iterable
from math import floor, prod

from msgspec import Struct

from gemm_tuner.acl.defaults import runs_mmul
from gemm_tuner.acl.targets import UNASSIGNED, Gpu
from gemm_tuner.files.screen import counted
from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.operations import LeftOut
from gemm_tuner.problem.experiment import Layer

_MMUL, _OTHER = "ACL's MMUL kernel", "layers that GpuAcc refuses"
_TAKERS = {
    operations.MATMUL: "ACL's MatMul kernels",
    operations.DEPTHWISE: "depthwise convolutions",
    operations.DIRECT: "direct convolutions",
}


class Reach(Struct, frozen=True):
    """Shares are the least and the most over the scenarios."""

    network: str
    target: str
    reached: tuple[float, float]
    rest: dict[str, tuple[float, float]]  # by what takes it, the largest first
    uncounted: int  # operations whose work is not known

    @property
    def is_little(self) -> bool:
        return self.reached[1] < 0.5

    def __str__(self) -> str:
        gpu = "GPU like the g610" if self.target == UNASSIGNED else self.target
        share = f"{_percent(self.reached)} of the {'known ' * bool(self.uncounted)}multiply-adds"
        text = f"{self.network}: on a {gpu}, a tuning file reaches {share}"
        if self.rest:
            takers = (f"{taker} ({_percent(shares)})" for taker, shares in self.rest.items())
            text += f"; the rest goes to {', '.join(takers)}"
        if self.uncounted:
            text += f"; the work of {counted(self.uncounted, 'operation')} is unknown"
        return text


def reach(network: str, scenarios: Iterable[Iterable[Layer | LeftOut]], gpu: Gpu) -> Reach:
    tallies: list[Counter[str | None]] = []
    uncounted = 0
    for outcomes in scenarios:
        work = [(_taker(each, gpu), _multiply_adds(each)) for each in outcomes]
        tally: Counter[str | None] = Counter()
        for taker, multiply_adds in work:
            tally[taker] += multiply_adds or 0
        uncounted = max(uncounted, sum(multiply_adds is None for _, multiply_adds in work))
        tallies += [+tally] if +tally else []

    def shares(taker: str | None) -> tuple[float, float]:
        each = [tally[taker] / tally.total() for tally in tallies] or [0.0]
        return min(each), max(each)

    rest = {taker: shares(taker) for tally in tallies for taker in tally if taker}
    rest = dict(sorted(rest.items(), key=lambda item: -item[1][1]))
    return Reach(network, gpu.target, shares(None), rest, uncounted)


def _multiply_adds(outcome: Layer | LeftOut) -> int | None:
    """As ACL runs them, so without those that Winograd saves."""
    if isinstance(outcome, LeftOut):
        return outcome.multiply_adds
    return prod(outcome.shape) * outcome.count


def _taker(outcome: Layer | LeftOut, gpu: Gpu) -> str | None:
    if isinstance(outcome, LeftOut):
        return _TAKERS.get(outcome.reason, _OTHER)
    return _MMUL if runs_mmul(outcome, gpu) else None


def _percent(shares: tuple[float, float]) -> str:
    """Neither 0% nor 100% is the result of rounding."""
    texts = (
        "under 1%" if 0 < x < 0.005 else f"{floor(x * 100) if x > 0.99 else round(x * 100)}%"
        for x in shares
    )
    return " to ".join(dict.fromkeys(texts))
