"""`--dim seq=1..N`: which sizes are measured, and what the files answer between them."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from onnx import numpy_helper, parser

from gemm_tuner.acl.defaults import default_config
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.tuner_csv.table import read_tuner_table
from gemm_tuner.export import regions
from gemm_tuner.export.folder import export
from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape, Span, Variant
from gemm_tuner.problem.geometry import Role, global_size
from gemm_tuner.tune.run import tune
from tests.search.landscape import CONFIGS, time_us
from tests.sweep.simulated import SimulatedRunner
from tests.tuning_files import chosen_configs

BLOCK = """block (float[batch, seq, 256] x, float[1, 256] z) => (y, fixed) {
    h = MatMul(x, w)  turned = Transpose<perm = [0, 2, 1]>(h)  y = MatMul(h, turned)
    fixed = MatMul(z, w) }"""
SOME_CONFIGS = [x for x in CONFIGS if x.k0 == 8 and x.interleave_rhs and not x.transpose_rhs]


@pytest.fixture
def block(tmp_path):
    model = parser.parse_model('<ir_version: 9, opset_import: ["": 17]>' + BLOCK)
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((256, 128), "f"), "w"))
    onnx.save(model, path := tmp_path / "block.onnx")
    return path


def dense(m):
    return Layer(Shape(m, 128, 256), variant=Variant(shared_rhs=True))


@pytest.mark.parametrize(
    ("batch", "sizes"), [(1, range(1, 513)), (3, range(512, 0, -1)), (5, range(8, 999, 8))]
)
def test_each_size_has_a_measured_one_that_acl_launches_alike(block, batch, sizes):
    layers = [x for x in read_layers(block, dims={"batch": batch, "seq": sizes}) if x.name == "h"]
    assert len(layers) <= 36
    for size in sizes:
        own = dense(batch * size)
        (layer,) = (x for x in layers if (x.span or Span(x.shape, x.shape)).holds(own.shape))
        for m0 in range(1, 9):
            config = CONFIGS[0]._replace(m0=m0)
            assert len({global_size(x.run_with(config), Role.GEMM) for x in (layer, own)}) == 1


def test_sizes_that_move_together_span_together_and_read_back(block, run_cli, tmp_path):
    done = run_cli("shapes", block, "--dim", "batch=1", "--dim", "seq=1,65..96", "--matmul")
    (printed := tmp_path / "printed.csv").write_text(done.stdout)
    layers = read_layers(printed)
    assert layers == read_layers(block, dims={"batch": 1, "seq": [1, range(65, 97)]}, matmul=True)
    assert [str(x.span) for x in layers if x.network == "block batch=1 seq=65..80"] == [
        *("65..80,128,256,1", "65..80,65..80,128,1", "None")
    ]
    printed.write_text(done.stdout.replace("65..80,128", "75..80,128"))
    with pytest.raises(InputError, match="span: expected one that holds 73,128,256,1"):
        read_layers(printed)


@pytest.mark.parametrize("sizes", ["9..1", "1..", "1..5:0", "1...5", "1..100000001"])
def test_bad_range_is_refused(block, run_cli, sizes):
    done = run_cli("shapes", block, "--dim", "batch=1", "--dim", f"seq={sizes}")
    assert done.returncode == 2 and "--dim" in done.stderr


def test_files_answer_for_every_size_in_the_range_and_no_other(plug_in, block, tmp_path):
    plug_in()
    dims, folder = {"batch": 1, "seq": range(1, 257)}, tmp_path / "out"
    tuning = tune(block, folder, dims=dims, configs=SOME_CONFIGS)
    layers = [dense(m) for m in dims["seq"]]
    chosen = chosen_configs(folder, "g610", layers)
    for layer, config in zip(layers, chosen, strict=True):
        acls = default_config(layer, Gpu("g610"))
        best_us = min(time_us(layer.run_with(each)) for each in (acls, *SOME_CONFIGS))
        assert time_us(layer.run_with(config or acls)) < 1.03 * best_us
    assert chosen_configs(folder, "g610", [dense(257), Layer(Shape(99, 129, 256))]) == [None] * 2
    keys = filter(None, map(parse_gemm_key, read_tuner_table(folder / "acl_tuner.csv").rows))
    claimed = {(m, config) for m, config in enumerate(chosen, 1) if config}
    assert len(claimed) > 200 and claimed <= {(key.height, key.config) for key in keys}
    assert tuning.devices[0].gains.layers["count"].tolist()[:2] == [2, 1]  # alternatives, not 33

    sizes = [export(folder / "model.json", folder).mlgo_path.stat().st_size for _ in range(4)]
    assert sizes[-1] == sizes[-2], "the file grows with each export"
    tune(Layer(Shape(64, 64, 64)), tmp_path / "other", configs=SOME_CONFIGS)
    export(tmp_path / "other/model.json", folder)
    assert chosen_configs(folder, "g610", layers) == chosen


def test_span_is_claimed_only_with_its_winner_and_spares_measured_shapes(plug_in, block, tmp_path):
    def acls_own_wins_above_80(experiment):
        own = default_config(replace(dense(1), shape=experiment.shape), Gpu("g610"))
        return time_us(experiment) / (
            100 if experiment.shape.m > 80 and experiment.config == own else 1
        )

    dims, folder = {"batch": 1, "seq": range(65, 97)}, tmp_path / "out"
    plug_in()
    tune(block, folder, dims=dims, configs=SOME_CONFIGS)
    tune(dense(70), tmp_path / "one", configs=[x._replace(h0=8) for x in SOME_CONFIGS])
    (measured,) = chosen_configs(tmp_path / "one", "g610", [dense(70)])
    export(tmp_path / "one/model.json", folder)
    plug_in(SimulatedRunner(time_us=acls_own_wins_above_80))
    export(tune(block, tmp_path / "new", dims=dims, configs=SOME_CONFIGS).model_paths, folder)
    answers = chosen_configs(folder, "g610", [dense(m) for m in (65, 70, 80, 81, 96)])
    assert answers[0] == answers[2] and all(a != b for a, b in pairwise(answers[:4]))
    assert measured and (answers[1], answers[3:]) == (measured, [None, None])


def test_where_spans_with_a_constant_and_a_changing_rhs_cross_acl_decides(plug_in, tmp_path):
    plug_in()
    row = Layer(Shape(73, 70, 64), span=Span(Shape(65, 70, 64), Shape(80, 70, 64)))
    square = Span(Shape(65, 65, 64), Shape(80, 80, 64))
    scores = Layer(Shape(73, 73, 64), variant=Variant(constant_rhs=False), span=square)
    tune([row, scores], tmp_path, budget="5%")
    asked = [replace(scores, shape=Shape(size, size, 64)) for size in (66, 70, 80)]
    assert [bool(x) for x in chosen_configs(tmp_path, "g610", asked)] == [True, False, True]


def test_spans_that_do_not_fit_leave_the_measured_layers(plug_in, block, tmp_path, monkeypatch):
    plug_in()
    monkeypatch.setattr(regions, "_MAX_STEPS", 5)
    tuning = tune(block, tmp_path, dims={"batch": 1, "seq": range(65, 97)}, configs=SOME_CONFIGS)
    assert [bool(x) for x in chosen_configs(tmp_path, "g610", [dense(73), dense(74)])] == [
        True,
        False,
    ]
    assert "covers only the measured shapes" in str(tuning)
