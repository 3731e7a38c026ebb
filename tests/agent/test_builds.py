"""The prebuilt agents themselves, with their C libraries for a driver."""

import platform
import shlex
import shutil
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import psutil
import pytest
from elftools.elf.elffile import ELFFile

from gemm_tuner.runners.agent import wire
from gemm_tuner.runners.agent.connection import Connection
from gemm_tuner.runners.agent.install import build_for
from gemm_tuner.runners.agent.wire import call, room, value
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.machine import Route
from tests.capabilities import need
from tests.processes import is_gone, wait_for

BUILDS = files("gemm_tuner.runners.agent") / "builds"
EMULATED = {"aarch64": ("aarch64", "aarch64-linux-gnu"), "armhf": ("arm", "arm-linux-gnueabihf")}


@pytest.fixture(params=["x86_64", *EMULATED])
def route(request, tmp_path):
    words = [shutil.copy(BUILDS / f"linux-{request.param}", tmp_path)]
    Path(words[0]).chmod(0o755)
    if request.param != platform.machine():
        processor, system = EMULATED.get(request.param, ("x86_64", "x86_64-linux-gnu"))
        qemu = shutil.which(f"qemu-{processor}")
        need(qemu and Path("/usr", system, "lib").is_dir(), f"qemu-user, and glibc for {system}")
        words = [qemu, "-L", f"/usr/{system}", *words]
    (program := tmp_path / "start").write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
    program.chmod(0o755)
    return Route(("sh", "-c", "echo a login banner; sh"), str(program), False, silence_s=20)


def more(agent, *names):
    agent.tell(call(wire.DLOPEN, 0, 1, into=agent.scratch))
    return agent.bind(names, wire.DLSYM, value(agent.scratch)).values()


def test_calls_take_twelve_arguments_and_keep_their_results(route):
    with closing(Connection(route)) as agent:
        snprintf, strdup, puts, fflush = more(agent, "snprintf", "strdup", "puts", "fflush")
        answer = agent.ask(
            call(strdup, "a word", into=agent.scratch),
            call(puts, "a driver's banner"),
            call(fflush, 0),
            call(snprintf, room(29), 29, "%s" + " %d" * 8, value(agent.scratch, 2), *range(8)),
        )
        assert answer == (b"word 0 1 2 3 4 5 6 7".ljust(32, b"\0"), [])
        assert agent.word_bytes == (4 if "armhf" in Path(route.program).read_text() else 8)
        assert agent.free_bytes() > 0


def test_a_failure_is_reported_with_its_frame_and_empty_slots_are_never_used(route):
    with closing(Connection(route)) as agent:
        close, strlen, absent = more(agent, "close", "strlen", "absent")
        failing = agent.post(call(close, 999, checks=True), call(absent))
        unsafe = agent.post(call(strlen, value(empty := agent.new_slots(1))))
        assert agent.answer(unsafe).faults == [(strlen, wire.NULL_SLOT, empty)]
        assert agent.answer(failing).faults == [(close, -1, 999), (absent, wire.NULL_SLOT, 0)]


def test_two_full_pipes_do_not_deadlock(route):
    block = bytes(range(256)) * 4096
    with closing(Connection(route)) as agent:
        echo = call(agent.libc["memcpy"], room(len(block)), block, len(block))
        assert {agent.answer(id).contents for id in [agent.post(echo) for _ in range(8)]} == {block}


@pytest.mark.parametrize(("load", "order"), [(1, b"now"), (wire.FULL_LOAD, b"later")])
def test_a_frame_with_a_load_gives_way_until_the_load_is_full(route, load, order):
    with closing(Connection(route)) as agent:
        (usleep,), note = more(agent, "usleep"), wire.address(agent.new_slots(2))
        copy, id = agent.libc["strncpy"], agent.new_id()
        agent.tell(call(copy, note, "later", 8))
        frames = (
            agent.frame(call(usleep, 200_000)),
            agent.frame(call(copy, room(8), note, 8), id, answers=True, load=load),
            agent.frame(call(copy, note, "now", 8)),
        )
        agent.write(b"".join(frames))
        assert agent.answer(id).contents.rstrip(b"\0") == order


@pytest.mark.parametrize("ending", ["closed", "silent"])
def test_an_agent_that_is_stuck_in_a_call_ends_with_its_link(route, ending):
    before = set(psutil.Process().children(recursive=True))
    with closing(Connection(route._replace(silence_s=1))) as agent:
        (sleep,) = more(agent, "sleep")
        processes = set(psutil.Process().children(recursive=True)) - before
        stuck = agent.post(call(sleep, 1000))
        if ending == "silent":
            time.sleep(1.2)
            assert not any(map(is_gone, processes))  # the pulses have kept it
            agent.write, agent.limit_s = lambda _: None, 30
            with pytest.raises(RunnerCrashed, match="ended with status 0"):
                agent.answer(stuck)
    assert processes
    wait_for(lambda: all(map(is_gone, processes)))


@pytest.mark.parametrize(
    ("name", "machine", "linker"),
    [
        ("arm64", "AARCH64", "linker64"),
        ("arm32", "ARM", "linker"),
        ("x86_64", "X86_64", "linker64"),
    ],
)
def test_the_builds_for_android_keep_its_rules(name, machine, linker):
    with (BUILDS / f"android-{name}").open("rb") as file:
        elf = ELFFile(file)
        assert (elf["e_type"], elf["e_machine"]) == ("ET_DYN", f"EM_{machine}")
        assert next(elf.iter_segments("PT_INTERP")).get_interp_name() == f"/system/bin/{linker}"
        assert {each["p_align"] for each in elf.iter_segments("PT_LOAD")} == {16384}
        assert not any(each["p_flags"] & 3 == 3 for each in elf.iter_segments())  # write, execute
        assert not list(elf.iter_segments("PT_TLS"))
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
    assert [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"] == ["libc.so", "libdl.so"]
    flags = {tag["d_tag"]: tag["d_val"] for tag in tags}
    assert "DT_TEXTREL" not in flags and not flags["DT_FLAGS"] & 4


@pytest.mark.parametrize(
    ("system", "build"),
    [
        ("arm64-v8a,armeabi-v7a,armeabi|aarch64|", "android-arm64"),
        ("armeabi-v7a,armeabi|aarch64|", "android-arm32"),
        ("x86_64,x86,arm64-v8a|x86_64|64", "android-x86_64"),
        ("x86|x86_64|32", None),
        ("|aarch64|64", "linux-aarch64"),
        ("|aarch64|32", "linux-armhf"),
        ("|armv7l|", "linux-armhf"),
        ("|x86_64|", "linux-x86_64"),
        ("|riscv64|64", None),
    ],
)
def test_the_build_suits_the_programs_of_a_board_and_not_its_kernel(system, build):
    assert build_for(*system.split("|")) == build
    assert build is None or (BUILDS / build).is_file()
