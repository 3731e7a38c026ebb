from itertools import pairwise
from random import Random

import pytest

from gemm_tuner.acl.launches.times import Inference
from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.api import InputError, Layer, Shape, TunerError, Variant, export, verify
from gemm_tuner.program.command import parse_command
from gemm_tuner.program.runs import NO_ANSWERS, Files
from gemm_tuner.program.verify import FEWEST_PAIRS, verify_files
from tests.acl.models import model_of, rhs_only
from tests.boards.rig import has_ended
from tests.processes import wait_for

WINOGRAD = Layer(Shape(16, 256, 64, 36), variant=Variant())


@pytest.fixture
def folder(tmp_path, network):
    """Its file halves the time of two launches, which take 94 of the kernels' 300 µs."""
    network.set(factors={"8,4,4": 0.5})
    export(model_of([(WINOGRAD, rhs_only(8, 4, 4, 4, 1, 1, 0))]), tmp_path / "my files, tuned")
    return tmp_path / "my files, tuned"


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("kind", ["graph", "armnn"])
def test_known_programs_get_their_options_and_show_where_the_time_goes(network, folder, kind):
    before = contents(folder)
    result = verify(folder, network.command(kind))
    gemm_us = (12769 * 64 * 27 + 196 * 64 * (3 * 384 + 512) + 2 * 16 * 256 * 64 * 36) / 2e5
    saved_us = 16 * 256 * 64 * 36 / 2e5
    assert result.kernels.before_us == pytest.approx(gemm_us + 32, rel=0.005)
    assert result.kernels.low < (gemm_us + 32) / (gemm_us + 32 - saved_us) < result.kernels.high
    assert result.whole.after_us == pytest.approx(result.kernels.after_us + 100, rel=0.02)
    assert result.pairs[0].before.kernels[1:] == pytest.approx((8, 24), rel=0.02)
    assert (result.uptake, result.problem) == ("taken", "")
    assert contents(folder) == before


def test_words_stay_words_on_any_board(network, folder, via):
    words = ["two  words", "$(reboot)", "it's", "a\nb", "*", ";", ""]
    command = f"X='a b' {network.command('own', '{mlgo}', '{tuner}', *words)}"
    result = verify(folder, command, via=next(iter(via), None), metric=r"took (\S+) ms")
    assert result.whole.low > 1.1
    assert result.uptake == "taken"
    assert all((run["words"][2:], run["x"]) == (words, "a b") for run in network.runs())
    assert network.runs()[0]["cwd"].endswith("/data/local/tmp") == (via == ["adb"])


def test_a_temporary_folder_with_a_space_does_not_reach_acl(network, folder, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder))
    assert verify(folder, network.command()).uptake == "taken"


def test_the_exit_status_tells_a_slower_program_and_an_ignored_file(network, folder, run_cli):
    def run(**settings):
        network.set(**settings)
        return run_cli("verify", folder, "--app", network.command())

    done = run()
    assert done.returncode == 0
    assert "faster with the files" in done.stdout and "ACL took the file" in done.stdout
    done = run(factors={"8,4,4": 2})
    assert (done.returncode, "is slower" in done.stderr) == (1, True)
    done = run(ignores_file=True)
    assert (done.returncode, "ignored the file" in done.stderr) == (1, True)


@pytest.mark.parametrize("gpu", ["g52", "5th Gen"])
def test_a_file_for_another_gpu_is_ignored_and_the_gpu_is_named(network, folder, gpu):
    network.set(gpu=gpu)
    network.set(run_noise=0.2)
    result = verify(folder / "heuristics.mlgo", network.command())
    assert result.problem and len(result.pairs) == FEWEST_PAIRS
    assert gpu in result.uptake_text


def test_a_file_for_another_network_is_no_fault(network, tmp_path):
    export(
        model_of([(Layer(Shape(9, 9, 9)), rhs_only(8, 4, 4, 4, 1, 1, 0))]),
        tmp_path,
        cover="measured",
    )
    result = verify(tmp_path, network.command())
    assert (result.uptake, result.problem) == ("unused", "")


def test_a_program_that_writes_no_tuner_csv_is_still_timed(network, folder):
    result = verify(folder, network.command("own", "{mlgo}"), metric=r"[\d.]+ ms")
    assert result.whole.low > 1.1
    assert (result.uptake, result.problem) == ("unknown", "")


def test_without_a_metric_the_wall_clock_counts(folder):
    script = "if grep -q g610 {mlgo}; then sleep 0.01; else sleep 0.15; fi"
    result = verify(folder, ["sh", "-c", script])
    assert result.whole.before_us > 150_000 > result.whole.after_us
    assert "The whole command" in str(result)


def test_the_users_tuner_mode_is_the_baselines(network, folder):
    verify(folder, network.command("armnn", "--tuning-level", "3"))
    words = network.runs()[0]["words"]
    assert dict(pairwise(words))["--tuning-level"] == "3"


@pytest.mark.parametrize(
    ("command", "metric", "message"),
    [
        ("sh -c 'echo no model >&2; exit 3' {mlgo}", None, "(?s)status 3.*\n  no model"),
        ("sh -c 'kill -SEGV $$' {mlgo}", None, r"crashed \(SIGSEGV\)"),
        ("./missing/ExecuteNetwork", None, "(?s)is not on .* It starts in /.*not found"),
        ("sh -c 'echo why; yes again | head -99; exit 1' {mlgo}", None, "  why\n  again$"),
        ("echo hello {mlgo}", r"(\d+) ms", "(?s)matches none of its output.*hello"),
        ("echo 1,234.5 ms {mlgo}", r"(\S+) ms", "one time above 0; got '1,234.5'"),
        ("echo -5 ms {mlgo}", r"(\S+) ms", "one time above 0"),
    ],
)
def test_a_failure_shows_the_programs_output(folder, command, metric, message):
    with pytest.raises(TunerError, match=message):
        verify(folder, command, metric=metric)


def test_a_network_that_runs_on_the_cpu_is_told_so(network, folder):
    with pytest.raises(TunerError, match="did not run on the GPU"):
        verify(folder, network.command("graph", "--example_args=--target=Neon"))


def test_a_hung_program_is_stopped_with_its_children(network, folder, via):
    network.set(fails_from=1, hangs_s=600)
    command = ["/bin/sh", "-c", f"{network.command('own')} {{mlgo}}; true"]
    with pytest.raises(TunerError, match=r"(?s)stopped after 2 s.*loading the model"):
        verify(folder, command, via=next(iter(via), None), timeout_s=2)
    wait_for(lambda: has_ended(network.runs()[0]["pid"]))


@pytest.mark.parametrize(
    ("app", "metric", "message"),
    [
        ("./detect model", None, "{mlgo} and {tuner}"),
        ("./detect '{mlgo}", None, "No closing quotation"),
        ("cd bin && ./ExecuteNetwork", None, "&& would reach the program"),
        ("./ExecuteNetwork -m 'a b' >log", None, "> would reach"),
        ("./ExecuteNetwork -m ~/model.tflite", None, "~ would reach"),
        ("LD_LIBRARY_PATH=$PWD ./ExecuteNetwork", None, r"\$ would reach"),
        ("./detect {mlgo}", "(", "--metric: expected a regular expression"),
        ("taskset -c 4 ./ExecuteNetwork", "x", "ExecuteNetwork tells its time"),
    ],
)
def test_a_bad_command_is_refused(folder, app, metric, message):
    with pytest.raises(InputError, match=message):
        verify(folder, app, metric=metric)


def test_a_networks_option_that_acl_would_ignore_is_pointed_out(caplog):
    parse_command("./benchmark_graph_vgg16 --type=F16 --example_args=--layout=NCHW")
    assert caplog.messages == [
        "The program ignores --type=F16. Give it as --example_args=--type=F16"
    ]


class NoisyProgram:
    command, board, tuning_s, spent_s = parse_command("x {mlgo}"), "board", 0, 0

    def __init__(self, gain, seed):
        self._gain, self._noise, self._level = gain, Random(seed), 1

    def warm_up(self, files):
        pass

    def time(self, files):
        self._level *= 1.01  # it heats up
        gain = 1 if files.mlgo == NO_ANSWERS else self._gain
        return Inference(self._level * self._noise.lognormvariate(0, 0.03) / gain)


@pytest.mark.parametrize("gain", [1, 1.2])
def test_the_interval_holds_the_truth_and_noise_is_seldom_blamed(gain):
    files = Files(b"", TunerTable())
    programs = (NoisyProgram(gain, seed) for seed in range(300))
    results = [verify_files(each, files, TunerTable()).verification for each in programs]
    assert sum(x.whole.low < gain < x.whole.high for x in results) >= 0.9 * len(results)
    assert sum(x.is_slower for x in results) <= 0.03 * len(results)
