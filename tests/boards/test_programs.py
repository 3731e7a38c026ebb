"""What holds for ACL's programs however the board is reached."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from gemm_tuner.acl.programs import FUSED, plain_gemm_notes
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy, Variant
from gemm_tuner.problem.measurement import Purpose, Request, Status, Timing, TunerMode
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.binaries import open_boards
from gemm_tuner.runners.choice import RunnerChoice
from tests.boards.rig import has_ended, request, write
from tests.processes import wait_for


def test_results_stream_back_and_a_hung_program_is_killed_on_the_board(programs, open_board, via):
    board = open_board(*via)
    programs.set(faults="=13, hang")
    requests = [request(m=12), request(m=13), request(m=14)]
    answers = board.measure(requests)
    first = next(answers)
    assert (first.experiment, first.status) == (requests[0].experiment, Status.OK)
    assert not first.checked
    assert first.launches[0].samples_us == (10.8,) * 4

    with ThreadPoolExecutor() as threads:
        hung = threads.submit(next, answers)
        pid = programs.pid_of("13,32,16")
        board.kill()
        with pytest.raises(RunnerCrashed):
            hung.result()
    wait_for(lambda: has_ended(pid), limit_s=15)  # sooner than the board's own watchdog

    board.ready()
    assert [answer.status for answer in board.measure(requests[2:])] == [Status.OK]


def test_no_kill_leaves_a_program_or_a_folder_behind(programs, open_board, tmp_path):
    board = open_board()
    programs.set(faults="=13, hang")
    with ThreadPoolExecutor() as threads:
        for _ in range(20):
            programs.set(runs="")
            board.ready()
            threads.submit(list, board.measure([request(m=13)]))
            pid = programs.pid_of("13,32,16")
            board.kill()
            wait_for(lambda pid=pid: has_ended(pid), limit_s=15)
    wait_for(lambda: not list(tmp_path.glob("gemm-tuner-*/")))


def test_each_way_to_fail_has_its_own_answer(programs, open_board):
    board = open_board()
    programs.set(faults="=21, launch\n=22, cleanup\n=23, segfault")
    wide = request().experiment.config._replace(h0=9999, export_image=1)
    refused = Request(replace(request().experiment, config=wide))
    answers = board.measure([refused, request(m=21), request(m=22), request(m=23)])
    assert next(answers).status is Status.UNSUPPORTED
    failed = next(answers)
    assert (failed.status, failed.launches) == (Status.RUN_FAILED, ())
    assert "-54" in failed.reason
    assert next(answers).status is Status.OK
    with pytest.raises(RunnerCrashed, match="signal 11"):
        next(answers)


def test_qasymm8_is_marked_or_unsupported_where_the_programs_fall_short(programs, open_board):
    native = Experiment(Shape(8, 8, 8), Config(Strategy.NATIVE, 4, 4, 4), DataType.QASYMM8)
    requests = [request(data_type=DataType.QASYMM8), Request(native)]
    fused, unsupported = open_board().measure(requests)
    assert [launch.role for launch in fused.launches] == ["row_sums", "gemm"]
    assert "plain RHS" in fused.caveat
    assert programs.runs()[-1][1].startswith("64,32,16,1,4,4,4,1,0,1,--type=qasymm8")
    assert unsupported.status is Status.UNSUPPORTED


@pytest.mark.parametrize("timing", [Timing(TunerMode.OFF), Timing(local_sizes=((4, 4, 1),))])
def test_local_sizes_that_the_programs_cannot_take_are_refused(open_board, timing):
    with pytest.raises(InputError, match="always search"):
        open_board().prepare([request(timing=timing)], print)


def test_answers_say_what_was_really_measured(open_board):
    pinned, screening, single, layer = open_board().measure(
        [
            request(
                purpose=Purpose.FINAL, timing=Timing(iterations=3), pinned=(("gemm", (8, 8, 1)),)
            ),
            request(purpose=Purpose.SCREENING, timing=Timing(iterations=1), pinned=()),
            request(timing=Timing(iterations=1)),
            request(variant=Variant(activation=True)),
        ]
    )
    assert (pinned.launches[0].lws, len(pinned.launches[0].samples_us)) == ((2, 1, 1), 3)
    assert (screening.purpose, len(screening.launches[0].samples_us)) == (Purpose.FULL, 4)
    assert (single.launches[0].samples_us, single.launches[0].untuned_us) == ((14.1,), 28.2)
    assert layer.experiment.variant.activation
    assert not layer.reason
    assert not list(plain_gemm_notes([pinned, screening]))
    [note] = plain_gemm_notes([pinned, layer, layer])
    assert "plain GEMMs of their size: 1." in note


def test_a_driver_that_changes_midway_is_not_mixed_in(programs, open_board):
    board = open_board()
    programs.set(version="OpenCL 3.0 v1.r44p0")
    with pytest.raises(TunerError, match="the driver of"):
        next(board.measure([request()]))


def test_a_missing_program_is_named_before_anything_runs(programs, open_board):
    (programs.folder / FUSED).unlink()
    board = open_board()
    with pytest.raises(InputError, match=FUSED):
        board.prepare([request(data_type=DataType.QASYMM8)], print)


def test_a_program_that_cannot_start_shows_its_last_words(programs, open_board):
    complaint = "libarm_compute.so: cannot open shared object file"
    script = f"#!/bin/sh\necho {complaint} >&2; exit 127"
    write(programs.folder / "benchmark_cl_gemm_reshaped_rhs_only", script, 0o755)
    with pytest.raises(TunerError, match=complaint):
        open_board()


@pytest.mark.parametrize(
    "via",
    ["board", "ssh://", "ssh://-oUser=x", "ssh://a b", "ssh://a;b", "ssh://a:99999", "adb:-d"],
)
def test_a_bad_address_is_refused(programs, via):
    with pytest.raises(InputError, match="--via"):
        open_boards(RunnerChoice(binaries=programs.folder, via=(via,)))


def test_a_folder_without_the_programs_is_refused(tmp_path):
    with pytest.raises(InputError, match="benchmark_cl_gemm"):
        open_boards(RunnerChoice(binaries=tmp_path))


@pytest.mark.parametrize(("via", "program"), [("adb", "adb"), ("ssh://board", "ssh")])
def test_a_missing_client_is_named(programs, tools, monkeypatch, via, program):
    monkeypatch.setenv("PATH", str(tools / "nothing"))
    with pytest.raises(TunerError, match=f"needs `{program}` on the PATH"):
        open_boards(RunnerChoice(binaries=programs.folder, via=(via,)))
