import shutil

import pytest

from gemm_tuner.inputs.layers import Inputs, named_gpu, read_layers
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.inputs.networks import latest
from gemm_tuner.problem.experiment import Config, Variant
from gemm_tuner.results.sources import load_one

MODEL = """m,n,k,count,bias,activation,shared_rhs,out_width,pointwise
96,64,128,24,0,0,0,0,0
196,64,288,6,1,1,1,14,0
49,160,96,6,1,0,1,7,1
"""
KEY = "gemm_mm_reshaped_only_rhs_t_no_pad_y_{}_2_2_4_8_true_g610_MP2;8;1;1\n"
TUNER = "lws\n" + "".join(
    map(
        KEY.format,
        (
            "f32_96_64_128_1",
            "add_bias_broadcast_bias_3do_fused_activation_f32_14_64_288_14",
            "add_bias_broadcast_bias_3di_3do_f32_7_160_96_7",
        ),
    )
)
RAN = Config.from_fields("reshaped_rhs_only", 2, 2, 4, 8, 1, 1, 0)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


def read_networks(paths):
    return Inputs(paths, ModelOptions()).on(named_gpu(None, None))


def in_one_run(paths):
    return read_layers(paths)


def in_turn(paths):
    return latest([read_networks(path) for path in paths]).layers


def counts(layers):
    return [(layer.network, layer.shape.m, layer.count) for layer in layers]


@pytest.mark.parametrize("read", [in_one_run, in_turn])
@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a/model.csv", "b/model.csv"], ["a/model", "b/model"]),
        (["a/v1/model.csv", "b/v1/model.csv"], ["a/v1/model", "b/v1/model"]),
        (["model.csv", "model.txt"], ["model.csv", "model.txt"]),
        (["a/first.csv", "b/second.csv"], ["first", "second"]),
    ],
)
def test_inputs_that_share_a_file_name_stay_apart(write, read, files, names):
    paths = [write(file, f"m,n,k,count\n8,8,8,{count}") for count, file in enumerate(files, 2)]
    assert counts(read(paths)) == [(names[0], 8, 2), (names[1], 8, 3)]


def test_file_named_like_a_shipped_network_is_another_network(write):
    layers = read_layers(["bert_tiny", write("bert_tiny.csv", "1,2,3,4")])
    assert [layers[0].network, layers[-1].network] == ["bert_tiny", "bert_tiny.csv"]


def test_resuming_doubles_no_count_although_the_file_moved_or_changed(write, tmp_path):
    path, other = write("a/model.csv", "m,n,k,count\n8,8,8,2"), write("other.csv", "9,9,9,1")
    runs = [read_networks(path), read_networks([path, other])]
    runs.append(read_networks(shutil.copytree(path.parent, tmp_path / "b") / path.name))
    assert counts(latest(runs).layers) == [("model", 8, 2), ("other", 9, 1)]
    runs.append(read_networks(write("a/model.csv", "m,n,k,count\n8,8,8,5")))
    assert counts(latest(runs).layers) == [("model", 8, 5), ("other", 9, 1)]


@pytest.mark.parametrize("read", [in_one_run, in_turn])
@pytest.mark.parametrize("order", [1, -1])
def test_model_with_its_tuner_csv_is_counted_once(write, read, order):
    layers = read([write("net.csv", MODEL), write("acl.csv", TUNER)][::order])
    assert counts(layers) == [("net", 96, 24), ("net", 196, 6), ("net", 49, 6)]
    assert all(layer.default_config == RAN and layer.tuner_key in TUNER for layer in layers)


def test_tuner_csv_adds_what_the_list_lacks_and_the_list_what_keys_leave_out(write):
    listed = "m,n,k,b,count,variant\n49,160,96,1,5,\n196,64,288,4,6,bias activation out_width=14"
    plain, batched, unlisted = read_layers([write("net.csv", listed), write("acl.csv", TUNER)])
    assert plain.variant == Variant(bias=True, shared_rhs=True, out_width=7, pointwise=True)
    assert (plain.count, batched.count, batched.shape.b, batched.default_config) == (5, 6, 4, RAN)
    assert counts([unlisted]) == [("acl", 96, 1)]


def test_folder_keeps_namesakes_apart(write, run_cli, tmp_path):
    table = write("table.csv", "m,n,k,strategy,m0,n0,k0,gemm_us\n8,8,8,native,1,4,4,9")
    configs = write("configs.csv", "1,4,4")
    for folder, count in ("a", 2), ("b", 3), ("a", 2):
        shapes = write(f"{folder}/model.csv", f"m,n,k,count\n8,8,8,{count}")
        arguments = "-s", "native", "-c", configs, "--replay", table, "-o", tmp_path / "out"
        done = run_cli("sweep", "-g", shapes.name, *arguments, cwd=shapes.parent)
        assert done.returncode == 0, done.stderr
    assert counts(load_one(tmp_path / "out").layers) == [("a/model", 8, 2), ("b/model", 8, 3)]
