"""The real `sweep` and `tune`, over a real sshd and a real Dask cluster."""

import io
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from gemm_tuner import api
from tests.boards.rig import pose_as, request
from tests.processes import wait_for

CONFIGS = ["4,4,4,1,1,1,0", "2,4,4,1,1,1,0", "4,8,4,1,1,1,0", "4,4,4,9999,1,1,1"]


@pytest.fixture
def sweep(tmp_path, programs, run_cli):
    def run(sizes, *options):
        (tmp_path / "shapes.csv").write_text("\n".join(f"{m},32,16,1" for m in sizes))
        (tmp_path / "configs.csv").write_text("\n".join(CONFIGS))
        arms_arguments = [
            *("-s", "reshaped_rhs_only", "-e", programs.folder),
            *("-g", "shapes.csv", "-c", "configs.csv", "-o", "out"),
        ]
        done = run_cli("sweep", *arms_arguments, *options, cwd=tmp_path)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        listed = run_cli("results", tmp_path / "out")
        assert listed.returncode == 0, listed.stderr
        table = pd.read_csv(io.StringIO(listed.stdout))
        assert table["status"].value_counts().to_dict() == {
            "ok": 3 * len(sizes),
            "unsupported": len(sizes),
        }
        return table

    return run


@pytest.fixture
def tune(tmp_path, programs, run_cli):
    def run(*options, env=None):
        (tmp_path / "shapes.csv").write_text("96,32,16,1\n1,64,32,1\n")
        arguments = ("-g", "shapes.csv", "-o", "tuned", "-e", programs.folder, "--budget", "2%")
        return run_cli("tune", *arguments, *options, cwd=tmp_path, env=env)

    return run


def test_a_sweep_over_ssh_outlives_a_reboot_and_repeats_nothing(sweep, programs, sshd, tmp_path):
    programs.set(faults="=13,32,16,1,2, hang")
    with ThreadPoolExecutor() as threads:
        sweeping = threads.submit(sweep, [12, 13], "--via", sshd.via)
        programs.pid_of("13,32,16,1,2,")
        sshd.power_off()
        programs.set(faults="")
        sshd.start()
        assert not sweeping.result()["checked"].any()
    assert len(programs.runs("12,32,16,")) == len(CONFIGS)
    assert len(list((tmp_path / "out").glob("*.mlgo_benchmark"))) == 8


def test_tune_over_ssh_asks_for_the_target_that_the_board_does_not_tell(
    tune, programs, sshd, tmp_path
):
    refused = tune("--via", sshd.via)
    assert refused.returncode == 2
    assert "--target" in refused.stderr
    assert not programs.runs("96,32,16")
    done = tune("--via", sshd.via, "--target", "g610")
    assert done.returncode == 0, done.stderr
    assert ", g610," in (tmp_path / "tuned/heuristics.mlgo").read_text()


def test_tune_on_a_phone_names_the_gpu_itself(tune, phone, tmp_path):
    done = tune("--via", "adb", env=os.environ | pose_as("Mali-G78 r1p1", tmp_path))
    assert done.returncode == 0, done.stderr
    assert ", g78," in (tmp_path / "tuned/heuristics.mlgo").read_text()
    assert "_g78_MP4;" in (tmp_path / "tuned/acl_tuner.csv").read_text()


def test_layers_that_the_programs_only_approximate_are_counted(programs, tmp_path):
    plan = api.plan_sweep(
        [api.Layer(api.Shape(8, 32, 16), variant=api.Variant(activation=True)), (9, 32, 16, 1)],
        [request().experiment.config],
    )
    api.sweep(plan, tmp_path / "out", choice=api.RunnerChoice(binaries=programs.folder))
    results = api.load_one(tmp_path / "out")
    assert set(results.frame["reason"]) == {""}
    assert "plain GEMMs of their size: 1." in results.notes[0]


def test_a_fleet_loses_a_worker_and_no_measurement(sweep, tune, programs, cluster, tmp_path):
    cluster.add("Mali-G610", "Mali-G610")
    programs.set(faults="=13,32,16,1,2, hang")
    with ThreadPoolExecutor() as threads:
        sweeping = threads.submit(sweep, range(10, 18), "--scheduler", cluster.address)
        owner = cluster.owner_of(programs.pid_of("13,32,16,1,2,"))
        journal = tmp_path / "out"
        wait_for(lambda: any("[13,32,16,1]" in p.read_text() for p in journal.glob("*.jsonl")))
        programs.set(faults="")
        cluster.kill(owner)
        table = sweeping.result()
    assert len(programs.runs("13,32,16,1,4,4,4,1,")) == 1
    assert table["board"].nunique() == 2
    assert set(table[table["m"] != 13].groupby("m")["board"].nunique()) == {1}

    done = tune("--scheduler", cluster.address)
    assert done.returncode == 0, done.stderr
    assert "_g610_MP4;" in (tmp_path / "tuned/acl_tuner.csv").read_text()


def test_a_sweep_outlives_its_scheduler_if_workers_run_in_a_loop(sweep, programs, scheduler):
    programs.set(faults="=11,32,16,1,2, hang")
    with scheduler.restarting_worker(), ThreadPoolExecutor() as threads:
        with scheduler.running():
            sweeping = threads.submit(sweep, range(10, 13), "--scheduler", scheduler.address)
            programs.pid_of("11,32,16,1,2,")
            programs.set(faults="")
        with scheduler.running():
            sweeping.result()
    assert len(programs.runs("11,32,16,1,2,")) == 2
