import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.files.csv_output import write_csv
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.measurement import Purpose, Timing
from gemm_tuner.results.listing import results
from gemm_tuner.results.sources import load_observations, load_one, load_results, load_runs
from gemm_tuner.runners.base import FixedPool
from tests.sweep.faulty import run_sweep, some_plan
from tests.sweep.simulated import SimulatedRunner, some_requests

STORED = Path(__file__).with_name("version-1.jsonl")  # never to be edited: users have such files
LINES = STORED.read_bytes().splitlines(keepends=True)


def test_a_stored_version_1_journal_keeps_its_meaning():
    table = load_one(STORED)
    assert table.setup.device.name == "Mali-G610 r0p0"
    assert table.frame[["m", "k0", "status", "time_us", "count"]].fillna(0).to_numpy().tolist() == [
        [32, 2, "ok", 11.159, 2],
        [32, 8, "ok", 11.269, 2],
        [40, 2, "ok", 11.862, 1],
        [40, 4, "wrong_result", 0.0, 1],
        [32, 4, "ok", 8.9335877, 2],
    ]
    assert [layer.name for layer in table.layers] == ["conv1", "fc"]


def test_a_stored_version_1_journal_resumes(tmp_path):
    (tmp_path / "journal.jsonl").write_bytes(STORED.read_bytes())
    assert run_sweep(tmp_path, some_plan(2, 3), SimulatedRunner()).measured == 1


@pytest.mark.parametrize("line", [b'{"kind":"ended","run":1,"version":3}', b'{"version":3}'])
def test_a_record_of_a_newer_version_is_refused_by_name(tmp_path, line):
    content = b"".join([*LINES[:3], line + b"\n", *LINES[3:]])
    (tmp_path / "journal.jsonl").write_bytes(content)
    message = "line 4: expected journal format version 2; got version 3"
    with pytest.raises(InputError, match=message):
        load_results(tmp_path)
    with pytest.raises(InputError, match=message):
        run_sweep(tmp_path, some_plan(), SimulatedRunner())
    assert (tmp_path / "journal.jsonl").read_bytes() == content


def places(value):
    """Every container and key in a decoded line."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


ODD = [
    None,
    0,
    -1,
    2**63,
    10**30,
    1e308,
    1e-320,
    "",
    "x",
    [],
    {},
    [[]],
    True,
    "ok",
    "gemm",
    "drift",
]


@settings(derandomize=True, deadline=None, max_examples=250)
@given(st.randoms(use_true_random=True), st.binary(max_size=8))
def test_a_damaged_journal_is_read_or_refused_without_a_traceback(tmp_path_factory, chance, noise):
    records = [json.loads(line) for line in LINES]
    for container, key in chance.sample(list(places(records)), chance.randint(1, 12)):
        container[key] = chance.choice(ODD)
    content = b"".join(json.dumps(record).encode() + b"\n" for record in records)
    cut = chance.randrange(len(content))
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "journal.jsonl").write_bytes(content[:cut] + noise + content[cut + len(noise) :])
    with suppress(InputError):
        frame = results(folder)
        assert (frame[["m", "n", "k", "b"]] > 0).all(axis=None)
        assert ((frame["time_us"] > 0) == (frame["status"] == "ok")).all()
    with suppress(InputError):
        run_sweep(folder, some_plan(2, 3), SimulatedRunner())


@pytest.mark.parametrize("content", [b"", b"\0" * 9999, b'{"x":' + b"[" * 10**6, b"\xff\xfe{\n"])
def test_a_journal_without_measurements_is_an_error(tmp_path, content):
    (tmp_path / "journal.jsonl").write_bytes(content)
    with pytest.raises(InputError, match="expected measurements; got none"):
        load_results(tmp_path)


def test_a_missing_or_empty_source_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        load_results(tmp_path / "typo")
    with pytest.raises(InputError, match="a journal or ACL's result files"):
        load_results(tmp_path)


def test_a_source_named_twice_counts_once_and_a_journal_hides_the_other_files(tmp_path):
    run_sweep(tmp_path, some_plan(), SimulatedRunner(), extension="json")
    assert set(load_one([tmp_path, str(tmp_path / "journal.jsonl")]).frame["samples"]) == {4}


def test_arm_style_files_alone_are_a_source(tmp_path):
    run_sweep(tmp_path, some_plan(), SimulatedRunner(), extension="json")
    order = ["m", "m0", "n0", "k0"]
    ours = load_one(tmp_path).frame.sort_values(order)
    (tmp_path / "journal.jsonl").unlink()
    theirs = load_one(tmp_path).frame.sort_values(order)
    assert list(theirs["time_us"]) == pytest.approx(list(ours["time_us"]), abs=0.1)


def test_printed_results_read_back_the_same_and_keep_kinds_apart(tmp_path):
    for iterations in 3, 9:
        folder, runner = tmp_path / str(iterations), SimulatedRunner(noise=0.02, seed=iterations)
        with Session(folder, FixedPool(runner), Timing(iterations=iterations)) as session:
            session.measure(some_requests(2, 3))
    printed = results(tmp_path)
    with (table := tmp_path / "table.csv").open("w") as file:
        write_csv(printed, file)
    assert [len(each.frame) for each in load_results(table)] == [6, 6]
    assert results(table).equals(printed)


def test_tables_combine_and_a_failure_in_one_stays(tmp_path):
    header = "m,n,k,b,strategy,m0,n0,k0,gemm_us,status\n"
    (tmp_path / "a.csv").write_text(
        f"{header}8,8,8,1,native,1,4,4,5,ok\n8,8,8,1,native,2,4,4,6,ok\n"
    )
    (tmp_path / "b.csv").write_text(f"{header}8,8,8,1,native,1,4,4,,wrong_result\n")
    frame = load_one([tmp_path / "a.csv", tmp_path / "b.csv"]).frame
    assert dict(zip(frame["m0"], frame["status"], strict=True)) == {1: "wrong_result", 2: "ok"}


def test_raw_observations_come_with_their_time_and_the_drift_checks():
    ((table, recorded),) = load_runs(STORED)
    assert recorded == load_observations(STORED)[0]
    assert sum(each.observation.purpose is not Purpose.DRIFT for each in recorded) == len(
        table.frame
    )
    assert any(each.observation.purpose is Purpose.DRIFT for each in recorded)
    assert all(each.at > 1e9 and each.setup == table.setup for each in recorded)
