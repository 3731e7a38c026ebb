import os
from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest

from gemm_tuner.runners import heat
from gemm_tuner.runners.binaries import open_boards
from gemm_tuner.runners.boards import absence
from gemm_tuner.runners.choice import RunnerChoice
from tests.boards.real_adb import RealPhone, can_be_confined
from tests.boards.rig import Phone, Programs, Sshd, install_script, write
from tests.capabilities import need


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A folder at the front of PATH. Its adb finds no phone, whatever this machine has."""
    write(tmp_path / "tools/adb", "#!/bin/sh\nexit 1\n", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'tools'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # so that tests share no device lock
    return tmp_path / "tools"


@pytest.fixture
def programs(tmp_path, tools):
    return Programs(tmp_path)


@pytest.fixture
def sshd(tmp_path, tools):
    server = Sshd(tmp_path / "sshd", tools)
    yield server
    server.power_off()


@pytest.fixture
def phone(tmp_path, tools, monkeypatch):
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    install_script("fake_adb.py", tools / "adb", "@PHONES@", tmp_path / "phones")
    return Phone(tmp_path / "phones", "R58M12AB")


@pytest.fixture
def real_phone(request, tmp_path, tools):
    """Or the stand-in, where adbd cannot be confined."""
    if not can_be_confined():
        yield request.getfixturevalue("phone")
        return
    with closing(RealPhone(tmp_path / "phone", tools)) as phone:
        yield phone


@pytest.fixture
def open_board(programs, monkeypatch):
    monkeypatch.setattr(absence, "RETRY_S", 0.05)
    monkeypatch.setattr(heat, "POLL_S", 0.05)
    with ExitStack() as stack:

        def open_one(*via):
            [board] = open_boards(RunnerChoice(binaries=programs.folder, via=via))
            stack.callback(board.close)
            return board

        yield open_one


@pytest.fixture(params=["local", "ssh", "adb"])
def via(request):
    if request.param == "ssh":
        return [request.getfixturevalue("sshd").via]
    if request.param == "adb":
        request.getfixturevalue("phone")
        return ["adb"]
    return []


@pytest.fixture
def cluster(tmp_path):
    need(find_spec("distributed"), "Dask")
    from tests.boards.cluster import Cluster

    with closing(Cluster(tmp_path)) as cluster:
        yield cluster


@pytest.fixture
def scheduler():
    need(find_spec("distributed"), "Dask")
    from tests.boards.cluster import Scheduler

    return Scheduler()
