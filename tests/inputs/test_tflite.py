import random

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.inputs.models import operations, runtime_process
from gemm_tuner.problem.errors import InputError
from tests.inputs.models import left_out
from tests.inputs.tflite_builder import Builder

RELU = schema.ActivationFunctionType.RELU


def small_cnn(*arguments):
    net = Builder(*arguments)
    x = net.input([-1, 20, 28, 16])
    strided = schema.Conv2DOptionsT(strideW=2, strideH=2, fusedActivationFunction=RELU)
    inputs = [x, net.weights(48, 3, 3, 16), net.weights(48)]
    x = net.add("CONV_2D", inputs, [1, 10, 14, 48], strided, "stem/Relu;stem/BiasAdd")
    unit = schema.Conv2DOptionsT(strideW=1, strideH=1)
    x = net.add("CONV_2D", [x, net.weights(24, 3, 3, 48), net.weights(24)], [1, 10, 14, 24], unit)
    x = net.add("FULLY_CONNECTED", [x, net.weights(10, 3360), -1], [1, 10], DENSE)
    net.add("LOGISTIC", [x], [1, 10])
    return net


DENSE = schema.FullyConnectedOptionsT()


def described(path, *arguments):
    return [f"{x.shape} {x.data_type} {x.variant}".strip() for x in read_layers(path, *arguments)]


def test_float_model_has_its_layers(tmp_path):
    path = small_cnn().save(tmp_path)
    assert described(path) == [
        "140,48,144,1 f32 bias activation shared_rhs out_width=14",
        "12,24,48,36 f32",
        "1,10,3360,1 f32 activation shared_rhs",
    ]
    assert (read_layers(path)[0].name, read_layers(path)[0].network) == ("stem/Relu", "net")


@pytest.mark.parametrize(
    ("kind", "zero_point", "variant"), [("int8", 0, " signed row_sums=0"), ("uint8", 120, "")]
)
def test_quantised_model_has_no_winograd_and_keeps_its_sign(tmp_path, kind, zero_point, variant):
    assert described(small_cnn(kind, zero_point).save(tmp_path))[1:] == [
        f"140,24,432,1 qasymm8 bias shared_rhs{variant} out_width=14",
        f"1,10,3360,1 qasymm8 shared_rhs{variant}",
    ]


def test_batch_size_reaches_every_layer(tmp_path):
    layers = read_layers(small_cnn().save(tmp_path), dims={"batch": 4})
    assert [(x.shape, x.count) for x in layers] == [
        ((140, 48, 144, 4), 1),
        ((12, 24, 48, 36), 4),
        ((4, 10, 3360, 1), 1),
    ]


def test_other_dynamic_sizes_must_be_given_and_pass_through_computed_shapes(tmp_path):
    net = Builder()
    x = net.input([1, -1, 8], "tokens")
    shape = net.add("SHAPE", [x], [3], schema.ShapeOptionsT(schema.TensorType.INT32), kind="int32")
    x = net.add("RESHAPE", [x, shape], [1, 1, 8])
    net.add("FULLY_CONNECTED", [x, net.weights(4, 8), -1], [1, 4], DENSE)
    path = net.save(tmp_path)
    with pytest.raises(InputError, match="add --dim tokens:1=SIZE"):
        read_layers(path)
    assert [x.shape.m for x in read_layers(path, dims={"tokens:1": [1, 8, 128]})] == [1, 8, 128]


def test_size_that_the_model_cannot_take_is_refused(tmp_path):
    net = Builder()
    net.add("ADD", [net.input([1, -8]), net.weights(8)], [1, 8], schema.AddOptionsT())
    with pytest.raises(InputError, match="sizes that TFLite can run the model with"):
        read_layers(net.save(tmp_path), dims={"x:1": 5})


def test_half_weights_are_constant_and_the_rest_is_listed(tmp_path):
    net = Builder()
    x = net.input([1, 6, 6, 8])
    weights = net.add("DEQUANTIZE", [net.weights(16, 2, 2, 8, kind="float16")], [16, 2, 2, 8])
    up = schema.TransposeConvOptionsT(strideW=2, strideH=2)
    y = net.add("TRANSPOSE_CONV", [net.weights(4, kind="int32"), weights, x], [1, 12, 12, 16], up)
    net.add("DEPTHWISE_CONV_2D", [y, net.weights(1, 1, 1, 16)], [1, 12, 12, 16], name="deep")
    net.add("BATCH_MATMUL", [x, x], [1, 6, 6, 6], schema.BatchMatMulOptionsT(adjY=True), "scores")
    path = net.save(tmp_path)
    assert described(path) == ["36,64,8,1 f32 shared_rhs out_width=6 pointwise"]
    assert [(item.name, item.reason, item.shape) for item in left_out(path)] == [
        ("deep", operations.DEPTHWISE, None),
        ("scores", operations.MATMUL, (6, 6, 8, 6)),
    ]


def test_matmul_keeps_the_type_and_whether_the_rhs_is_constant(tmp_path):
    net = Builder("int8")
    x = net.input([3, 6, 8])
    y = net.add("BATCH_MATMUL", [x, x], [3, 8, 8], schema.BatchMatMulOptionsT(adjX=True))
    net.add("BATCH_MATMUL", [y, net.weights(3, 8, 5)], [3, 8, 5])
    layers = read_layers(net.save(tmp_path), matmul=True)
    assert [(x.shape, x.data_type, x.variant.signed, x.variant.constant_rhs) for x in layers] == [
        ((8, 8, 6, 3), "qasymm8", True, False),
        ((8, 5, 8, 3), "qasymm8", True, True),
    ]


@pytest.mark.parametrize("dims", [None, {"batch": 1}])
def test_stored_size_of_1_is_not_taken_for_batch_times_tokens(tmp_path, dims):
    net = Builder()
    flat = schema.ReshapeOptionsT(newShape=[-1, 8])
    rows = net.add("RESHAPE", [net.input([-1, 16, 8])], [-1, 8], flat)
    net.add("FULLY_CONNECTED", [rows, net.weights(4, 8), -1], [-1, 4], DENSE)
    assert [x.shape for x in read_layers(net.save(tmp_path), dims=dims)] == [(16, 4, 8, 1)]


def test_stored_size_of_1_is_not_taken_for_a_computed_one(tmp_path):
    net = Builder()
    small = net.input([-1, 3, 3, 8])
    joined = schema.ConcatenationOptionsT(axis=1)
    tall = net.add("CONCATENATION", [small, small], [-1, -1, 3, 8], joined)
    net.add("FULLY_CONNECTED", [tall, net.weights(4, 8), -1], [-1, 4], DENSE)
    assert [x.shape for x in read_layers(net.save(tmp_path))] == [(18, 4, 8, 1)]


def test_interpreter_that_does_not_end_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime_process, "TIME_LIMIT_S", 0)
    net = Builder()
    net.add("FULLY_CONNECTED", [net.input([-1, 2]), net.weights(2, 2), -1], [1, 2], DENSE)
    with pytest.raises(InputError, match="did not end"):
        read_layers(net.save(tmp_path), dims={"batch": 3})


def test_damaged_model_is_read_or_refused(tmp_path):
    net = Builder()
    net.add("FULLY_CONNECTED", [net.input([1, 2]), net.weights(2, 2), -1], [1, 2], DENSE)
    path = net.save(tmp_path)
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for trial in range(400):
        content = bytearray(whole[: 4 * trial] if trial < 50 else whole)
        if trial >= 50:
            content[chance.randrange(len(content))] = chance.randrange(256)
        path.write_bytes(content)
        try:
            read_layers(path)
        except InputError:
            refused += 1
    assert 50 < refused < 400


def test_converters_default_quantisation_keeps_convolutions_and_loses_dense_layers(
    tmp_path, caplog
):
    net, unit = Builder("int8"), schema.Conv2DOptionsT(strideW=1, strideH=1)
    x, changing = net.input([1, 2, 2, 8]), net.input([4, 1, 1, 4], "weights")
    x = net.add("CONV_2D", [x, net.weights(4, 1, 1, 8, per_channel=True)], [1, 2, 2, 4], unit)
    x = net.add("CONV_2D", [x, changing], [1, 2, 2, 4], unit)
    net.add("FULLY_CONNECTED", [x, net.weights(5, 16, per_channel=True)], [1, 5], DENSE)
    path = net.save(tmp_path)
    with caplog.at_level("INFO"):
        assert described(path) == [
            "4,4,8,1 qasymm8 shared_rhs signed row_sums=0 out_width=2 pointwise per_channel"
        ]
    assert "_experimental_disable_per_channel_quantization_for_dense_layers" in caplog.text
    assert [x.reason for x in left_out(path)] == [
        operations.CHANGING_WEIGHTS,
        operations.PER_CHANNEL,
    ]


@pytest.mark.parametrize(
    ("kind", "fill", "readers", "is_folded"),
    [("PAD", 0, 1, True), ("PADV2", 0, 1, True), ("PADV2", 1, 1, False), ("PAD", 0, 2, False)],
)
def test_folded_pad_makes_mobilenets_first_layer_a_gemm(tmp_path, kind, fill, readers, is_folded):
    net = Builder()
    zeros = net.weights(4, 2, kind="int32", values=[[0, 0], [0, 1], [0, 1], [0, 0]])
    inputs = [net.input([1, 224, 224, 3]), zeros, *[net.weights(1, values=fill)] * (kind != "PAD")]
    padded = net.add(kind, inputs, [1, 225, 225, 3])
    valid = schema.Conv2DOptionsT(schema.Padding.VALID, strideW=2, strideH=2)
    for _ in range(readers):
        net.add("CONV_2D", [padded, net.weights(32, 3, 3, 3)], [1, 112, 112, 32], valid)
    assert {x.reason for x in left_out(net.save(tmp_path))} == (
        set() if is_folded else {operations.DIRECT}
    )


def lstm(folder, present, outputs=64, time_major=False):
    net = Builder()
    shapes = {
        **dict.fromkeys(range(1, 5), (64, 40)),
        **dict.fromkeys(range(5, 9), (64, outputs)),
        16: (outputs, 64),
    }
    stored = [net.weights(*shapes.get(i, (64,))) if i in present else -1 for i in range(1, 24)]
    options = schema.UnidirectionalSequenceLSTMOptionsT(timeMajor=time_major)
    net.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", [net.input([2, 6, 40]), *stored], [2, 6, outputs], options
    )
    return net.save(folder)


def test_lstm_has_the_gemms_that_arm_nn_launches(tmp_path):
    def counted(path):
        return [(x.shape, str(x.variant), x.count) for x in read_layers(path)]

    path = lstm(tmp_path, {*range(1, 9), *range(12, 16)})
    assert counted(path) == [
        ((2, 64, 104, 1), "bias shared_rhs", 18),
        ((2, 64, 40, 1), "bias shared_rhs", 6),
        ((2, 64, 64, 1), "", 6),
    ]
    assert {x.reason for x in left_out(path, data_type="f16")} == {operations.LSTM_TYPE}
    coupled_normalised_projected = {2, 3, 4, 6, 7, 8, 13, 14, 15, 16, 21, 22, 23}
    assert counted(lstm(tmp_path, coupled_normalised_projected, 32, time_major=True)) == [
        ((6, 64, 72, 1), "shared_rhs", 4),
        ((6, 64, 40, 1), "shared_rhs", 2),
        ((6, 64, 32, 1), "", 2),
        ((6, 32, 64, 1), "shared_rhs", 2),
    ]


def test_rows_that_the_data_selects_are_counted_on_a_sample(tmp_path):
    net = Builder()
    found = net.add("WHERE", [net.input([3, 5])], [-1, 2], name="found", kind="int64")
    rows = net.add("CAST", [found], [-1, 2])
    net.add("FULLY_CONNECTED", [rows, net.weights(4, 2), -1], [-1, 4], DENSE)
    path = net.save(tmp_path)
    assert [x.reason for x in left_out(path)] == [f"{operations.UNKNOWN_SIZES} WHERE 'found'"]
    assert [x.shape for x in read_layers(path, inputs={"x": np.eye(3, 5)})] == [(3, 4, 2, 1)]


def test_range_of_heights_follows_the_convolutions_rows(tmp_path):
    net = Builder()
    strided = schema.Conv2DOptionsT(strideW=2, strideH=2)
    inputs = [net.input([1, -8, 6, 4]), net.weights(16, 1, 1, 4), net.weights(16)]
    net.add("CONV_2D", inputs, [1, -4, 3, 16], strided)
    layers = read_layers(net.save(tmp_path), dims={"x:1": range(40, 101)})
    rows = [(x.span.low.m, x.span.high.m) if x.span else (x.shape.m,) * 2 for x in layers]
    assert all(any(low <= 3 * height <= high for low, high in rows) for height in range(20, 51))
    assert len(rows) < 8 and all(high < 1.3 * low for low, high in rows)
