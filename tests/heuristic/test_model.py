import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.model import load_model, save_model
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Shape, Variant
from tests.heuristic.tables import SHAPE, native, rhs_only
from tests.tuning_files import chosen_configs

# Written by version 1, and never to be regenerated: users keep such files.
STORED = Path(__file__).with_name("model-v1.json")


def edited(folder, path, value):
    content = node = json.loads(STORED.read_text())
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    (folder / "model.json").write_text(json.dumps(content))
    return folder / "model.json"


def paths_in(node, path=()):
    items = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in items:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from paths_in(child, (*path, key))


def test_a_stored_version_1_file_still_opens_and_routes(tmp_path):
    model = load_model(STORED)
    assert model.setup.device.name == "Mali-G610 r0p0"
    shapes = [SHAPE, Shape(1, 1000, 512), Shape(70, 64, 64), Shape(9000, 9000, 9000)]
    expected = [rhs_only(4, image=1), rhs_only(1), rhs_only(4), None]
    assert chosen_configs(export(model, tmp_path, cover="near"), None, shapes, raw=True) == expected
    (winner,) = model.heuristics["qasymm8"].winners
    assert (winner.config, winner.variant) == (native(2), Variant(bias=True, out_width=8))
    assert (winner.time_us, winner.local_sizes) == (7.5, {"gemm": (8, 2, 1)})


def test_a_model_survives_saving(tmp_path):
    save_model(load_model(STORED), tmp_path / "copy.json")
    assert load_model(tmp_path / "copy.json") == load_model(STORED)


NODES = ("heuristics", "f32", "tree", "nodes")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("version",), 3, "newer gemm-tuner.*got 3"),
        (("format",), "other", "format"),
        (NODES, [], "root"),
        ((*NODES, 0, 3), 0, "earlier parent"),
        ((*NODES, 0, 4), 1, "earlier parent"),
        ((*NODES, 0, 1), "size", "one of m, n"),
        ((*NODES, 0, 2), -1, "float32"),
        ((*NODES, 1, 1, 2), 5, "n0: expected"),
        (("heuristics", "f32", "winners", 0, "shape", 0), 0, "sizes from 1"),
    ],
)
def test_a_damaged_model_is_refused_by_name(tmp_path, path, value, message):
    with pytest.raises(InputError, match=rf"model\.json: .*{message}"):
        load_model(edited(tmp_path, path, value))


@pytest.mark.parametrize("content", [b"", b"[" * 100_000, b"\x80\x04pickle", b'{"format": "\xff"}'])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(InputError, match="expected a model"):
        load_model(tmp_path / "model.json")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_model(tmp_path / "model.json")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    path=st.sampled_from(list(paths_in(json.loads(STORED.read_text())))),
    value=st.sampled_from(
        [None, -1, 0, 1, 3, 2**31, 2**63, 10**400, 1e-30, 1e300, "", "k", [], {}]
    ),
)
def test_any_edit_is_either_refused_or_exports(tmp_path_factory, path, value):
    folder = tmp_path_factory.mktemp("fuzz")
    try:
        export([edited(folder, path, value)], folder, cover="all")
    except InputError:
        assert not (folder / "heuristics.mlgo").exists()
    else:
        assert (folder / "heuristics.mlgo").read_text().startswith("<header>")
