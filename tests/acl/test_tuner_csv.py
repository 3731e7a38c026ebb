from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gemm_tuner.acl.tuner_csv import is_tuner_csv, read_tuner_layers
from gemm_tuner.acl.tuner_csv.keys import tuner_keys
from gemm_tuner.acl.tuner_csv.layers import interpret_keys
from gemm_tuner.acl.tuner_csv.table import read_tuner_table
from gemm_tuner.problem.device import ARM_DOT
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.problem.geometry import Role
from tests.acl.models import G610, native, reshaped, rhs_only

DATA = Path(__file__).parent / "data" / "acl-tuner"
F32, F16, Q8 = DataType


def gemm(sizes, data_type, config, **variant):
    return Layer(Shape(*sizes), data_type, Variant(**variant), default_config=config)


def conv(width, height, n, k, b, data_type, config, **variant):
    sizes = width * height, n, k, b
    return gemm(sizes, data_type, config, shared_rhs=True, out_width=width, **variant)


RELU = {"bias": True, "activation": True}
TWELVE = [
    gemm((96, 64, 128), F32, rhs_only(2, 2, 4, 8, 1, 1, 0)),
    gemm((96, 64, 128), F16, rhs_only(2, 2, 8, 32, 1, 1, 0)),
    gemm((200, 48, 80, 3), F32, rhs_only(2, 4, 8, 2, 0, 1, 1)),
    gemm((48, 40, 64, 2), F32, native(1, 1, 1), constant_rhs=False),
    gemm((1, 1000, 512), F32, rhs_only(1, 4, 8, 16, 1, 0, 1), bias=True, shared_rhs=True),
    gemm((1, 1000, 512), Q8, rhs_only(1, 4, 16, 250, 1, 1, 0)),
    conv(14, 14, 64, 288, 1, F32, rhs_only(2, 2, 4, 8, 1, 1, 0), **RELU),
    conv(14, 14, 64, 288, 1, Q8, rhs_only(4, 4, 16, 16, 1, 1, 0)),
    conv(14, 14, 40, 216, 1, Q8, rhs_only(4, 4, 16, 10, 1, 1, 0), signed=True),
    conv(14, 10, 48, 144, 1, F16, rhs_only(2, 2, 8, 24, 1, 1, 0), **RELU),
    conv(7, 7, 160, 96, 1, F32, rhs_only(2, 2, 4, 8, 1, 1, 0), bias=True, pointwise=True),
    conv(7, 7, 160, 96, 1, Q8, rhs_only(4, 4, 16, 40, 1, 1, 0), pointwise=True),
]
RESHAPED = reshaped(4, 4, 4, 3, 2, 1, 0, 0, 0)
# As ACL v23.11's operators named these kernels.
OTHER_STRATEGIES = {
    conv(6, 5, 24, 72, 2, F32, RESHAPED, **RELU): [
        "gemm_reshape_lhs_matrix_f32_864_3_2_4_4_3_true_true_g610_MP2",
        "gemm_mm_reshaped_lhs_t_rhs_nt_add_bias_broadcast_bias_3do_fused_activation_f32"
        "_6_24_72_5_4_4_4_3_2_true_false_g610_MP2",
    ],
    conv(7, 5, 24, 16, 3, F32, RESHAPED, bias=True, pointwise=True): [
        "gemm_reshape_lhs_matrix_3d_f32_192_3_3_4_4_3_true_true_g610_MP2",
        "gemm_mm_reshaped_lhs_t_rhs_nt_add_bias_broadcast_bias_3do_f32"
        "_7_24_16_5_4_4_4_3_2_true_false_g610_MP2",
    ],
    conv(6, 5, 24, 72, 2, Q8, native(2, 4, 8), constant_rhs=False): [
        "gemmlowp_matrix_a_reduction_72_30_2_midgard_MP2",
        "gemmlowp_mm_native__3do_6_24_72_5_2_4_8_g610_MP2",
        "gemmlowp_offset_contribution_quantize_down_fixedpoint_24_6_5_midgard_MP2",
    ],
}
LOWP = "gemmlowp_mm_reshaped_only_rhs_t_fused_output_stage_fixedpoint__{}_4_4_16_8_true_g610_MP2"


def keys_of(layer, device=G610):
    return tuner_keys(layer.run_with(layer.default_config), "g610", device, layer.tuner_key)


def csv_of(tmp_path, *keys):
    path = tmp_path / "tuner.csv"
    path.write_text("lws\n" + "".join(f"{key};8;1;1\n" for key in keys))
    return path


def test_keys_of_known_layers_are_exactly_acls():
    real = {key for key in read_tuner_table(DATA / "defaults.csv").rows if "im2col" not in key}
    assert {key for layer in TWELVE for key in keys_of(layer).values()} == real


def test_real_keys_read_back_as_the_known_layers():
    layers = read_tuner_layers(DATA / "defaults.csv")
    assert len(layers) == 12
    assert {replace(layer, tuner_key="") for layer in layers} == set(TWELVE)
    assert all(layer.tuner_key == keys_of(layer)[Role.GEMM] for layer in layers)


@pytest.mark.parametrize(("layer", "keys"), OTHER_STRATEGIES.items())
def test_helper_kernels_have_acls_keys_and_reveal_the_batch(layer, keys):
    assert list(keys_of(layer).values()) == keys
    [reading] = interpret_keys(keys)
    assert replace(reading.layer, tuner_key="") == layer
    assert not any("batch" in assumption for assumption in reading.assumptions)


def test_dot_product_extension_shows_in_the_keys():
    keys = keys_of(TWELVE[5], replace(G610, extensions=(ARM_DOT,)))
    assert keys[Role.ROW_SUMS] == "gemmlowp_matrix_a_reduction_dot8_512_1_1_midgard_MP2"
    assert "fixedpoint__dot8_1_1000_" in keys[Role.GEMM]
    assert interpret_keys(keys.values())[0].layer.variant == TWELVE[5].variant


def test_key_that_acl_once_wrote_tells_a_full_bias_matrix(tmp_path):
    key = "gemm_mm_reshaped_only_rhs_t_no_pad_y_add_bias_f32_96_64_128_1_2_2_4_8_true_g610_MP2"
    [layer] = read_tuner_layers(csv_of(tmp_path, key))
    assert keys_of(layer)[Role.GEMM] == key


def test_every_assumption_is_said(caplog):
    read_tuner_layers(DATA / "defaults.csv")
    assert "4 of 12 layers, assumed batch size 1" in caplog.text
    assert "1 of 12 layers, assumed 1×1 NHWC" in caplog.text
    assert "2 of 12 layers, assumed unsigned" in caplog.text


def test_given_batch_reaches_only_the_layers_whose_keys_lack_it(caplog):
    layers = read_tuner_layers(DATA / "defaults.csv", batch=4)
    batches = {(x.shape.k, x.data_type): x.shape.b for x in layers if x.variant.out_width}
    assert [key for key, b in batches.items() if b == 1] == [(216, Q8), (288, Q8)]
    assert list(batches.values()).count(4) == 4
    assert "batch size" not in caplog.text


@pytest.mark.parametrize(
    ("neighbour", "shape", "variant"),
    [
        ("", (20, 32, 16, 3), "signed row_sums=0"),
        ("gemmlowp_matrix_a_reduction_16_20_3_midgard_MP2", (20, 32, 16, 3), ""),
        ("im2col3x3_nchw_qasymm8_1_16_20_nchw_g610_MP2", (20, 32, 16, 3), "shared_rhs row_sums=0"),
        (
            "im2col3x3_nhwc_qasymm8_signed_1_27_99_nhwc_g610_MP2",
            (60, 32, 16, 1),
            "shared_rhs signed row_sums=0 out_width=20 pointwise",
        ),
    ],
)
def test_other_kernels_decide_what_an_8_bit_key_means(neighbour, shape, variant):
    [reading] = interpret_keys([LOWP.format("20_32_16_3"), neighbour])
    assert (reading.layer.shape, str(reading.layer.variant)) == (shape, variant)


def test_mmul_rows_and_rows_of_a_second_run_are_reported(tmp_path, caplog):
    first = keys_of(TWELVE[0])[Role.GEMM]
    mmul = "gemm_mm_reshaped_only_rhs_nt_mmul_f32_96_64_128_4_4_g715_MP2"
    [layer] = read_tuner_layers(csv_of(tmp_path, first, first.replace("2_2_4", "4_2_4"), mmul))
    assert layer.default_config == TWELVE[0].default_config
    assert "left out 1 GEMM" in caplog.text and "several runs" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lws\nkey_MP2;1;1;1\nkey_MP2;1;1\n", "line 3: expected key;x;y;z"),
        ("lws wbsm\nkey_MP2;1;1;1\n", "line 2: expected key;x;y;z;wbsm"),
        ("Title\nlws\ngemm\t_mm_MP2;1;1;1\n", "line 3: expected a key with no tab"),
        ("lws\nkey_MP2;1;1;1\n", "at least one GEMM"),
    ],
)
def test_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "tuner.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_tuner_layers(tmp_path / "tuner.csv")


def test_tuner_csv_is_told_from_shapes_with_or_without_its_header(tmp_path):
    rows = (DATA / "defaults.csv").read_text()
    texts = {rows: True, rows[4:]: True, "m;n;k;lws\n1;2;3;4\n": False, "1;2;3;4\n": False}
    for text, verdict in texts.items():
        (tmp_path / "file").write_text(text, newline="\r\n")
        assert is_tuner_csv(tmp_path / "file") is verdict
    (tmp_path / "file").write_text("name,m,n,k\nconv_MP2,1,2,3\n")
    assert not is_tuner_csv(tmp_path / "file")


RESAVED = {
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "spreadsheet": lambda text: (text.replace("lws", "lws;;;") + ";;;\n").encode("utf-8-sig"),
    "commas": lambda text: text.replace(";", ",").encode(),
    "quoted": lambda text: ('"' + text.replace(";", '";"').replace("\n", '"\r"')[:-1]).encode(),
    "titled": lambda text: ("Board A, in May;;;\n\n" + text).encode(),
    "titled, with no header": lambda text: text.replace("lws", "Board A").encode(),
    "padded": lambda text: ("# G610\n" + text.replace(";", " ; ")).encode(),
}


@pytest.mark.parametrize("form", RESAVED)
def test_resaved_tuner_csv_gives_the_same_rows(tmp_path, form):
    text = (DATA / "defaults.csv").read_text()
    (path := tmp_path / "run.csv").write_bytes(RESAVED[form](text))
    assert is_tuner_csv(path)
    assert str(read_tuner_table(path)) == text


REAL_KEYS = list(read_tuner_table(DATA / "defaults.csv").rows)
WORDS = sorted({word for key in REAL_KEYS for word in key.split("_")} | {"0", "9" * 8, "9" * 30})


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(REAL_KEYS), st.integers(0, 30), st.sampled_from(WORDS))
def test_damaged_key_gives_a_sound_layer_or_none(key, index, word):
    words = key.split("_")
    words[index % len(words)] = word
    for layer, *_ in interpret_keys(["_".join(words)]):
        assert 0 < min(layer.shape) <= max(layer.shape) <= 10**8
        assert layer.shape.m % (layer.variant.out_width or 1) == 0
