"""On what real programs wrote: ACL v52.3.0's graph programs, and ExecuteNetwork of Arm NN 23.08."""

import json
import re
from pathlib import Path

import pytest

from gemm_tuner.acl.launches.armnn import parse_armnn_output
from gemm_tuner.acl.launches.benchmark_json import parse_graph_json
from gemm_tuner.acl.launches.layers import labelled, launched_layers
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.inputs.layers import read_layers, shapes
from gemm_tuner.problem.errors import InputError
from gemm_tuner.program.runs import NO_ANSWERS, Files, Program

DATA = Path(__file__).parent / "data"


def counts(*names):
    return {x.shape[:3]: x.count for x in read_layers([DATA / name for name in names])}


def test_counts_are_the_networks_own_although_layers_look_alike():
    known = {}
    for layer in read_layers("mobilenet_v2"):
        known[layer.shape[:3]] = known.get(layer.shape[:3], 0) + layer.count
    found = counts("mobilenet_v2.csv", "mobilenet_v2.json")
    assert found.pop((1, 1001, 1280)) == known.pop((1, 1000, 1280))
    assert found == {**known, (12544, 32, 27): 1}  # a GEMM in the graph program alone
    assert counts("mobilenet_v2.json", "mobilenet_v2.csv").items() > found.items()


def test_row_sums_count_towards_their_layer():
    path = DATA / "mobilenet_qasymm8_cpu.json"
    [test] = json.loads(path.read_text())["tests"].values()
    times = {key: each["raw"][0] for key, each in test["measurements"].items() if "#" in key}
    first = sum(time for key, time in times.items() if key.endswith((" #1", " #2")))
    table = shapes([path.with_suffix(".csv"), path])
    assert table["share"][0] == pytest.approx(first / sum(times.values()), rel=1e-3)
    assert table["count"].tolist() == [1, 1, 1, 1, 1, 1, 1, 5, 1, 1, 1]


def test_the_printed_table_reads_back_with_its_counts(run_cli, tmp_path):
    done = run_cli("shapes", DATA / "mobilenet_v2.csv", DATA / "mobilenet_v2.json")
    assert "tunable GEMMs take 81%" in done.stderr
    (tmp_path / "layers.csv").write_text(done.stdout)
    assert counts(tmp_path / "layers.csv") == counts("mobilenet_v2.csv", "mobilenet_v2.json")


def test_a_graph_nodes_name_and_a_windows_shell_change_nothing(tmp_path):
    text = (DATA / "mobilenet_v2.json").read_text()
    named = text.replace("OpenCLTimer/", "OpenCLTimer/block 1/conv/")
    (tmp_path / "times.json").write_text(named + "\r\n", "utf-16")
    assert parse_graph_json(named) == parse_graph_json(text)
    assert sum(counts("mobilenet_v2.csv", tmp_path / "times.json").values()) == 36


def test_arm_nns_first_inference_and_its_kernels_that_run_once_are_left_out():
    inference = parse_armnn_output((DATA / "tiny_uint8.stdout").read_text())
    assert [x.label.name for x in inference.kernels[:2]] == [
        "im2col3x3_nhwc",
        "gemmlowp_matrix_a_reduction",
    ]
    assert inference.gemms()[0].time_us == pytest.approx(3.801 + 34.517, abs=0.01)
    assert len(counts("tiny_uint8.csv", "tiny_uint8.stdout")) == 5


def test_an_lstms_times_get_back_the_names_that_arm_nn_mixed_up():
    inference = parse_armnn_output((DATA / "lstm_f32.stdout").read_text())
    assert min(x.time_us for x in inference.gemms()) > 1.5  # activations take a third of that
    steps = {(1, 64, 104): 18, (1, 64, 40): 6, (1, 64, 64): 6}
    assert counts("lstm_f32.csv", "lstm_f32.stdout") == {**steps, (1, 12, 384): 1}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["mobilenet_v2.json"], "expected the tuner CSV of the same program"),
        (["lstm_f32.csv", "mobilenet_v2.json"], "36 GEMM launches, of which 0 have a row"),
    ],
)
def test_times_need_their_own_tuner_csv(names, message):
    with pytest.raises(InputError, match=message):
        counts(*names)


@pytest.mark.parametrize("name", ["mobilenet_v2.json", "tiny_uint8.stdout"])
def test_a_file_that_is_cut_short_is_named(name, tmp_path):
    (tmp_path / name).write_text((DATA / name).read_text()[:9000])
    with pytest.raises(InputError, match=f"{name}: .*cut short"):
        counts(Path(name).with_suffix(".csv"), tmp_path / name)


@pytest.mark.parametrize("kind", ["graph", "armnn"])
def test_local_sizes_tell_look_alikes_apart_whatever_their_times(network, kind):
    network.set(batch=3, factors={"512 2,2,4": 0.1})
    with Program(network.command(kind)) as program:
        table = labelled(program.tune(Files(NO_ANSWERS, TunerTable())))
        launched = launched_layers(table, program.time(Files(NO_ANSWERS, table)))
    found = [(*x.layer.shape[2:], x.places, x.is_guess) for x in launched]
    assert found == [
        (27, 3, (0,), False),
        (384, 3, (1, 4), False),
        (64, 36, (2, 5), False),
        (512, 3, (3,), False),
        (384, 3, (6,), False),
    ]


def test_the_stand_in_writes_the_keys_that_acl_wrote(network):
    with Program(network.command()) as program:
        keys = program.tune(Files(NO_ANSWERS, TunerTable())).rows
    real = read_tuner_table(DATA / "squeezenet.csv").rows
    assert sum(key in real for key in keys if re.match("gemm", key)) == 4
