"""Which GEMM ACL runs for an operation, if any.

The rules are those of ClConv2d, ClWinogradConv2d, ClGemmConv2d, CLDeconvolutionLayer and
ClFullyConnected, for NHWC tensors, as Arm NN calls them.
"""

from math import prod

from msgspec.structs import replace

from gemm_tuner.acl.targets import Gpu
from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.operations import (
    Convolution,
    FullyConnected,
    Image,
    LeftOut,
    LstmProduct,
    MatMul,
    Operation,
    Padding,
    Size,
    Weighted,
)
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.problem.geometry import cdiv

# Winograd's output tile for each kernel. 5×5 and 7×7 need fast math, and so does f16.
_WINOGRAD_TILES = {
    Size(3, 3): Size(4, 4),
    Size(5, 5): Size(4, 4),
    Size(7, 7): Size(2, 2),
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


def lower(operation: Operation, options: ModelOptions, gpu: Gpu) -> Layer | LeftOut:
    if isinstance(operation, LeftOut):
        return operation
    data_type = options.data_type or operation.data_type
    if data_type is None:
        return LeftOut(operation.name, operations.OTHER_TYPE)
    if not data_type is operation.data_type is DataType.QASYMM8:  # its quantisation is not used
        operation = replace(operation, signed=False, weight_offset=True, per_channel=False)
    if isinstance(operation, LstmProduct):
        return _lstm_product(operation, data_type)
    if isinstance(operation, MatMul):
        return _matmul(operation, data_type, operation.shape, options.matmul)
    if isinstance(operation, FullyConnected):
        return _fully_connected(operation, data_type, options.matmul, gpu)
    if operation.groups > 1:
        is_depthwise = operation.groups == operation.source.channels
        return LeftOut(operation.name, operations.DEPTHWISE if is_depthwise else operations.GROUPED)
    if not operation.constant_weights:
        return LeftOut(operation.name, operations.CHANGING_WEIGHTS)
    if operation.transposed:
        return _transposed_convolution(operation, data_type, gpu)
    return _convolution(operation, data_type, options.fast_math, gpu)


def _layer(operation: Weighted, data_type: DataType, shape: Shape, variant: Variant) -> Layer:
    # For an unsigned input, ACL makes per-channel weights unsigned, which gives them an offset.
    is_shifted = operation.per_channel and not operation.signed
    variant = replace(
        variant,
        constant_rhs=operation.constant_weights,
        signed=operation.signed,
        row_sums=operation.weight_offset or is_shifted,
        per_channel=operation.per_channel,
    )
    return Layer(shape, data_type, variant, operation.count, operation.name)


def _lstm_product(product: LstmProduct, data_type: DataType) -> Layer | LeftOut:
    if data_type is not DataType.F32:
        return LeftOut(product.name, operations.LSTM_TYPE)
    variant = Variant(product.bias, shared_rhs=product.is_fully_connected)
    return _layer(product, data_type, product.shape, variant)


def _matmul(product: Weighted, data_type: DataType, shape: Shape, wanted: bool) -> Layer | LeftOut:
    if not wanted:
        return LeftOut(product.name, operations.MATMUL, shape)
    return _layer(product, data_type, shape, Variant())


def _fully_connected(
    layer: FullyConnected, data_type: DataType, matmul: bool, gpu: Gpu
) -> Layer | LeftOut:
    shape = Shape(layer.rows, layer.outputs, layer.inputs)
    if layer.per_channel:
        return LeftOut(layer.name, operations.PER_CHANNEL)
    if not layer.constant_weights and layer.rows == 1 and gpu.family != "midgard":
        return _matmul(layer, data_type, shape, matmul)
    return _layer(layer, data_type, shape, Variant(layer.bias, layer.activation, shared_rhs=True))


def _convolution(
    conv: Convolution, data_type: DataType, fast_math: bool, gpu: Gpu
) -> Layer | LeftOut:
    if conv.dilation == _UNIT and not _is_mobilenet_stem(conv):
        if _is_winograd(conv, data_type, fast_math, gpu):
            return _winograd(conv, data_type)
        if _is_direct(conv, data_type, gpu):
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


def _has_early_rules(gpu: Gpu) -> bool:
    """G31, G51 and G52 are Bifrost too, but ACL gives them the rules of later GPUs."""
    return gpu.family == "midgard" or gpu.target in ("g71", "g72")


def _is_winograd(conv: Convolution, data_type: DataType, fast_math: bool, gpu: Gpu) -> bool:
    is_exact = data_type is DataType.F32 and min(conv.kernel) < 5
    return (
        (is_exact or (fast_math and data_type.is_float))
        and conv.kernel in _WINOGRAD_TILES
        and conv.stride == _UNIT
        and max(conv.padding.top, conv.padding.bottom) <= conv.kernel.height // 2
        and max(conv.padding.left, conv.padding.right) <= conv.kernel.width // 2
        and conv.source.channels >= 8
        and (conv.result.channels > 8 or _has_early_rules(gpu))
    )


def _is_direct(conv: Convolution, data_type: DataType, gpu: Gpu) -> bool:
    """Indirect convolution, which G77 and G78 take for some of these, has no GEMM either."""
    source, result = conv.source, conv.result
    is_tall = min(source.height, result.height) > 720
    if is_tall and conv.kernel.height == 9 and conv.padding.top < 3:  # as in SRGAN
        return not conv.per_channel
    if not data_type.is_float:
        return False
    is_wide = min(conv.kernel) >= (7 if gpu.target in ("g71", "g72", "midgard", "bifrost") else 5)
    is_deep, is_large = source.channels >= 16, prod(result) >= 16 * 8192
    if _has_early_rules(gpu):
        return is_wide and is_deep and source.channels > result.channels
    if gpu.target == "g76":
        return is_deep and ((is_wide and is_large) or result.channels <= 8)
    if result.channels <= 8:
        return True
    if not is_deep:
        return is_large and conv.stride != _UNIT and result.channels < 64
    return is_large and (is_wide or result.height * result.width == 1)


def _winograd(conv: Convolution, data_type: DataType) -> Layer:
    """Its transforms apply the bias and the activation. ACL asks about one image of a batch."""
    tile, kernel, result = _WINOGRAD_TILES[conv.kernel], conv.kernel, conv.result
    tiles = cdiv(result.height, tile.height) * cdiv(result.width, tile.width)
    elements = (tile.height + kernel.height - 1) * (tile.width + kernel.width - 1)
    shape = Shape(tiles, result.channels, conv.source.channels, elements)
    return replace(_layer(conv, data_type, shape, Variant()), count=conv.count * conv.batch)


def _transposed_convolution(conv: Convolution, data_type: DataType, gpu: Gpu) -> Layer | LeftOut:
    source, result, kernel = conv.source, conv.result, conv.kernel
    if not conv.per_channel:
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
    return _convolution(plain, data_type, False, gpu)  # ACL never passes fast math on to it
