import re
import signal
import subprocess
import sys

from gemm_tuner.problem.experiment import Layer, Shape
from gemm_tuner.results.gains import gains
from gemm_tuner.results.sources import load_one
from tests.search.landscape import write_table
from tests.tuning_files import chosen_configs

TUNER_CSV = """lws
gemm_mm_reshaped_only_rhs_t_no_pad_y_f32_24_32_16_1_1_2_4_1_false_g610_MP2;8;2;1
im2col_generic_nhwc_f32_288_196_g610_MP2;2;1;1
"""


def test_acls_tuner_csv_is_tuned_on_the_opencl_device(run_cli, tmp_path):
    (tmp_path / "seen.csv").write_text(TUNER_CSV)
    (tmp_path / "configs.csv").write_text("4,4,4,1,0,1,0\n")
    done = run_cli("tune", "-g", "seen.csv", "-c", "configs.csv", "--target", "g610", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    results = load_one(tmp_path / "out")
    assert f"s on {results.setup.device.name}" in done.stdout
    assert "than with ACL's own choices" in done.stdout
    assert sorted(results.frame["m0"]) == [1, 4]
    assert set(results.frame["status"]) == {"ok"}
    (chosen,) = chosen_configs(tmp_path / "out/heuristics.mlgo", "g610", [(24, 32, 16)])
    assert bool(chosen) == gains(results).layers["beyond_noise"][0]
    assert "im2col_generic_nhwc" in (tmp_path / "out/acl_tuner.csv").read_text()


def test_ctrl_c_leaves_a_valid_file_and_the_same_folder_carries_on(run_cli, tmp_path):
    layers = [Layer(Shape(16 * m, 32 * n, 64)) for m in range(1, 11) for n in range(1, 7)]
    table = write_table(tmp_path / "table.csv", layers)
    (tmp_path / "shapes.csv").write_text("\n".join(str(layer.shape) for layer in layers))
    arguments = ["tune", "-g", "shapes.csv", "--replay", table, "--target", "g610", "--budget"]
    command = [sys.executable, "-m", "gemm_tuner", *arguments, "100%", "-v"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def allow_ctrl_c():  # a shell's background job ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=allow_ctrl_c, **pipes) as process:
        next(line for line in process.stderr if "left to gain" in line)
        process.send_signal(signal.SIGINT)
        summary, messages = process.communicate(timeout=120)
    assert process.returncode == 130, messages
    assert "interrupted" in summary and "Traceback" not in messages
    # The table lacks ACL's choices, and no search has settled.
    assert not any(chosen_configs(tmp_path / "out/heuristics.mlgo", "g610", layers))

    before = load_one(tmp_path / "out").frame
    done = run_cli(*arguments, f"{(len(before) + 10.5) / 57.6:f}%", cwd=tmp_path)
    assert re.search(rf"Replayed {len(before) + 10:,} of 5,760", done.stdout), done.stderr
    assert load_one(tmp_path / "out").frame[: len(before)].equals(before)


def test_a_bad_budget_is_a_usage_error(run_cli, tmp_path):
    done = run_cli("tune", "-g", "resnet18", "--budget", "10", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: --budget: expected")
    assert not any(tmp_path.iterdir())
