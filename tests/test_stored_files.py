"""Files that earlier versions wrote. Users keep such files, so these are never to be edited."""

import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from gemm_tuner.api import export, load_model, load_one, query, save_model
from gemm_tuner.journal.file import read_records
from gemm_tuner.journal.records import Record

TESTS = Path(__file__).parent
JOURNALS = "results/version-1.jsonl", "results/version-2.jsonl", "program/data/version-2.jsonl"


def lost(stored, read, place=""):
    """The places of the stored values that reading dropped or changed."""
    if isinstance(stored, dict) and isinstance(read, dict):
        pairs = [(key, value, read.get(key)) for key, value in stored.items()]
    elif isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        pairs = zip(range(len(stored)), stored, read, strict=True)
    else:
        return [] if stored == read else [place]
    return [each for key, old, new in pairs for each in lost(old, new, f"{place}/{key}")]


def lines_of(name):
    return [json.loads(line) for line in (TESTS / name).read_text().splitlines()]


@pytest.mark.parametrize("name", JOURNALS)
def test_a_stored_journal_opens_whole(name):
    records = [record for block in read_records(TESTS / name) for record in block]
    assert not lost(lines_of(name), json.loads(msgspec.json.encode(records)))


def test_every_kind_of_line_has_a_stored_sample():
    stored = {line["kind"] for name in JOURNALS for line in lines_of(name)}
    assert stored == {kind.__struct_config__.tag for kind in get_args(Record)}


def test_a_stored_search_keeps_its_ending_and_its_proofs():
    results = load_one(TESTS / "results/version-2.jsonl")
    course = results.course
    assert (course.effort.stop, course.effort.measured) == ("exhausted", 6)
    assert [each.reached for each in course.reach] == [(0.52, 0.52)]
    assert [shape.m for shape, *_ in course.refusals] == [96]
    assert results.gpu.target == "g715" and len(results.proofs) == 4


@pytest.mark.parametrize("name", ["model-v1.json", "model-v2.json"])
def test_a_stored_model_opens_whole(tmp_path, name):
    path = TESTS / "heuristic" / name
    save_model(load_model(path), copy := tmp_path / "copy.json")
    stored = json.loads(path.read_text()) | {"version": 2}
    assert lost(stored, json.loads(copy.read_text())) == []


def test_a_stored_version_2_model_answers_for_its_spans(tmp_path):
    files = export(TESTS / "heuristic/model-v2.json", tmp_path, target="g715")
    answers = query(files, [(8, 64, 64), (33, 32, 16), (49, 32, 16)])
    assert answers["decided_by"].tolist() == ["file", "file", "acl"]
