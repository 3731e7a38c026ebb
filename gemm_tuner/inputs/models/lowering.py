"""Which GEMM ACL runs for an operation, if any.

The rules are those of ClConv2d, ClWinogradConv2d, ClGemmConv2d, CLDeconvolutionLayer and
ClFullyConnected, for NHWC tensors, with fast math off as in Arm NN, on Valhall and later GPUs.
"""

from msgspec.structs import replace

from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.operations import (
    Convolution,
    FullyConnected,
    Image,
    LeftOut,
    MatMul,
    Operation,
    Padding,
    Size,
    Weighted,
)
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.problem.geometry import cdiv

# Winograd's output tile for each kernel. 5×5 and 7×7 need fast math, and so does f16.
_WINOGRAD_TILES = {
    Size(3, 3): Size(4, 4),
    Size(1, 3): Size(1, 4),
    Size(3, 1): Size(4, 1),
    Size(1, 5): Size(1, 4),
    Size(5, 1): Size(4, 1),
    Size(1, 7): Size(1, 2),
    Size(7, 1): Size(2, 1),
}
# ACL knows MobileNet's first layer by its sizes, and always gives it to the GEMM.
_MOBILENET_STEMS = (
    (Image(224, 224, 3), Image(112, 112, 32)),
    (Image(160, 160, 3), Image(80, 80, 24)),
)
_MOBILENET_WINDOW = Size(3, 3), Size(2, 2), Padding(bottom=1, right=1)
_UNIT = Size(1, 1)


def lower(
    operation: Operation, data_type: DataType | None = None, matmul: bool = False
) -> Layer | LeftOut:
    """`data_type` overrides the operation's own, which can change the method that ACL picks.

    `matmul` takes what Arm NN gives to ACL's MatMul kernels as plain GEMM calls.
    """
    if isinstance(operation, LeftOut):
        return operation
    data_type = data_type or operation.data_type
    if data_type is None:
        return LeftOut(operation.name, operations.OTHER_TYPE)
    if isinstance(operation, MatMul):
        return _matmul(operation, data_type, operation.shape, matmul)
    if isinstance(operation, FullyConnected):
        return _fully_connected(operation, data_type, matmul)
    if operation.groups > 1:
        is_depthwise = operation.groups == operation.source.channels
        return LeftOut(operation.name, operations.DEPTHWISE if is_depthwise else operations.GROUPED)
    if operation.transposed:
        return _transposed_convolution(operation, data_type)
    return _convolution(operation, data_type)


def _layer(operation: Weighted, data_type: DataType, shape: Shape, variant: Variant) -> Layer:
    variant = replace(variant, constant_rhs=operation.constant_weights)
    if data_type is operation.data_type is DataType.QASYMM8:
        variant = replace(variant, signed=operation.signed, row_sums=operation.weight_offset)
    return Layer(shape, data_type, variant, name=operation.name)


def _matmul(product: Weighted, data_type: DataType, shape: Shape, wanted: bool) -> Layer | LeftOut:
    if not wanted:
        return LeftOut(product.name, operations.MATMUL, shape)
    return _layer(product, data_type, shape, Variant())


def _fully_connected(layer: FullyConnected, data_type: DataType, matmul: bool) -> Layer | LeftOut:
    shape = Shape(layer.rows, layer.outputs, layer.inputs)
    if not layer.constant_weights and layer.rows == 1:
        return _matmul(layer, data_type, shape, matmul)
    return _layer(layer, data_type, shape, Variant(layer.bias, layer.activation, shared_rhs=True))


def _convolution(conv: Convolution, data_type: DataType) -> Layer | LeftOut:
    if conv.dilation == _UNIT and not _is_mobilenet_stem(conv):
        if _is_winograd(conv, data_type):
            return _winograd(conv, data_type)
        if _is_direct(conv, data_type):
            return LeftOut(conv.name, operations.DIRECT)
    source, result, kernel = conv.source, conv.result, conv.kernel
    k = kernel.height * kernel.width * source.channels
    variant = Variant(
        conv.bias,
        conv.activation,
        shared_rhs=True,
        out_width=result.width,
        pointwise=kernel == conv.stride == _UNIT,
    )
    shape = Shape(result.height * result.width, result.channels, k, conv.batch)
    return _layer(conv, data_type, shape, variant)


def _is_mobilenet_stem(conv: Convolution) -> bool:
    window = conv.kernel, conv.stride, conv.padding
    return (conv.source, conv.result) in _MOBILENET_STEMS and window == _MOBILENET_WINDOW


def _is_winograd(conv: Convolution, data_type: DataType) -> bool:
    return (
        data_type is DataType.F32
        and conv.kernel in _WINOGRAD_TILES
        and conv.stride == _UNIT
        and max(conv.padding.top, conv.padding.bottom) <= conv.kernel.height // 2
        and max(conv.padding.left, conv.padding.right) <= conv.kernel.width // 2
        and conv.source.channels >= 8
        and conv.result.channels > 8
    )


def _is_direct(conv: Convolution, data_type: DataType) -> bool:
    """Indirect convolution, which G77 and G78 take for some of these, has no GEMM either."""
    source, result = conv.source, conv.result
    is_tall = min(source.height, result.height) > 720
    if is_tall and conv.kernel.height == 9 and conv.padding.top < 3:  # as in SRGAN
        return True
    if not data_type.is_float:
        return False
    if result.channels <= 8:
        return True
    if result.height * result.width * result.channels < 16 * 8192:
        return False
    if source.channels < 16:
        return conv.stride != _UNIT and result.channels < 64
    return min(conv.kernel) >= 5 or result.height * result.width == 1


def _winograd(conv: Convolution, data_type: DataType) -> Layer:
    """Its transforms apply the bias and the activation. ACL asks about one image of a batch."""
    tile, kernel, result = _WINOGRAD_TILES[conv.kernel], conv.kernel, conv.result
    tiles = cdiv(result.height, tile.height) * cdiv(result.width, tile.width)
    elements = (tile.height + kernel.height - 1) * (tile.width + kernel.width - 1)
    shape = Shape(tiles, result.channels, conv.source.channels, elements)
    return replace(_layer(conv, data_type, shape, Variant()), count=conv.batch)


def _transposed_convolution(conv: Convolution, data_type: DataType) -> Layer | LeftOut:
    source, result, kernel = conv.source, conv.result, conv.kernel
    if data_type.is_float or not conv.per_channel:
        if kernel == conv.stride:
            # Each pixel gives a patch of its own; a later kernel places them and adds the bias.
            n = kernel.height * kernel.width * result.channels
            shape = Shape(source.height * source.width, n, source.channels, conv.batch)
            variant = Variant(shared_rhs=True, out_width=source.width, pointwise=True)
            return _layer(conv, data_type, shape, variant)
        most_direct_channels = {DataType.F32: 16, DataType.F16: 32}
        if result.channels <= most_direct_channels.get(data_type, result.channels):
            return LeftOut(conv.name, operations.DIRECT)
    spread = Image(
        result.height + kernel.height - 1, result.width + kernel.width - 1, source.channels
    )
    plain = replace(conv, source=spread, stride=_UNIT, padding=Padding(), activation=False)
    return _convolution(plain, data_type)
