"""Naming a source: models that cannot be read, and completion in the shell."""

import sys

import pytest

from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.problem.errors import InputError, TunerError


def test_model_of_another_format_is_not_taken_for_csv(tmp_path):
    (tmp_path / "m.pt").write_text("x\n")
    with pytest.raises(InputError, match=r"ONNX \(.onnx\) or TFLite \(.tflite\)"):
        read_layers(tmp_path / "m.pt")


def test_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "gemm_tuner.inputs.models.onnx_model", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    (tmp_path / "m.onnx").write_text("x")
    with pytest.raises(TunerError, match=r"\./setup\.sh onnx"):
        read_layers(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tune -g res", ["resnet18", "resnet50", "results.csv"]),
        ("shapes vg", ["vgg16"]),
        ("export --target g61", ["g610", "g615"]),
    ],
)
def test_shell_completes_networks_and_targets(run_cli, tmp_path, monkeypatch, typed, offered):
    (tmp_path / "results.csv").touch()
    monkeypatch.setenv("_GEMM_TUNER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"gemm-tuner {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert run_cli(cwd=tmp_path).stdout.split() == offered
