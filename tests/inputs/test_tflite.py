import random

import pytest
from ai_edge_litert import schema_py_generated as schema

from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.inputs.models import operations, tflite_resize
from gemm_tuner.inputs.models.reader import read_model
from gemm_tuner.problem.errors import InputError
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
    assert [(item.name, item.reason, item.shape) for item in read_model(path).left_out] == [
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
    monkeypatch.setattr(tflite_resize, "TIME_LIMIT_S", 0)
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
