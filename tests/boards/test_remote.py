"""Cables, reboots and heat, over a real sshd and a stand-in for adb."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Status
from gemm_tuner.runners import heat
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost
from gemm_tuner.runners.binaries import open_boards
from gemm_tuner.runners.boards import absence, links, shell
from gemm_tuner.runners.choice import RunnerChoice
from tests.boards.rig import Phone, has_ended, request, write
from tests.processes import wait_for


def interrupt(board, programs, how):
    """Does `how` while an experiment hangs. Returns the error and that program's pid."""
    programs.set(faults="=13, hang", runs="")
    with ThreadPoolExecutor() as threads:
        hung = threads.submit(list, board.measure([request(m=13)]))
        pid = programs.pid_of("13,32,16")
        how()
        return hung.exception(), pid


def test_programs_are_copied_once_and_then_one_connection_serves(programs, open_board, sshd):
    open_board(sshd.via).close()
    assert sshd.logins() == 4  # a shell, two copies and the agent
    board = open_board(sshd.via)
    for batch in range(1, 3):
        board.ready()
        assert len(list(board.measure([request(m=batch), request(m=batch + 2)]))) == 2
    assert sshd.logins() == 6
    [copy] = (sshd.home / ".cache/gemm-tuner").glob("acl-*")
    assert (copy / "libarm_compute.so").read_text() == "a library"
    assert Path(programs.runs()[-1][2]) == copy


def test_a_copy_that_fails_says_so_and_leaves_nothing(open_board, sshd, monkeypatch):
    copy = links.Ssh.copy

    def fill_the_disk(link, files, folder):
        copy(link, files[:1], folder)
        raise RunnerLost("tar: No space left on device")

    monkeypatch.setattr(links.Ssh, "copy", fill_the_disk)
    with pytest.raises(TunerError, match=r"could not copy .* No space left on device$"):
        open_board(sshd.via)
    wait_for(lambda: not list((sshd.home / ".cache/gemm-tuner").iterdir()))


def test_a_copy_that_a_power_cut_left_is_removed_once_it_is_old(open_board, phone):
    old, young = (phone.root / f"data/local/tmp/gemm-tuner/draft-{name}" for name in "12")
    for draft in (old, young):
        write(draft / "libarm_compute.so", "half")
    os.utime(old, (0, time.time() - 3 * 3600))
    open_board("adb")
    assert (old.exists(), young.exists()) == (False, True)


def test_a_board_that_cannot_be_opened_leaves_no_other_open(programs, phone):
    choice = RunnerChoice(binaries=programs.folder, via=("adb:absent", "adb"))
    with pytest.raises(RunnerLost, match="'absent' not found"):
        open_boards(choice)
    assert programs.runs()
    wait_for(lambda: not list(phone.root.glob("data/local/tmp/gemm-tuner-*")))


def test_a_login_command_in_the_users_configuration_is_no_obstacle(open_board, sshd):
    config = sshd.root / "ssh_config"
    write(config, f"{config.read_text()}RemoteCommand tmux attach\nRequestTTY force\n")
    assert next(open_board(sshd.via).measure([request()])).status is Status.OK


def test_a_host_with_another_key_is_refused(programs, open_board, sshd):
    other_key = (sshd.root / "user.pub").read_text()
    for known in ("", f"[127.0.0.1]:{sshd.port} {other_key}"):
        write(sshd.root / "known_hosts", known)
        with pytest.raises(RunnerLost, match="Host key verification failed"):
            open_board(sshd.via)
    assert not sshd.logins()


def test_a_reboot_is_waited_out_and_only_a_second_is_suspect(programs, open_board, sshd, caplog):
    board = open_board(sshd.via)
    error, _ = interrupt(board, programs, sshd.power_off)
    assert isinstance(error, RunnerLost)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(board.ready)
        wait_for(lambda: "Waiting up to" in caplog.text)
        sshd.start()
        waiting.result()
    assert next(board.measure([request()])).status is Status.OK
    error, _ = interrupt(board, programs, sshd.power_off)
    assert isinstance(error, RunnerCrashed)


def test_a_pulled_cable_stops_the_program_and_is_waited_for_up_to_a_limit(
    programs, open_board, phone, monkeypatch
):
    board = open_board("adb")
    Phone(phone.root.parent, "another")
    error, pid = interrupt(board, programs, (phone.root / "unplugged").touch)
    assert isinstance(error, RunnerLost)
    wait_for(lambda: has_ended(pid), limit_s=15)
    monkeypatch.setattr(absence, "AWAY_LIMIT_S", 0.2)
    with pytest.raises(RunnerLost, match="'R58M12AB' not found"):
        board.ready()
    (phone.root / "unplugged").unlink()
    board.ready()
    assert next(board.measure([request()])).status is Status.OK
    assert len((phone.root / "pushed").read_text().splitlines()) == 7


def test_a_link_that_falls_silent_ends_at_both_ends(programs, open_board, phone, monkeypatch):
    board = open_board("adb")
    monkeypatch.setattr(shell, "PULSE_S", 0.1)
    monkeypatch.setattr(shell, "SILENCE_S", 2)
    board.kill()
    board.ready()
    error, pid = interrupt(board, programs, (phone.root / "silent").touch)
    assert isinstance(error, RunnerLost)
    wait_for(lambda: has_ended(pid))
    wait_for(lambda: not list(phone.root.glob("data/local/tmp/gemm-tuner-*")))
    wait_for(lambda: not phone.processes())


def test_a_time_limit_on_a_silent_link_blames_nobody_and_reconnecting_cleans_up(
    programs, open_board, phone, monkeypatch
):
    monkeypatch.setattr(shell, "PULSE_S", 0.05)
    board = open_board("adb")

    def cut_off():
        (phone.root / "silent").touch()
        time.sleep(0.5)
        board.kill()

    error, pid = interrupt(board, programs, cut_off)
    assert isinstance(error, RunnerLost)
    assert not has_ended(pid)
    (phone.root / "silent").unlink()
    board.ready()
    wait_for(lambda: has_ended(pid), limit_s=10)


def test_a_phone_on_the_network_is_connected_again(open_board, phone):
    remote = Phone(phone.root.parent, "phone.test:5555")
    with pytest.raises(RunnerLost, match="more than one"):
        open_board("adb")
    (remote.root / "unplugged").touch()
    assert open_board("adb:phone.test:5555").setup.board == "adb:phone.test:5555:0"


def test_a_hot_board_is_left_to_cool(open_board, phone, caplog):
    caplog.set_level("INFO")
    write(phone.root / "sys/class/devfreq/1c500000.mali/cur_freq", "848000000\n")
    board = open_board("adb")
    phone.heat(75)
    assert board.ready() == heat.Condition(75, 848)
    phone.heat(83)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(board.ready)
        wait_for(lambda: "is hot (83 °C)" in caplog.text)
        phone.heat(75)
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.3)
        phone.heat(65)
        assert waiting.result().temperature_c == 65


def test_a_board_that_never_cools_is_waited_for_once(open_board, phone, caplog, monkeypatch):
    monkeypatch.setattr(heat, "COOLING_LIMIT_S", 0.1)
    board = open_board("adb")
    phone.tool("dumpsys", "echo 'Thermal Status: 3'")
    board.ready()
    board.ready()
    assert caplog.text.count("is still hot") == 1
