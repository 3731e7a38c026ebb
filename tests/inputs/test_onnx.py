import random
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.inputs.models import operations
from gemm_tuner.problem.errors import InputError, TunerError
from tests.inputs.models import left_out

# Its shapes are computed as exporters do it, in a way that stops ONNX's own shape inference.
ENCODER = """
encoder (float[batch, sequence, 32] x) => (float[?, ?, ?] out)
<int64[2] heads = {4, 8}, int64[1] any = {-1}, int64[1] one = {1}> {
    product = MatMul(x, square)
    query = Add(offset, product)
    lead = Shape<end = 2>(query)
    wanted = Concat<axis = 0>(lead, heads)
    open = Equal(wanted, any)
    target = Where(open, one, wanted)
    split = Reshape(query, target)
    left = Transpose<perm = [0, 2, 1, 3]>(split)
    right = Transpose<perm = [0, 2, 3, 1]>(split)
    scores = MatMul(left, right)
    mixed = MatMul(scores, left)
    flat = Concat<axis = 0>(lead, any)
    joined = Reshape(mixed, flat)
    again = MatMul(joined, square)
    biased = Add(again, offset)
    turned = Transpose(wide)
    hidden = MatMul(biased, turned)
    out = Relu(hidden)
}"""
ENCODER_WEIGHTS = {"square": (32, 32), "offset": (32,), "wide": (128, 32)}


@pytest.fixture
def save(tmp_path):
    def save(text, **weights):
        header = '<ir_version: 9, opset_import: ["": 17, "com.microsoft": 1, "local": 1]>'
        model = parser.parse_model(header + text)
        for name, value in weights.items():
            array = np.zeros(value, np.float32) if isinstance(value, tuple) else value
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        onnx.save(model, path := tmp_path / "net.onnx")
        return path

    return save


def described(path, *arguments):
    return [
        f"{layer.shape} {layer.data_type} ×{layer.count} {layer.variant}".strip()
        for layer in read_layers(path, *arguments)
    ]


def test_transformer_has_its_layers_for_each_size(save):
    path = save(ENCODER, **ENCODER_WEIGHTS)
    assert described(path, None, {"batch": 2, "sequence": [1, 5]}) == [
        *("2,32,32,1 f32 ×2 bias shared_rhs", "2,128,32,1 f32 ×1 activation shared_rhs"),
        *("10,32,32,1 f32 ×2 bias shared_rhs", "10,128,32,1 f32 ×1 activation shared_rhs"),
    ]
    items = left_out(path, dims={"batch": 2, "sequence": 5})
    assert [(item.name, item.reason, item.shape) for item in items] == [
        ("scores", operations.MATMUL, (5, 5, 8, 8)),
        ("mixed", operations.MATMUL, (5, 8, 5, 8)),
    ]


def test_standard_operators_may_be_imported_under_their_long_name(save):
    model = onnx.load(path := save("g (float[4, 8] x) => (y) { y = MatMul(x, w) }", w=(8, 5)))
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, path)
    assert described(path) == ["4,5,8,1 f32 ×1 shared_rhs"]


@pytest.mark.parametrize(("arguments", "body"), [("x, x", "Relu(a)"), ("x", "local.f(a)")])
def test_function_that_cannot_be_inlined_is_refused(save, arguments, body):
    text = f"""g (float[4, 8] x) => (y) {{ y = local.f({arguments}) }}
    <domain: "local", opset_import: ["": 17, "local": 1]> f(a) => (b) {{ b = {body} }}"""
    with pytest.raises(InputError, match="well-formed functions"):
        read_layers(save(text))


def test_matmul_adds_attention_as_gemms_whose_rhs_changes(save):
    path, dims = save(ENCODER, **ENCODER_WEIGHTS), {"batch": 2, "sequence": 5}
    assert not left_out(path, dims=dims, matmul=True)
    layers = read_layers(path, dims=dims, matmul=True)
    assert [(x.name, x.shape, str(x.variant)) for x in layers if x.shape.b > 1] == [
        ("scores", (5, 5, 8, 8), "constant_rhs=0"),
        ("mixed", (5, 8, 5, 8), "constant_rhs=0"),
    ]


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"batch": 1}, "none for sequence; add --dim sequence=SIZE"),
        ({"batch": 1, "sequence": 1, "seq": 2}, r"\(batch, sequence\); got seq"),
        ({"batch": 1, "sequence": -1}, "--dim sequence: expected whole numbers"),
        ({"batch": [*range(1, 99)], "sequence": range(1, 99)}, "at most 1000 combinations"),
        ({"batch": 10**5, "sequence": 10**5}, "layer 'product': expected sizes from 1"),
    ],
)
def test_bad_dimension_is_named(save, dims, message):
    with pytest.raises(InputError, match=message):
        read_layers(save(ENCODER, **ENCODER_WEIGHTS), dims=dims)


def test_convolutions_fuse_what_follows_only_them(save):
    text = """
    cnn (float[?, 16, 20, 28] x) => (float[?, ?] out) {
        a = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(x, wide)
        normal = BatchNormalization(a, row, row, row, row)
        b = Relu(normal)
        c = Conv(b, point, row)
        gate = Sigmoid(c)
        d = Mul(c, gate)
        e = Conv<pads = [1, 1, 1, 1]>(d, three)
        f = Conv<group = 48>(e, deep)
        g = ConvTranspose<strides = [2, 2]>(f, up)
        pooled = GlobalAveragePool(g)
        flat = Flatten(pooled)
        out = Gemm<transB = 1>(flat, dense)
    }"""
    kernels = {"wide": (48, 16, 3, 3), "point": (48, 48, 1, 1), "three": (48, 48, 3, 3)}
    path = save(text, **kernels, deep=(48, 1, 3, 3), up=(48, 4, 2, 2), row=(48,), dense=(10, 4))
    assert described(path, None, {"x:0": 2}) == [
        "140,48,144,2 f32 ×1 bias activation shared_rhs out_width=14",
        "140,48,48,2 f32 ×1 bias shared_rhs out_width=14 pointwise",
        "12,48,48,36 f32 ×2",
        "96,16,48,2 f32 ×1 shared_rhs out_width=12 pointwise",
        "2,10,4,1 f32 ×1 shared_rhs",
    ]
    assert described(path, "f16", {"x:0": 2})[2] == "140,48,432,2 f16 ×1 shared_rhs out_width=14"


def test_one_dimensional_convolution_is_an_image_of_one_line(save):
    text = "g (float16[1, 8, 100] x) => (y) { y = Conv<strides = [2], pads = [1, 1]>(x, w) }"
    path = save(text, w=np.zeros((16, 8, 3), np.float16))
    assert described(path) == ["50,16,24,1 f16 ×1 shared_rhs out_width=50"]


@pytest.mark.parametrize(
    ("kind", "zero_point", "variant"), [("int8", 0, " signed row_sums=0"), ("uint8", 7, "")]
)
@pytest.mark.parametrize(
    "body",
    [
        "y = MatMulInteger(x, w, zero, zero)",
        "y = QLinearMatMul(x, s, zero, w, s, zero, s, zero)",
        "a = DequantizeLinear(x, s, zero) b = DequantizeLinear(w, s, zero) y = MatMul(a, b)",
    ],
)
def test_each_form_of_quantisation_is_qasymm8(save, body, kind, zero_point, variant):
    weights = {"w": np.zeros((8, 4), kind), "zero": np.array(zero_point, kind), "s": ()}
    path = save(f"g ({kind}[3, 8] x) => (y) {{ {body} }}", **weights)
    assert described(path) == ["3,4,8,1 qasymm8 ×1 shared_rhs" + variant]
    assert described(path, "f32") == ["3,4,8,1 f32 ×1 shared_rhs"]


def test_onnx_runtimes_own_operators_are_understood(save):
    text = """
    g (float[1, 4, 6, 6] x) => (y) {
        a = com.microsoft.FusedConv<activation = "Relu">(x, kernel)
        q = QuantizeLinear(a, s, zero)
        sum = com.microsoft.QLinearAdd(q, s, zero, q, s, zero, s, zero)
        both = com.microsoft.QLinearConcat<axis = 1>(s, zero, sum, s, zero, q, s, zero)
        mean = com.microsoft.QLinearGlobalAveragePool<channels_last = 0>(both, s, zero, s, zero)
        flat = Flatten(mean)
        y = com.microsoft.QGemm<transB = 1>(flat, s, zero, w, s, zero, row, s, zero)
    }"""
    weights = {"w": np.zeros((10, 32), np.uint8), "row": np.zeros(10, np.int32)}
    path = save(text, **weights, kernel=(16, 4, 1, 1), s=(), zero=np.array(3, np.uint8))
    assert described(path) == [
        "36,16,4,1 f32 ×1 activation shared_rhs out_width=6 pointwise",
        "1,10,32,1 qasymm8 ×1 bias shared_rhs",
    ]


def test_quantised_weights_alone_leave_a_float_layer(save):
    text = "g (float[3, 8] x) => (y) { b = DequantizeLinear(w, s) y = MatMul(x, b) }"
    path = save(text, w=np.zeros((8, 4), np.int8), s=())
    assert described(path) == ["3,4,8,1 f32 ×1 shared_rhs"]


def test_layers_are_found_in_branches_and_functions_and_past_runtime_operators(save):
    text = """
    g (float[3, 8] x, bool which) => (out) {
        y = If(which) <
            then_branch = first () => (a) { a = MatMul(x, w) },
            else_branch = second () => (b) { b = local.Dense(x, w) }>
        z = com.microsoft.FastGelu(y)
        out = Gemm<transA = 1>(z, x)
    }
    <domain: "local", opset_import: ["": 17]>
    Dense (p, q) => (r) { r = MatMul(p, q) }"""
    assert described(save(text, w=(8, 4))) == [
        "3,4,8,1 f32 ×2 shared_rhs",
        "4,8,3,1 f32 ×1 shared_rhs constant_rhs=0",
    ]


def test_what_cannot_be_worked_out_is_listed(save):
    text = """
    g (float[3, 8] x) => (y) {
        found = NonZero(x)
        cast = Cast<to = 1>(found)
        turned = Transpose(cast)
        y = MatMul(turned, w)
        z = com.microsoft.Attention(x)
        h = GRU(x, w, w)
    }"""
    path = save(text, w=(2, 4))
    reasons = [item.reason for item in left_out(path)]
    assert "past NonZero" in reasons[0]
    assert reasons[1:] == [operations.unknown_operator("Attention"), operations.RECURRENT]
    with pytest.raises(InputError, match="expected a layer that ACL runs as a GEMM") as error:
        read_layers(path)
    assert f"1 left out: {operations.RECURRENT}" in str(error.value)


def test_weights_are_never_loaded(save):
    path = save("g (float[1, 2048] x) => (y) { y = MatMul(x, w) }", w=(2048, 2048))
    expected = described(path)
    tracemalloc.start()
    read_layers(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 20
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    (path.parent / "weights").unlink()
    assert described(path) == expected == ["1,2048,2048,1 f32 ×1 shared_rhs"]


def test_damaged_model_is_read_or_refused(save):
    path = save(ENCODER, square=(32, 32), offset=(32,), wide=(2, 32))
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for trial in range(150):
        content = bytearray(whole[: 37 * trial] if trial < 30 else whole)
        if trial >= 30:
            content[chance.randrange(900)] = chance.randrange(128)
        path.write_bytes(content)
        try:
            read_layers(path, dims={"batch": 1, "sequence": 2})
        except InputError:
            refused += 1
    assert 30 < refused < 150


def test_missing_package_names_the_extra(save, monkeypatch):
    monkeypatch.delitem(sys.modules, "gemm_tuner.inputs.models.onnx_model", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(TunerError, match=r"extra \[onnx\]"):
        left_out(Path("net.onnx"))


def test_command_prints_a_shapes_file_and_says_what_it_left_out(save, run_cli, tmp_path):
    path = save(ENCODER, **ENCODER_WEIGHTS)
    done = run_cli("shapes", path, "--dim", "batch=1", "--dim", "sequence=1,8", "-d", "f16")
    assert done.stdout.startswith("m,n,k,b,data_type,count,")
    assert "left out 'scores', 'mixed'" in done.stderr
    (printed := tmp_path / "printed.csv").write_text(done.stdout)
    assert read_layers(printed) == read_layers(path, "f16", {"batch": 1, "sequence": [1, 8]})


def test_each_combination_of_sizes_is_a_network_with_all_its_layers(save):
    text = "g (float[seq, 8] x, float[1, 8] z) => (a, b) { a = MatMul(x, w) b = MatMul(z, w) }"
    layers = read_layers(save(text, w=(8, 4)), dims={"seq": [1, 128]})
    assert [(x.network, x.shape.m, x.count) for x in layers] == [
        *(("net seq=1", 1, 2), ("net seq=128", 128, 1), ("net seq=128", 1, 1))
    ]


@pytest.mark.parametrize(
    "body",
    [
        "y = QLinearMatMul(x, s, zero, w, scales, zeros, s, zero)",
        "y = MatMulInteger(x, w, zero, zeros)",
        "a = DequantizeLinear(x, s) b = DequantizeLinear(w, scales) y = MatMul(a, b)",
    ],
)
def test_per_channel_dense_layer_is_left_out_unless_read_as_float(save, body):
    zeros = {"w": np.zeros((8, 4), "int8"), "zero": np.int8(0), "zeros": np.zeros(4, "int8")}
    path = save(f"g (int8[3, 8] x) => (y) {{ {body} }}", **zeros, s=(), scales=(4,))
    assert [item.reason for item in left_out(path)] == [operations.PER_CHANNEL]
    assert described(path, "f16") == ["3,4,8,1 f16 ×1 shared_rhs"]


def test_per_channel_convolution_of_unsigned_input_has_row_sums(save):
    text = "g (uint8[1, 8, 2, 2] x) => (y) { y = QLinearConv(x, s, u, w, scales, zeros, s, u) }"
    zeros = {"w": np.zeros((4, 8, 1, 1), "int8"), "u": np.uint8(0), "zeros": np.zeros(4, "int8")}
    (layer,) = read_layers(save(text, **zeros, s=(), scales=(4,)))
    assert (layer.variant.per_channel, layer.variant.row_sums) == (True, True)


@pytest.mark.parametrize(
    ("pad", "is_folded"),
    [
        ("Pad(x, all)", True),
        ("Pad(x, some, zero, axes)", True),
        ("Pad(x, all, one)", False),
        ('Pad<mode = "reflect">(x, all)', False),
    ],
)
def test_padding_with_zeros_is_folded_into_the_convolution(save, pad, is_folded):
    text = f"""g (float[1, 3, 224, 224] x) => (y)
    <int64[8] all = {{0, 0, 0, 0, 0, 0, 1, 1}}, int64[4] some = {{0, 0, 1, 1}},
     int64[2] axes = {{-2, -1}}, float zero = {{0}}, float one = {{1}}>
    {{ p = {pad} y = Conv<strides = [2, 2]>(p, w) }}"""
    model = onnx.load(path := save(text, w=(32, 3, 3, 3)))
    model.opset_import[0].version = 18
    onnx.save(model, path)
    assert [item.reason for item in left_out(path)] == [operations.DIRECT] * (not is_folded)


@pytest.mark.parametrize(("sizes", "layout"), [("6, 2", 0), ("2, 6", 1)])
def test_lstm_has_arm_nns_products_for_each_step_and_direction(save, sizes, layout):
    lstm = f'LSTM<direction = "bidirectional", hidden_size = 64, layout = {layout}>'
    text = f"g (float[{sizes}, 40] x) => (y) {{ y = {lstm}(x, w, r) }}"
    assert described(save(text, w=(2, 256, 40), r=(2, 256, 64))) == [
        "2,64,104,1 f32 ×36 bias shared_rhs",
        "2,64,40,1 f32 ×12 bias shared_rhs",
        "2,64,64,1 f32 ×12",
    ]


# As in a voice: the number of frames follows from the input's values, and from chance.
VOICE = """
voice (int64[1, tokens] ids, float[1] speed) => (sound)
<int64[1] width = {8}, float many = {1000}> {
    lengths = Cast<to = 1>(ids)
    first = MatMul(lengths, narrow)
    total = ReduceSum<keepdims = 0>(lengths)
    noise = RandomUniformLike(speed)
    jitter = Mul(noise, many)
    padded = Add(total, jitter)
    scaled = Mul(padded, speed)
    frames = Cast<to = 7>(scaled)
    sizes = Concat<axis = 0>(frames, width)
    spread = ConstantOfShape(sizes)
    mixed = Add(spread, speed)
    sound = MatMul(mixed, w)
}"""
SAMPLES = {"ids": np.array([[3, 4, 5]], np.int32), "speed": np.array([2.0])}


@pytest.fixture
def voice(save):
    return save(VOICE, narrow=(3, 2), w=(8, 4))


def test_sizes_that_depend_on_data_come_from_a_run_that_repeats(voice, run_cli, tmp_path):
    first, sound = read_layers(voice, inputs=SAMPLES)
    assert (first.shape, first.network) == ((1, 2, 3, 1), "net tokens=3")
    assert 24 <= sound.shape.m < 2024
    options = []
    for name, array in SAMPLES.items():
        np.save(tmp_path / f"{name}.npy", array)
        options += "--input", f"{name}={tmp_path / name}.npy"
    done = run_cli("shapes", voice, *options)
    assert f"\n{sound.shape},f32," in done.stdout and "reaches 100% of the mul" in done.stderr


def test_without_samples_the_message_names_the_options(voice, run_cli):
    said = run_cli("shapes", voice, "--dim", "tokens=3").stderr
    assert "add --input ids=FILE.npy --input speed=FILE.npy" in said
    assert "of the known multiply-adds; the work of 1 operation is unknown" in said


@pytest.mark.parametrize(
    ("changes", "dims", "message"),
    [
        ({"speed": None}, {}, "none for speed; add --input speed=FILE.npy"),
        (
            {"sped": np.ones(1), "ids": None, "speed": None},
            {"tokens": 3},
            r"\(ids, speed\); got sped",
        ),
        ({"speed": np.ones(2)}, {}, r"speed: expected the shape \(1\); got \(2,\)"),
        ({"ids": np.ones((1, 3)) / 2}, {}, "ids: expected values that fit int64; got float64"),
        ({"ids": __file__}, {}, "ids: expected an array of numbers that numpy.save wrote"),
        ({"ids": "missing.npy"}, {}, "No such file"),
        ({}, {"tokens": [3, 4]}, "ids: expected tokens = "),
        ({"speed": -np.ones(1)}, {}, "samples that ONNX Runtime can run the model on"),
    ],
)
def test_bad_sample_is_named(voice, changes, dims, message):
    samples = {name: x for name, x in (SAMPLES | changes).items() if x is not None}
    with pytest.raises(InputError, match=message):
        read_layers(voice, dims=dims, inputs=samples)


def test_sample_picks_the_branch_that_runs(save):
    text = """g (float[3, 8] x, bool which) => (y) { y = If(which) <
        then_branch = first () => (a) { a = MatMul(x, w) },
        else_branch = second () => (b) { c = MatMul(x, v) b = MatMul(c, w) }> }"""
    samples = {"x": np.ones((3, 8)), "which": np.array(True)}
    layers = read_layers(save(text, w=(8, 4), v=(8, 8)), inputs=samples)
    assert [(x.shape, x.count) for x in layers] == [((3, 4, 8, 1), 1)]
