import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.acl.mlgo import parse
from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.parse import parse_mlgo, read_mlgo
from gemm_tuner.acl.mlgo.trees import MAX_NODES, TreeKey
from gemm_tuner.acl.mlgo.write import Fork, format_mlgo
from gemm_tuner.export.query import query
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Strategy
from tests.acl.models import rhs_only

CASES = Path(__file__).parent / "data" / "mlgo-cases"
SMALL = (CASES / "accepted" / "small.mlgo").read_text()
TYPE_TREE = TreeKey("g610", DataType.F32, "gemm-type")
REJECTED_AT = {
    **{"empty": 1, "byte-order-mark": 1, "comment": 1, "fifth-gen-target": 6, "repeated-row": 8},
    **{"shared-leaf": 12, "threshold-without-dot": 12, "threshold-with-exponent": 12},
    **{"threshold-with-sign": 12, "unknown-feature": 12, "underscore-strategy": 13},
    **{"orphan-node": 15, "flag-as-word": 17, "row-without-tree": 22},
}


def answers(text, m):
    return ask(parse_mlgo(text, "file"), ["g610"], [Layer(Shape(m, 64, 64))])[0]


def with_type_tree(nodes):
    return re.sub(r"(?s)(?<=<heuristic, 0>\n).*?(?=</heuristic>)", nodes, SMALL, count=1)


def chain(depth):
    steps = (
        f"b,{2 * i},var,m,<=,num,{i + 1}.5,{2 * i + 1},{2 * i + 2}\n"
        f"l,{2 * i + 1},gemm-type,native\n"
        for i in range(depth)
    )
    return with_type_tree("".join(steps) + f"l,{2 * depth},gemm-type,reshaped\n")


@pytest.mark.parametrize("name", ["small", "thresholds-1", "thresholds-2", "crlf-and-blanks"])
def test_raw_answers_are_those_of_acls_parser(name):
    cases = CASES / "accepted" / f"{name}.csv"
    frame = query(cases.with_suffix(".mlgo"), cases, raw=True)
    assert frame.to_csv(index=False) == cases.read_text()


@pytest.mark.parametrize(("name", "line"), REJECTED_AT.items())
def test_files_that_acl_refuses_are_refused_by_line(name, line):
    with pytest.raises(InputError, match=rf"{name}\.mlgo, line {line}: expected .*; got "):
        read_mlgo(CASES / "rejected" / f"{name}.mlgo")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", ",,"),
        ("var, m,", "var,\tM \r,"),
        ("48.5, 1, 2", "48.5 1 2"),
        ("48.5", "048."),
        ("16,1,1,0]", "16,7,1,00]"),
        ("[m,n,k,b]", "[]"),
        ("<heuristic, 1>", "<heuristic, 0>\n</heuristic>\n<heuristic, 1>"),
    ],
)
def test_oddities_that_acl_accepts_change_no_answer(old, new):
    for m in 48, 49:
        assert answers(SMALL.replace(old, new), m) == answers(SMALL, m)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<heuristic, 0>", "<heuristic 0>"),
        ("<heuristic, 3>", "<heuristic, 4>"),
        ("var, m", "var m"),
        ("48.5, 1, 2", "48.5, 1, 0"),
        ("48.5, 1, 2", "48.5, 1, 3"),
        ("b, 0,", "b, 5,"),
        ("l, 2,", "l, 1,"),
        ("[2,4,16]", "[2,4,16.0]"),
        ("[2,4,16]", "[2,4]"),
        ("l, 0, gemm-config-native, [2,4,16]", "l, 0, gemm-type, native"),
        ("3, g610", "2, g610"),
        ("[2,4,16]\n</heuristic>", "[2,4,16]\n</heuristic>\nx"),
    ],
)
def test_one_mistake_refuses_the_whole_file(old, new):
    with pytest.raises(InputError, match=r"line \d+"):
        parse_mlgo(SMALL.replace(old, new), "file")


def test_threshold_is_rounded_to_float32_once():
    # As doubles both are the midpoint between 49 and the float32 below it.
    assert answers(SMALL.replace("48.5", "48.99999809265136718749999"), 49).strategy == "reshaped"
    assert answers(SMALL.replace("48.5", "48.99999809265136718750001"), 49).strategy != "reshaped"


def test_huge_numbers_saturate():
    text = SMALL.replace("[2,4,8,16,", f"[2,4,8,{'9' * 5000},").replace("48.5", "9" * 5000 + ".")
    assert answers(text, 10**8)[::2] == ("reshaped_rhs_only", rhs_only(2, 4, 8, 2**31 - 1, 1, 1, 0))


def test_query_past_acls_depth_gets_no_answer():
    text = chain(1002)
    assert [answers(text, m).strategy for m in (1001, 1002)] == ["native", None]


def test_limits_refuse(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="at most 10,000 deep"):
        parse_mlgo(chain(10_001), "file")
    leaves = "".join(f"l,{i},gemm-type,native\n" for i in range(MAX_NODES + 1))
    with pytest.raises(InputError, match="at most 100,000 nodes"):
        parse_mlgo(with_type_tree(leaves), "file")
    rows = "".join(f"{i},g{i},4,f32,best-performance,static,gemm-type,[]\n" for i in range(4, 101))
    with pytest.raises(InputError, match="at most 100 trees"):
        parse_mlgo(SMALL.replace("</heuristics-table>", rows + "</heuristics-table>"), "file")
    monkeypatch.setattr(parse, "MAX_FILE_BYTES", 1 << 20)
    (tmp_path / "large.mlgo").write_text(SMALL + "\n" * (1 << 20))
    with pytest.raises(InputError, match="at most 1 MiB"):
        read_mlgo(tmp_path / "large.mlgo")


def test_writer_refuses_a_tree_that_acl_would():
    tree = Strategy.NATIVE
    for _ in range(16):
        tree = Fork("m", 1.5, tree, tree)
    with pytest.raises(TunerError, match="100,000 nodes"):
        format_mlgo({TYPE_TREE: tree}, {"g610": 4})


@settings(derandomize=True, deadline=None)
@given(st.floats(0, float(np.finfo(np.float32).max), width=32))
def test_written_threshold_reads_back_exactly(threshold):
    tree = Fork("r_mnk", threshold, Strategy.NATIVE, Strategy.RESHAPED)
    parsed = parse_mlgo(format_mlgo({TYPE_TREE: tree}, {"g610": 4}), "file")
    assert parsed[TYPE_TREE].threshold[0] == threshold


TOKENS = re.split(r"([,\n\[\] ])", SMALL)
EDITS = st.tuples(st.integers(0, len(TOKENS) - 1), st.sampled_from(TOKENS) | st.text(max_size=4))


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_damaged_file_is_answered_or_refused_by_line(edits):
    tokens = list(TOKENS)
    for index, token in edits:
        tokens[index] = token
    try:
        assert answers("".join(tokens), 48).strategy in (None, *Strategy)
    except InputError as error:
        assert re.match(r"file, line \d+: expected [ -~]+; got [ -~]+$", str(error))
