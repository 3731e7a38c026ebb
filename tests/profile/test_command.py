"""`gemm-tuner profile` on a real device, with sound kernels and with spoilt ones."""

import ctypes.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from importlib.resources import files
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gemm_tuner
from gemm_tuner.problem.errors import InputError
from gemm_tuner.profile.case import Peak, Settings
from gemm_tuner.profile.cases import plan_cases
from gemm_tuner.profile.opencl.runner import CaseRunner
from gemm_tuner.profile.preview import dry_run
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from gemm_tuner.profile.run import profile
from gemm_tuner.report.stats import stats
from gemm_tuner.results.sources import load_results
from gemm_tuner.runners.choice import RunnerChoice
from tests.capabilities import need
from tests.processes import wait_for
from tests.sweep.faulty import journal_bytes

pytestmark = pytest.mark.usefixtures("own_device_lock")

NATIVE, RESHAPED, SPARSE = "native_2x3x4", "reshaped_3x2x4_v2_h3_il_t", "sparse_2x4x4"
CONV = Conv((6, 6), 4, 5, padding=1)


@pytest.fixture(scope="module")
def profiled(tmp_path_factory, own_device_lock):
    folder = tmp_path_factory.mktemp("profiled")
    problems = [Gemm(20, 30, 40), CONV, SparseGemm(20, 30, 40)]
    kernels = [NATIVE, RESHAPED, "native_9x4x4", SPARSE]
    result = profile(
        problems, kernels=kernels, clblast=False, folder=folder, trace=folder / "t.json"
    )
    return result, result.frame.set_index(["operation", "kernel"]), folder


def test_a_row_has_its_verdict_and_its_rates(profiled):
    result, rows, _ = profiled
    row = rows.loc["gemm", NATIVE]
    assert result.fault is None and row["verdict"] == "ok" and row["spread"] >= 0
    assert row["gflops"] == pytest.approx(2 * 20 * 30 * 40 / row["time_us"] / 1e3, rel=1e-3)
    assert row["gb_s"] == pytest.approx(4 * (800 + 1200 + 600) / row["time_us"] / 1e3, rel=1e-3)
    assert row["peak_share"] == pytest.approx(row["gflops"] / result.peak.gflops)
    assert pd.isna(row["lowering_us"]) and rows.loc[("conv2d", NATIVE), "lowering_us"] > 0


def test_the_result_has_a_short_repr(profiled):
    assert repr(profiled[0]) == f"<Profile of 10 cases on {profiled[0].setup.device.name}: ok>"


def test_an_invalid_kernel_has_a_reason_and_no_time(profiled):
    row = profiled[1].loc["gemm", "native_9x4x4"]
    assert row["verdict"] == "unsupported" and "m0" in row["reason"] and pd.isna(row["time_us"])


def test_the_sparse_time_stands_beside_the_best_dense_one(profiled):
    rows = profiled[1].loc["sparse-gemm"]
    best = rows["time_us"].drop(SPARSE).min()
    assert rows.loc[SPARSE, "dense_us"] == best and rows.loc[SPARSE, "lowering_us"] > 0
    assert rows.loc[SPARSE, "speedup"] == best / rows.loc[SPARSE, "time_us"]


def test_stats_sees_each_launch_once_and_tuning_sees_none(profiled):
    folder = profiled[2]
    assert set(stats(folder, by="op")["operation"]) == {"gemm", "conv2d", "sparse-gemm"}
    assert stats(folder).set_index("name").loc["im2col", "occurrences"] == 4
    with pytest.raises(InputError, match="measurements"):
        load_results(folder)


def test_a_new_journal_never_hides_the_result_files_of_arms_script(tmp_path):
    (tmp_path / "native_8_8_8_1_4_4_4_f32.mlgo_benchmark").write_text("{}")
    with pytest.raises(InputError, match="Choose another folder"):
        profile(Gemm(8, 8, 8), folder=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


def test_the_trace_shows_the_launches(profiled):
    events = json.loads((profiled[2] / "t.json").read_text())["traceEvents"]
    names = {event["name"] for event in events if event.get("cat") == "launches"}
    assert names >= {"im2col", "compress_2_4", SPARSE, "gemm_mm_native"}


def test_clblast_gives_a_second_opinion_and_a_time():
    need(ctypes.util.find_library("clblast"), "CLBlast")
    strided = Gemm(9, 10, 11, 2, 0.3, -2, "column", lda=12, ldc=13, stride_b=0)
    frame = profile([strided, CONV], kernels=NATIVE, inputs="gaussian").frame
    assert frame["clblast"].tolist() == ["agrees"] * 2 and (frame["clblast_us"] > 0).all()


def test_list_needs_no_device(run_cli, tmp_path):
    no_driver = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    done = run_cli("profile", "gemm", "--m", "8:24:8", "-s", "native", "--list", env=no_driver)
    frame = pd.read_csv(StringIO(done.stdout))
    assert frame["id"].tolist() == list(range(6)) and frame["m"].tolist() == [8, 8, 16, 16, 24, 24]
    assert frame["m0"].tolist() == [4, 8] * 3


def test_dry_run_says_what_is_valid_and_writes_nothing(run_cli, tmp_path):
    sizes = "--m", "64,2000000000", "--n", 64, "--k", 64
    done = run_cli(
        "profile", "gemm", *sizes, "--kernels", NATIVE, "-o", tmp_path / "o", "--dry-run"
    )
    assert "1 valid, 1 unsupported" in done.stdout and "needs a buffer" in done.stdout
    assert "Memory: 0.1 MiB" in done.stdout and "Time: about" in done.stdout
    assert not any(tmp_path.iterdir())


def test_a_dry_run_counts_the_time_of_measuring_the_peaks(monkeypatch):
    monkeypatch.setattr(CaseRunner, "peak", lambda *_: time.sleep(0.5) or Peak(1, 1))
    assert dry_run(plan_cases(Gemm(8, 8, 8), Settings(), NATIVE), RunnerChoice()).seconds >= 0.5


def test_ctrl_c_prints_the_rows_so_far(tmp_path):
    options = ["--m=2:20000", "--n=4", "--k=4", "--kernels", NATIVE, "--no-clblast", "--format=csv"]
    command = [sys.executable, "-m", "gemm_tuner", "profile", "gemm", *options, "-o", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_for(lambda: journal_bytes(tmp_path))
        process.send_signal(signal.SIGINT)
        rows = pd.read_csv(StringIO(process.communicate()[0]))
    assert process.returncode == 130
    assert 0 < len(rows) < 19_999 and set(rows["verdict"]) == {"ok"}


@pytest.fixture
def spoil(tmp_path):
    """A copy of the product in `tmp_path`, where a kernel has a line added at its end."""

    def add(file, line):
        package = tmp_path / "gemm_tuner"
        shutil.copytree(Path(gemm_tuner.__file__).parent, package, dirs_exist_ok=True)
        shutil.copytree(files("gemm_tuner.kernels_cl"), package / "kernels_cl", dirs_exist_ok=True)
        source = package / "kernels_cl" / file
        source.write_text(f"{source.read_text().rstrip().removesuffix('}')}    {line}\n}}\n")

    return add


def test_a_wrong_result_is_explained_saved_and_reproduced(run_cli, spoil, tmp_path):
    spoil("native.cl", "if (x == 0 && y == 0) ((global T *)(dst + dst_start))[1] += 1;")
    sizes = ["--m", "5", "--n", "7", "--k", "9", "--inputs", "uniform", "--seed", "3"]
    kernels = "--kernels", f"{NATIVE},{RESHAPED}", "--no-clblast"
    done = run_cli("profile", "gemm", *sizes, *kernels, "--format", "json", cwd=tmp_path)
    assert done.returncode == 1 and "1 of 2 cases failed" in done.stderr
    rows = json.loads(done.stdout)
    assert [row["verdict"] for row in rows] == ["wrong_result", "ok"] and rows[0]["time_us"] is None
    (worst,) = (line for line in done.stderr.splitlines() if "worst:" in line)
    assert "row 0, column 1" in worst and "ULPs" in worst
    (path,) = tmp_path.glob("*.npz")
    saved = np.load(path)
    error = saved["output"] - saved["lhs"] @ saved["rhs"]
    assert np.argwhere(abs(error) > 0.5).tolist() == [[0, 0, 1]]
    assert json.loads(str(saved["defines"]))["native.cl"]["N0"] == 3 and "build_options" in saved
    command = str(saved["command"])
    assert f"reproduce: {command}" in done.stderr
    again = run_cli(*shlex.split(command)[1:], "--no-clblast", cwd=tmp_path)
    assert again.returncode == 1 and worst in again.stderr and "wrong_result" in again.stdout


def test_a_crash_or_a_failed_build_spoils_only_its_own_rows(run_cli, spoil, tmp_path):
    spoil("native.cl", "if (K == 8) *(volatile global int *)(size_t)K = 1;")
    (tmp_path / "gemm_tuner/kernels_cl/reshaped.cl").write_text("not a kernel")
    options = ["--m=4", "--n=4", "--k=8,9", "--no-clblast", "--format=csv", "--device=portable"]
    done = run_cli("profile", "gemm", *options, "--kernels", f"{NATIVE},{RESHAPED}", cwd=tmp_path)
    verdicts = pd.read_csv(StringIO(done.stdout))["verdict"].tolist()
    assert verdicts == ["crashed", "build_failed", "ok", "build_failed"] and done.returncode == 1
