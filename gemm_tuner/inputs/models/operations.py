"""A model's operations, in terms that do not depend on its file format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import prod
from operator import add
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from gemm_tuner.problem.experiment import DataType, Shape

Sizes = tuple[int, ...]  # of a tensor


class Size(NamedTuple):
    height: int
    width: int


class Image(NamedTuple):
    height: int
    width: int
    channels: int


class Padding(NamedTuple):
    top: int = 0
    left: int = 0
    bottom: int = 0
    right: int = 0


class Weighted(Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    """What the operations that may become a GEMM have in common. The RHS is called weights."""

    name: str
    data_type: DataType | None = DataType.F32  # None for one that ACL's GEMM lacks
    signed: bool = False
    weight_offset: bool = True  # the weights' zero point is not 0
    per_channel: bool = False  # the weights have a scale for each output channel
    constant_weights: bool = True
    bias: bool = False
    activation: bool = False
    count: int = 1  # how often it runs


class Convolution(Weighted, frozen=True, kw_only=True):
    source: Image
    result: Image
    kernel: Size
    batch: int = 1
    stride: Size = Size(1, 1)
    dilation: Size = Size(1, 1)
    padding: Padding = Padding()
    groups: int = 1
    transposed: bool = False

    @property
    def multiply_adds(self) -> int:
        image = self.source if self.transposed else self.result
        weights = prod(self.kernel) * self.source.channels * self.result.channels // self.groups
        return self.count * self.batch * image.height * image.width * weights

    def after_padding(self, zeros: Sequence[Sequence[int]]) -> Self:
        """Arm NN folds in the zeros that were added before and after each NHWC axis, if it can."""
        if len(zeros) != 4 or any((*zeros[0], *zeros[3])) or min(*zeros[1], *zeros[2]) < 0:
            return self
        _, (top, bottom), (left, right), _ = zeros
        height, width, channels = self.source
        padding = Padding(*map(add, self.padding, (top, left, bottom, right)))
        source = Image(height - top - bottom, width - left - right, channels)
        return replace(self, source=source, padding=padding)


class FullyConnected(Weighted, frozen=True, kw_only=True):
    rows: int
    inputs: int
    outputs: int

    @property
    def multiply_adds(self) -> int:
        return self.count * self.rows * self.inputs * self.outputs


class MatMul(Weighted, frozen=True, kw_only=True):
    """A product of two activations, as in attention, or with weights for each batch."""

    shape: Shape

    @property
    def multiply_adds(self) -> int:
        return self.count * prod(self.shape)


class LstmProduct(MatMul, frozen=True, kw_only=True):
    is_fully_connected: bool  # or a plain GEMM call


class LeftOut(Struct, frozen=True):
    """An operation that multiplies matrices, but gives no GEMM to tune."""

    name: str
    reason: str
    shape: Shape | None = None  # as a GEMM, where it is one
    multiply_adds: int | None = None


Operation = Convolution | FullyConnected | MatMul | LeftOut

MATMUL = (
    "Arm NN runs it on ACL's MatMul kernels, which never read a .mlgo file. "
    "If you run it with CLGEMM, add --matmul"
)
DEPTHWISE = "depthwise convolutions are not GEMMs"
GROUPED = "ACL has no grouped convolution in NHWC"
DIRECT = "ACL runs it as a direct convolution, which is not a GEMM"
RECURRENT = "of the recurrent layers, Arm NN has only the unidirectional LSTM"
LSTM_TYPE = "Arm NN's GPU backend runs an LSTM over a sequence only in f32"
CHANGING_WEIGHTS = "ACL refuses a convolution whose weights change between runs"
PER_CHANNEL = (
    "ACL refuses a fully connected layer with per-channel 8-bit weights. Convert again with "
    "_experimental_disable_per_channel_quantization_for_dense_layers = True on TFLite's converter, "
    "or per_channel=False in ONNX Runtime's quantiser"
)
UNKNOWN_SIZES = "its sizes cannot be worked out past"  # the operator that hides them
OTHER_TYPE = "ACL has no GEMM for its data type. Give -d to tune it as another"


def numbered(operations: Iterable[Operation]) -> dict[tuple[str, int], Operation]:
    """By keys that hold for other sizes too, although other branches may run there."""
    counters: dict[str, Iterator[int]] = defaultdict(count)
    return {(each.name, next(counters[each.name])): each for each in operations}


def unknown_operator(kind: str) -> str:
    return f"{kind} has no known counterpart in ACL"


def same_padding(source: Image, result: Image, kernel: Size, stride: Size) -> Padding:
    """The padding that gives this result without dilation, with any odd pixel at the end."""
    height = max(0, (result.height - 1) * stride.height + kernel.height - source.height)
    width = max(0, (result.width - 1) * stride.width + kernel.width - source.width)
    return Padding(height // 2, width // 2, height - height // 2, width - width // 2)
