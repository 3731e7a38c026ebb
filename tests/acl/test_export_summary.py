"""What an export takes, and what its summary and its load lines tell users."""

import pytest
from msgspec.structs import replace

from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.heuristic.model import save_model
from gemm_tuner.heuristic.train import Training
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape, Variant
from gemm_tuner.report.next_steps import loading
from tests.acl.models import G610, model_of, reshaped, rhs_only
from tests.tuning_files import chosen_configs

LAYER = Layer(Shape(96, 64, 128))
R, S = rhs_only(3, 8, 4, 64, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
MODEL = model_of([(LAYER, R)])
ON_CPU = model_of([(LAYER, R)], Device("cpu", compute_units=2))
TUNER_ON = "tuner(true)", "save_to_file", "--enable-tuner", '"TuningLevel", 2}}});', "level 2"
TUNER_OFF = "tuner(false)", '"TuningLevel", 0}}});', "level 0"


def test_times_and_cores_of_another_device_are_pointed_out(tmp_path):
    text = str(export(ON_CPU, tmp_path, target="g610"))
    assert "from cpu, not from a g610" in text and "covers 1 on a 2-core GPU" in text
    assert "g610_MP2: 2 is the core count of cpu, not your board's" in text
    assert "these times" not in str(export(MODEL, tmp_path))


@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        ON_CPU,
        model_of([(LAYER, R)], replace(G610, compute_units=0)),
        model_of([(LAYER, R)], sizes={}),
        model_of([(LAYER, R)], unmeasured=[Layer(Shape(8, 8, 8))]),
        model_of([(LAYER, R), (replace(LAYER, variant=Variant(bias=True)), S)]),
    ],
    ids=["covered", "cpu", "no cores", "no sizes", "unmeasured layer", "winner left out"],
)
def test_acls_tuner_stays_on_unless_every_layer_has_a_row(tmp_path, model):
    summary = str(export(model, tmp_path, target="g610"))
    page = "\n".join(code for _, code in loading([], [tmp_path], model, "g610", None).snippets)
    for text in (summary, page):
        found = tuple(each for each in (*TUNER_ON, *TUNER_OFF) if each in text)
        assert found == (TUNER_OFF if model is MODEL else TUNER_ON)


def test_shapes_that_are_equal_in_float32_are_pointed_out(tmp_path):
    def summary(step):
        winners = [(Layer(Shape(m, 64, 8)), R) for m in (2**24, 2**24 + step)]
        return str(export(model_of(winners), tmp_path))

    assert "16777216,64,8,1 and 16777217,64,8,1 share one leaf" in summary(1)
    assert "one leaf" not in summary(2)


def test_training_is_exported_as_its_model(tmp_path):
    summary = export(Training(MODEL, {}, ()), tmp_path)
    assert chosen_configs(summary.mlgo_path, None, LAYER, raw=True) == [R]


@pytest.mark.parametrize("subfolder", ["", "board"])
def test_folders_stand_for_the_files_in_them(tmp_path, subfolder):
    with pytest.raises(InputError, match=r"a folder with a model\.json"):
        export(tmp_path, tmp_path / "out")
    (tmp_path / subfolder).mkdir(exist_ok=True)
    save_model(MODEL, tmp_path / subfolder / "model.json")
    export(tmp_path, tmp_path / "out")
    assert query(tmp_path / "out", LAYER, "Mali-G610")["m0"].tolist() == [3]
