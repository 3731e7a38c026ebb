"""Adding to a file that is there, and keeping within ACL's limits."""

import json
import shutil
from itertools import product
from pathlib import Path
from random import Random

import pandas as pd
import pytest
from msgspec.structs import replace

from gemm_tuner import api
from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.mlgo.trees import KINDS, OPERATORS, TreeKey
from gemm_tuner.acl.mlgo.write import Fork, format_mlgo
from gemm_tuner.acl.operators import declining
from gemm_tuner.export import trees
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.export.summary import Reason
from gemm_tuner.heuristic.model import save_model
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Strategy, Variant
from gemm_tuner.problem.geometry import Role
from tests.acl.models import model_of, native, reshaped, rhs_only
from tests.acl.test_mlgo import chain
from tests.tuning_files import chosen_configs

CASES = Path(__file__).parent / "data" / "mlgo-cases"
F32, _, Q8 = DataType
N, R, S = native(2, 4, 8), rhs_only(3, 8, 4, 2, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
A, B, C = (Layer(Shape(m, 64, 128)) for m in (96, 200, 300))


def runs(folder, *layers, target="g610"):
    return chosen_configs(folder, target, layers, raw=True)


def raw_answers(path, target, layers):
    answers = ask(read_mlgo(path), [target] * len(layers), layers)
    return [x.completed(layer.data_type) for x, layer in zip(answers, layers, strict=True)]


def contents(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def test_new_evidence_wins_and_the_rest_stays(tmp_path):
    export(model_of([(A, R), (B, S)]), tmp_path)
    export(model_of([(B, R), (C, S)]), tmp_path)
    assert runs(tmp_path, A, B, C) == [R, R, S]
    assert json.loads((tmp_path / "gemm_type_selection.json").read_text()) == {
        "96,64,128,1,f32": "ReshapedOnlyRHS",
        "200,64,128,1,f32": "ReshapedOnlyRHS",
        "300,64,128,1,f32": "Reshaped",
    }
    assert [*json.loads((tmp_path / "gemm_config_reshaped.json").read_text())] == [
        "300,64,128,1,f32"
    ]


@pytest.mark.parametrize(("settled", "config"), [(True, None), (False, S)])
def test_only_a_settled_layer_goes_back_to_acl(tmp_path, settled, config):
    export(model_of([(A, S)]), tmp_path)
    summary = export(model_of([(replace(A, default_config=R), R)], settled=settled), tmp_path)
    assert runs(tmp_path, A) == [config]
    assert ("1 not changed" in str(summary)) != settled


def test_answer_that_a_tuner_csv_passes_off_as_acls_own_stays(tmp_path):
    export(model_of([(A, R)]), tmp_path)
    export(model_of([(replace(A, default_config=R), R)]), tmp_path)
    assert runs(tmp_path, A) == [R]


def test_leaf_that_the_new_layer_does_not_read_stays(tmp_path):
    constant, changing = (Layer(A.shape, Q8, Variant(constant_rhs=x)) for x in (True, False))
    export(model_of([(changing, N)]), tmp_path)
    export(model_of([(constant, R)]), tmp_path)
    assert runs(tmp_path, constant, changing) == [R, N]


def test_older_answer_that_harms_a_known_layer_is_taken_back(tmp_path):
    changing = Layer(A.shape, variant=Variant(constant_rhs=False))
    export(model_of([(A, R._replace(export_image=1))]), tmp_path)
    export(model_of([(B, R)], unmeasured=[changing]), tmp_path)
    assert query(tmp_path, changing)["decided_by"].item() == "acl"


def test_wider_cover_fills_only_what_the_older_file_leaves_open(tmp_path):
    export(model_of([(A, R)], general=R), tmp_path, cover="near")
    export(model_of([(C, R)], general=S), tmp_path, cover="all")
    assert runs(tmp_path, A, (97, 64, 128), C, (9000, 64, 128)) == [R, R, R, S]


def test_other_gpu_keeps_its_trees_and_its_tables_move_to_a_subfolder(tmp_path):
    export(model_of([(A, R)]), tmp_path)
    table = (tmp_path / "gemm_type_selection.json").read_text()
    export(model_of([(A, S)], Device("Mali-G76")), tmp_path)
    assert runs(tmp_path, A) + runs(tmp_path, A, target="g76") == [R, S]
    assert (tmp_path / "g610" / "gemm_type_selection.json").read_text() == table
    assert not list(tmp_path.glob("*.json"))


def test_replace_starts_afresh(tmp_path):
    older = [model_of([(A, R)]), model_of([(A, S)], Device("Mali-G76"))]
    export(older, tmp_path / "a")
    for folder in "ab":
        export(model_of([(B, S)]), tmp_path / folder, replace=True)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize("name", ["heuristics.mlgo", "acl_tuner.csv", "gemm_config_native.json"])
def test_damaged_older_file_is_neither_lost_nor_added_to(tmp_path, name):
    export(model_of([(A, R)]), tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text() + "x;1")
    older = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}.*--replace"):
        export(model_of([(B, S)]), tmp_path)
    assert contents(tmp_path) == older
    assert runs(export(model_of([(B, S)]), tmp_path, replace=True), A, B) == [None, S]


def test_later_arguments_win_whether_files_or_models(run_cli, tmp_path):
    export(model_of([(A, R), (B, R)], sizes={Role.GEMM: (1, 2, 1)}), tmp_path / "first")
    save_model(model_of([(B, S), (C, S)]), tmp_path / "second.json")
    export(model_of([(A, R), (C, R)]), tmp_path / "third")
    sources = "first", "second.json", "third/heuristics.mlgo"
    done = run_cli("export", *sources, "-o", "out", cwd=tmp_path)
    assert Reason.OVERRULED in done.stdout, done.stderr
    assert runs(tmp_path / "out", A, B, C) == [R, S, R]
    rows = (tmp_path / "out" / "acl_tuner.csv").read_text().splitlines()
    assert [row[-5:] for row in rows if "only_rhs" in row] == ["8;2;1", "1;2;1", "8;2;1"]
    table = json.loads((tmp_path / "out" / "gemm_type_selection.json").read_text())
    assert [key for key in table if table[key] == "Reshaped"] == ["200,64,128,1,f32"]


def test_merging_one_by_one_gives_the_file_of_one_export(tmp_path):
    winners = [(Layer(Shape(m, 64, 128)), S if m % 3 else R) for m in range(8, 40)]
    for winner in winners:
        export(model_of([winner]), tmp_path / "a")
    whole = export(model_of(winners), tmp_path / "b").mlgo_path
    assert (tmp_path / "a" / whole.name).read_text() == whole.read_text()


@pytest.mark.parametrize("path", sorted(CASES.glob("accepted/*.mlgo")), ids=lambda x: x.stem)
def test_acls_own_cases_keep_their_answers(tmp_path, path):
    shutil.copy(path, tmp_path / "heuristics.mlgo")
    cases = pd.read_csv(path.with_suffix(".csv"))
    for (target, data_type), rows in cases.groupby(["target", "data_type"]):
        new, *others = dict.fromkeys(Layer(x, data_type) for x in rows[[*"mnkb"]].to_numpy())
        export(model_of([(new, R)]), tmp_path, target=target)
        assert runs(tmp_path, new, target=target) == [R]
        assert raw_answers(tmp_path, target, others) == raw_answers(path, target, others)


SIZES = 1, 2, 3, 64, 65, 10_001, 2**23 - 1, 2**23, 2**24 + 2
SHAPES = [Shape(*sizes) for sizes in product(SIZES, SIZES, SIZES[::2], (1, 2))]


def random_file(random):
    """Its thresholds lie exactly on the features of SHAPES."""
    features = feature_matrix(SHAPES)

    def node(leaves, depth):
        if not depth or random.random() < 0.1:
            return random.choice(leaves)
        axis = random.choice([*range(len(FEATURES)), *range(4)])
        threshold = float(random.choice(features)[axis])
        children = node(leaves, depth - 1), node(leaves, depth - 1)
        return Fork(FEATURES[axis], threshold, *children, random.choice(OPERATORS))

    values = [*Strategy], [N], [R._replace(m0=m0) for m0 in (1, 2)], [S._replace(m0=2)]
    rows = zip(KINDS, values, declining(F32), strict=True)
    forest = {TreeKey("g610", F32, kind): node([*own, *[x] * 2], 4) for kind, own, x in rows}
    return format_mlgo(dict(random.sample([*forest.items()], 3)), {"g610": 4})


@pytest.mark.parametrize("seed", range(12))
def test_any_file_keeps_its_answers_and_stops_growing(tmp_path, seed):
    random, layers = Random(seed), [Layer(shape) for shape in SHAPES]
    (path := tmp_path / "heuristics.mlgo").write_text(random_file(random))
    (other := tmp_path / "other.mlgo").write_text(random_file(random))
    older, later = (raw_answers(each, "g610", layers) for each in (path, other))
    winners = {layer: random.choice([R, S]) for layer in random.sample(layers, 30)}

    def kept():
        answers = zip(layers, raw_answers(path, "g610", layers), strict=True)
        return [own for layer, own in answers if layer not in winners]

    export(model := model_of([*winners.items()], general=R), tmp_path)
    assert runs(path, *winners) == [*winners.values()]
    assert kept() == [own for x, own in zip(layers, older, strict=True) if x not in winners]
    once = path.read_text()
    assert export(model, tmp_path).mlgo_path.read_text() == once
    export([other, model], tmp_path)
    rows = zip(layers, older, later, strict=True)
    assert kept() == [a if b == declining(F32) else b for x, a, b in rows if x not in winners]
    sizes = [export([other, model], tmp_path, cover="all").mlgo_path.stat().st_size for _ in "123"]
    assert sizes[2] <= sizes[1] <= sizes[0] * 1.1


def test_file_as_deep_as_acl_looks_is_added_to(tmp_path):
    text = chain(1002).replace("gemm-type,native", "gemm-type,reshaped", 1)
    (path := tmp_path / "heuristics.mlgo").write_text(text)
    layers = [Layer(Shape(m, 1, 2)) for m in (1, 2, 1001, 1002)]
    older = raw_answers(path, "g610", layers)
    export(model_of([(A, S)]), tmp_path)
    assert raw_answers(path, "g610", layers) == older and runs(path, A) == [S]


@pytest.mark.parametrize("cover", ["measured", "all"])
def test_file_past_acls_limit_drops_the_layers_that_are_worth_least(tmp_path, monkeypatch, cover):
    export(model_of([(A, R)]), tmp_path)
    monkeypatch.setattr(trees, "MAX_NODES", 300)
    layers = [Layer(Shape(9 * x, 11 * x, 13 * x), count=x) for x in range(1, 60)]
    summary = export(model_of([(x, R) for x in layers], general=S), tmp_path, cover=cover)
    dropped = len(summary.left_out)
    assert 30 < dropped < 45 and {each.reason for each in summary.left_out} == {Reason.NO_ROOM}
    assert runs(tmp_path, *layers, A) == [None] * dropped + [R] * (60 - dropped)
    assert max(len(tree.values) for tree in read_mlgo(tmp_path).values()) <= 300
    assert ("only the measured shapes" in str(summary)) == (cover == "all")


@pytest.fixture
def tune(tmp_path):
    rows = (f"{m},64,128,reshaped_rhs_only,3,8,4,2,1,1,90" for m in (96, 200))
    header = "m,n,k,strategy,m0,n0,k0,h0,interleave_rhs,transpose_rhs,gemm_us"
    (table := tmp_path / "table.csv").write_text("\n".join([header, *rows]))
    choice = api.RunnerChoice(replay=table, target="g76", acl_version="v24.08")
    return lambda layer, **options: api.tune(layer, tmp_path / "t", choice=choice, **options)


def test_tune_adds_to_a_file_with_no_journal_unless_told_to_replace(tmp_path, tune):
    export(model_of([(C, S)]), tmp_path / "t", target="g76")
    assert runs(tune(A), A, B, C, target="g76") == [R, None, S]
    assert runs(tune(B, replace=True), A, B, C, target="g76") == [None, R, None]


def test_export_of_a_run_takes_its_gpu_release_and_folder(tmp_path, tune):
    summary = export(tune(A))
    assert (summary.folder, str(summary.acl_version)) == (tmp_path / "t", "v24.08")
    assert [each.target for each in summary.exported] == ["g76"]
