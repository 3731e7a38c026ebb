import pytest

from gemm_tuner.acl.targets import Gpu
from gemm_tuner.inputs.models import lowering, operations
from gemm_tuner.inputs.models.operations import (
    Convolution,
    FullyConnected,
    Image,
    Padding,
    Size,
    same_padding,
)
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.problem.experiment import DataType, Variant

F32, F16, QASYMM8 = DataType


def lower(operation, data_type=None, target="g610", fast_math=False):
    return lowering.lower(operation, ModelOptions(data_type, fast_math=fast_math), Gpu(target))


def conv(size, channels, out_channels, kernel, stride=1, transposed=False, **more):
    out = size * stride if transposed else -(-size // stride)
    source, result = Image(size, size, channels), Image(out, out, out_channels)
    kernel = Size(*kernel) if isinstance(kernel, tuple) else Size(kernel, kernel)
    stride = Size(stride, stride)
    more = {"padding": same_padding(source, result, kernel, stride), "name": "c", **more}
    return Convolution(
        source=source, result=result, kernel=kernel, stride=stride, transposed=transposed, **more
    )


@pytest.mark.parametrize(
    ("operation", "data_type", "outcome"),
    [
        (conv(14, 32, 64, 3), F32, (16, 64, 32, 36)),
        (conv(14, 32, 64, 3), F16, (196, 64, 288, 1)),
        (conv(14, 32, 64, 3), QASYMM8, (196, 64, 288, 1)),
        (conv(14, 7, 64, 3), F32, (196, 64, 63, 1)),
        (conv(14, 32, 64, 3, stride=2), F32, (49, 64, 288, 1)),
        (conv(14, 32, 64, 3, padding=Padding(2, 2, 0, 0)), F32, (196, 64, 288, 1)),
        (conv(14, 32, 8, 3, dilation=Size(2, 2)), F32, (196, 8, 288, 1)),
        (conv(17, 128, 192, (1, 7)), F32, (17 * 9, 192, 128, 8)),
        (conv(8, 384, 384, (3, 1)), F32, (2 * 8, 384, 384, 6)),
        (conv(35, 48, 64, 5), F32, (1225, 64, 1200, 1)),
        (conv(64, 48, 32, 5), F32, operations.DIRECT),
        (conv(14, 32, 8, 3), F32, operations.DIRECT),
        (conv(14, 32, 8, 1), QASYMM8, (196, 8, 32, 1)),
        (conv(224, 3, 32, 3, stride=2), F32, (12544, 32, 27, 1)),
        (conv(224, 3, 32, 3, stride=2, padding=Padding(1, 1, 1, 1)), F32, operations.DIRECT),
        (conv(224, 3, 64, 7, stride=2), F32, (12544, 64, 147, 1)),
        (conv(800, 32, 16, 9, padding=Padding(), activation=True), QASYMM8, operations.DIRECT),
        (conv(14, 32, 32, 3, groups=32), F32, operations.DEPTHWISE),
        (conv(14, 32, 32, 1, groups=2), F32, operations.GROUPED),
        (conv(7, 32, 16, 2, 2, transposed=True), F32, (49, 64, 32, 1)),
        (conv(7, 32, 16, 4, 2, transposed=True), F32, operations.DIRECT),
        (conv(7, 32, 24, 4, 2, transposed=True), F32, (196, 24, 512, 1)),
        (conv(7, 32, 24, 3, 2, transposed=True), F32, (16, 24, 32, 36)),
        (conv(7, 32, 24, 4, 2, transposed=True), F16, operations.DIRECT),
        (conv(7, 32, 64, 4, 2, transposed=True), QASYMM8, operations.DIRECT),
        (
            conv(7, 32, 16, 2, 2, transposed=True, per_channel=True, data_type=QASYMM8),
            QASYMM8,
            (196, 16, 128, 1),
        ),
        (conv(7, 32, 16, 1, data_type=None), None, operations.OTHER_TYPE),
    ],
)
def test_method_is_the_one_that_acl_picks(operation, data_type, outcome):
    layer = lower(operation, data_type)
    assert (layer.reason if isinstance(outcome, str) else layer.shape) == outcome


@pytest.mark.parametrize(
    ("operation", "methods"),
    [
        # On g610, g52, g76, g72, t800 and a Midgard that ACL does not know.
        (conv(14, 32, 8, 3), "DDDWWW"),
        (conv(14, 32, 8, 1), "DDDGGG"),
        (conv(14, 12, 8, 1), "DDGGGG"),
        (conv(128, 3, 32, 3, stride=2), "DDGGGG"),
        (conv(64, 48, 32, 5), "DDDGDG"),
        (conv(64, 32, 48, 5), "DDDGGG"),
        (conv(14, 48, 32, 7), "GGGDDD"),
    ],
)
def test_older_gpus_choose_by_their_own_rules(operation, methods):
    def method(target):
        layer = lower(operation, target=target)
        return "D" if getattr(layer, "reason", "") else "G" if layer.variant.out_width else "W"

    assert "".join(map(method, ("g610", "g52", "g76", "g72", "t800", "midgard"))) == methods


@pytest.mark.parametrize(
    ("operation", "data_type", "shape"),
    [
        (conv(14, 32, 64, 3), F16, (16, 64, 32, 36)),
        (conv(14, 32, 64, 5), F32, (16, 64, 32, 64)),
        (conv(14, 32, 64, 7), F16, (49, 64, 32, 64)),
        (conv(14, 32, 64, 3), QASYMM8, (196, 64, 288, 1)),
        (conv(7, 32, 48, 3, 2, transposed=True), F16, (196, 48, 288, 1)),
    ],
)
def test_fast_math_allows_more_winograd(operation, data_type, shape):
    assert lower(operation, data_type, fast_math=True).shape == shape


def test_gemm_convolution_shares_its_weights_across_the_batch():
    layer = lower(conv(7, 96, 160, 1, batch=4, bias=True, activation=True))
    assert (layer.shape, layer.count) == ((49, 160, 96, 4), 1)
    assert layer.variant == Variant(True, True, shared_rhs=True, out_width=7, pointwise=True)
    assert not lower(conv(14, 96, 160, 1, stride=2)).variant.pointwise


def test_winograd_is_a_plain_gemm_for_each_image():
    layer = lower(conv(14, 32, 64, 3, batch=4, bias=True, activation=True))
    assert (layer.shape.b, layer.count, layer.variant) == (36, 4, Variant())


def test_changing_weights_go_to_matmul_for_one_row_only():
    def dense(rows, target="g610"):
        return lower(
            FullyConnected(name="", rows=rows, inputs=8, outputs=4, constant_weights=False),
            target=target,
        )

    assert dense(1).reason == operations.MATMUL
    assert dense(1, "t800").variant == dense(2).variant
    assert dense(2).variant == Variant(shared_rhs=True, constant_rhs=False)
