"""The command itself, on the real OpenCL runner."""

import csv
import json
import os
import signal
import subprocess
import sys
from itertools import pairwise

import psutil
import pytest

from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.sweep.plan import plan_sweep
from gemm_tuner.sweep.preview import dry_run
from gemm_tuner.sweep.run import sweep
from tests.processes import is_gone, wait_for
from tests.sweep.faulty import failures, journal_bytes, recorded

pytestmark = pytest.mark.usefixtures("own_device_lock")
CONFIGS = "m0,n0,k0,h0,interleave_rhs,transpose_rhs,export_image\n4,4,4,1,1,1,0\n4,5,4,1,1,1,0\n"


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "shapes.csv").write_text("M,N,K,B\n# a comment\n100,100,30,1\n7,9,11,3\n")
    (tmp_path / "configs.csv").write_text(CONFIGS)
    return ["-g", tmp_path / "shapes.csv", "-c", tmp_path / "configs.csv", "-o", tmp_path / "out"]


def test_arms_flags_sweep_a_range_and_the_same_folder_takes_the_rest(run_cli, inputs, tmp_path):
    flags = ["-s", "Reshaped_RHS_Only", "-d", "F32", "-t", "bench", "-m", "RAPID"]
    first = run_cli("sweep", *inputs, *flags, "-i", 2, "-n", 99, "--trace", tmp_path / "t.json")
    assert (first.returncode, first.stdout) == (0, "")
    assert "from id 2: 7,9,11,3 reshaped_rhs_only 4,4,4,1,1,1,0 f32" in first.stderr
    assert "to id 3: " in first.stderr
    result = json.loads(
        (tmp_path / "out/reshaped_rhs_only_7_9_11_3_4_4_4_1_1_1_0_f32.bench").read_text()
    )
    ((timer,),) = (test["measurements"].values() for test in result["tests"].values())
    assert len(timer["raw"]) == 4

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    launches = sorted((e["ts"], e["dur"]) for e in events if e.get("cat") == "launches")
    experiments = [event for event in events if event.get("cat") == "experiments"]
    assert len(launches) >= 5 * sum(event["args"]["status"] == "ok" for event in experiments)
    assert all(start + length <= after + 0.01 for (start, length), (after, _) in pairwise(launches))
    assert experiments[0]["ts"] <= launches[0][0]
    assert b"timeline" not in journal_bytes(tmp_path / "out")

    assert "2 are done already" in run_cli("sweep", *inputs, *flags, "-n", "all").stderr
    rows = list(csv.DictReader(run_cli("results", tmp_path / "out").stdout.splitlines()))
    rows.sort(key=lambda row: (int(row["m"]), row["status"]))  # drift can reorder them
    assert [(row["m"], row["status"], bool(row["gemm_us"])) for row in rows] == [
        ("7", "ok", True),
        ("7", "unsupported", False),
        ("100", "ok", True),
        ("100", "unsupported", False),
    ]


def test_a_dry_run_foresees_the_sweep_and_a_huge_shape_does_not_stop_it(inputs, tmp_path):
    plan = plan_sweep([Shape(60_000, 60_000, 60_000), Shape(64, 64, 64)], inputs[3])
    (before,) = dry_run(plan, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert (before.valid, sum(before.refusals.values()), before.done) == (1, 3, 0)
    assert before.memory_bytes >= 4 * 4 * 64 * 64
    assert before.seconds > 0
    (summary,) = sweep(plan, tmp_path / "out", extension=None)
    assert summary.statuses == {"unsupported": 3, "ok": 1}
    assert any("MiB" in reason for reason in summary.reasons)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["journal.jsonl"]
    (after,) = dry_run(plan, tmp_path / "out")
    assert (after.valid, after.done, after.seconds) == (0, 4, 0)


def test_signals_to_the_real_processes_lose_nothing_and_leave_no_child(tmp_path):
    (tmp_path / "shapes.csv").write_text("".join(f"{m},64,64,1\n" for m in range(1, 13)))
    (tmp_path / "configs.csv").write_text("".join(f"4,4,4,{h0},0,1,0\n" for h0 in range(1, 9)))
    out, plan = tmp_path / "out", plan_sweep(tmp_path / "shapes.csv", tmp_path / "configs.csv")
    arguments = ["sweep", "-g", "shapes.csv", "-c", "configs.csv", "--iterations", "300"]

    def stop_the_driver_midway():
        """A stopped driver holds the sweep still, however quick or slow this machine is."""
        before = journal_bytes(out).count(b'"started"')
        process = subprocess.Popen([sys.executable, "-m", "gemm_tuner", *arguments], cwd=tmp_path)
        wait_for(lambda: journal_bytes(out).count(b'"started"') > before)
        for child in (children := psutil.Process(process.pid).children()):
            child.suspend()
        assert children
        return process, children

    process, children = stop_the_driver_midway()
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 130
    wait_for(lambda: all(map(is_gone, children)))

    process, children = stop_the_driver_midway()
    for child in children:
        child.resume()
    process.kill()
    process.wait()
    wait_for(lambda: all(map(is_gone, children)))
    assert len(recorded(out)) < len(plan)

    process, children = stop_the_driver_midway()
    for child in children:
        child.kill()
    assert process.wait(300) == 0
    assert failures(out, plan) == {}
    assert len(list(out.glob("*.mlgo_benchmark"))) == len(plan)


def test_listing_needs_no_device(run_cli, inputs, tmp_path):
    no_driver = {**os.environ, "OCL_ICD_VENDORS": str(tmp_path / "nowhere")}
    listed = run_cli("sweep", *inputs, "--list", "-i", 1, "-n", 2, env=no_driver)
    rows = list(csv.DictReader(listed.stdout.splitlines()))
    assert [(row["id"], row["m"], row["n0"]) for row in rows] == [
        ("1", "100", "5"),
        ("2", "7", "4"),
    ]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("command", "usage"), [("export", "SOURCE..."), ("query", "[FILE.mlgo]"), ("compare", "A B")]
)
def test_help_names_arguments_plainly(run_cli, command, usage):
    shown = run_cli(command, "--help").stdout
    assert shown.startswith(f"Usage: gemm-tuner {command} [OPTIONS] {usage}\n")
    assert f"Arguments:\n  {usage.split()[0]}  " in shown


def test_help_gives_the_config_format_of_a_strategy(run_cli):
    shown = run_cli("sweep", "-h", "-s", "RESHAPED")
    assert shown.returncode == 0
    assert "m0,n0,k0,v0,h0,interleave_lhs" in shown.stdout
    assert "--retry-failed" in shown.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", "some"], "-n: expected all or a number"),
        (["--lws", "8,2"], "--lws: expected sizes such as 8x2"),
        (["--shard", "0/4"], "--shard: expected I/N"),
        (["-j", "0"], "-j: expected auto or a number"),
        (["-t", "../up"], "-t: expected none, or an extension"),
    ],
)
def test_bad_usage_exits_with_2(run_cli, inputs, arguments, message):
    result = run_cli("sweep", *inputs, *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_paths_that_cannot_be_written_fail_before_measuring(inputs, tmp_path):
    plan = plan_sweep(inputs[1], inputs[3])
    with pytest.raises(InputError, match="expected a folder that can be written"):
        sweep(plan, inputs[1] / "out")
    with pytest.raises(InputError, match="expected a folder that can be written"):
        sweep(plan, tmp_path / "out", trace=inputs[1] / "trace.json")
    assert not journal_bytes(tmp_path / "out")


def test_the_files_of_arms_script_are_not_overwritten(inputs, tmp_path):
    theirs = tmp_path / "reshaped_rhs_only_100_100_30_1_4_4_4_1_1_1_0_f32.mlgo_benchmark"
    theirs.write_text("a day's work")
    with pytest.raises(InputError, match="result files that have no journal"):
        sweep(plan_sweep(inputs[1], inputs[3]), tmp_path)
    assert theirs.read_text() == "a day's work"
