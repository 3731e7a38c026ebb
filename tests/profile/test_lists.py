"""`profile` on what the other commands read and print, and `compare` on its folders."""

from io import StringIO

import pandas as pd
import pytest

from gemm_tuner.problem.errors import InputError
from gemm_tuner.profile.problems import Gemm, SparseGemm
from gemm_tuner.profile.run import profile
from gemm_tuner.report.compare import compare
from gemm_tuner.results.sources import load_one

PRINTED = "reshaped_rhs_only 4,4,4,16,1,1,0"


@pytest.mark.parametrize(
    "start",
    [
        ("gemm", "--kernels", f"{PRINTED},native 1,2,4"),
        ("-c", PRINTED, "--kernels", "native_1x2x4"),
    ],
)
def test_shapes_file_and_printed_configs_give_the_cases(run_cli, tmp_path, start):
    (shapes := tmp_path / "s.csv").write_text(
        "m,n,k,b,dtype,shared_rhs\n5,6,7,2,f16,1\n8,8,8,1,f16,0"
    )
    done = run_cli("profile", *start, "-g", shapes, "--list")
    cases = pd.read_csv(StringIO(done.stdout))
    assert set(cases["kernel"]) == {"reshaped_rhs_only_4x4x4_h16_ir_t", "native_1x2x4"}
    problems = cases[["m", "n", "k", "batch", "stride_b", "data_type"]].fillna(-1).drop_duplicates()
    assert problems.to_numpy().tolist() == [[5, 6, 7, 2, 0, "f16"], [8, 8, 8, 1, -1, "f16"]]


def test_shapes_exclude_sizes(run_cli):
    done = run_cli("profile", "gemm", "-g", "bert_tiny", "--m", "4", "--list")
    assert done.returncode == 2 and "excludes --m" in done.stderr


@pytest.mark.usefixtures("own_device_lock")
def test_folders_are_compared_but_never_used_for_tuning(tmp_path, caplog):
    problems = [Gemm(8, 8, 8, layout_a="column"), Gemm(8, 8, 8), SparseGemm(16, 8, 8)]
    a, b = (
        profile(problems, kernels="native_2x3x4,sparse_2x4x4", clblast=False, folder=tmp_path / x)
        for x in "ab"
    )
    shapes = compare(tmp_path / "a", tmp_path / "b").shapes
    for side, run in ("a", a), ("b", b):
        assert list(shapes[f"time_us_{side}"]) == pytest.approx(
            run.frame["time_us"][[0, 2]], abs=1e-3
        )
    assert "left out 2 cases" in caplog.text
    with pytest.raises(InputError, match="expected measurements"):
        load_one(tmp_path / "a")
