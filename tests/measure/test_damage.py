"""A journal with a damaged `run` line, and folders whose names are no UTF-8."""

import os

import pytest

from gemm_tuner.measure.session import Session
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.results.sources import load_one
from gemm_tuner.runners.base import FixedPool
from tests.search.landscape import write_table
from tests.sweep.simulated import DEVICE, SimulatedRunner, some_requests

REQUESTS = some_requests(2, 3)


def measure(folder, requests, **runner):
    with Session(folder, FixedPool(SimulatedRunner(**runner))) as session:
        past = list(session.past)
        session.measure(requests)
    return past


def damage_run(folder, change, which=0):
    lines = (path := folder / "journal.jsonl").read_bytes().split(b"\n")
    at = [at for at, line in enumerate(lines) if line.startswith(b'{"kind":"run"')][which]
    lines[at] = change(lines[at])
    path.write_bytes(b"\n".join(lines))
    return at + 1


@pytest.mark.parametrize("change", [lambda x: x[:-20], lambda x: bytes(30) + x[30:]])
def test_what_is_left_of_a_run_line_keeps_its_measurements(tmp_path, change):
    measure(tmp_path, REQUESTS)
    whole = load_one(tmp_path)
    line = damage_run(tmp_path, change)
    kept = load_one(tmp_path)
    assert kept.frame.equals(whole.frame) and kept.setup == whole.setup
    assert any(f"line {line}, which described a run" in note for note in kept.notes)
    with pytest.raises(InputError, match="cannot be mixed"):
        measure(tmp_path, [], device=Device("Mali-G52"))
    assert {x.experiment for x in measure(tmp_path, [])} >= {x.experiment for x in REQUESTS}


@pytest.mark.parametrize("which", [0, -1])
def test_the_folders_other_runs_tell_the_device_and_drift_checks_the_speed(tmp_path, which):
    measure(tmp_path, REQUESTS[:2])
    measure(tmp_path, REQUESTS[2:], slowness=2)
    whole = load_one(tmp_path)
    damage_run(tmp_path, lambda line: b"\xff" * len(line), which)
    kept = load_one(tmp_path)
    assert list(kept.frame["time_us"]) == pytest.approx(list(whole.frame["time_us"]))
    assert kept.setup.device == DEVICE


def test_measurements_of_an_unknown_device_are_read_but_never_mixed(tmp_path, caplog):
    measure(tmp_path, REQUESTS)
    line = damage_run(tmp_path, lambda _: b"garbage")
    kept = load_one(tmp_path)
    assert (len(kept.frame), kept.setup.device.name) == (6, "unknown GPU")
    assert measure(tmp_path, REQUESTS[:1], device=Device("Mali-G52")) == []
    assert f"line {line}, which described a run, is damaged, so" in caplog.text
    assert len(load_one(tmp_path).frame) == 1


@pytest.mark.parametrize(
    ("name", "locale"),
    [(b"caf\xe9", {}), ("café".encode(), {"LC_ALL": "POSIX", "PYTHONUTF8": "0"})],
)
def test_names_need_not_be_utf8_nor_fit_the_locale(run_cli, tmp_path, name, locale):
    (folder := tmp_path / os.fsdecode(name)).mkdir()
    table = write_table(folder / f"{folder.name}.csv")
    (shapes := folder / f"{folder.name}.txt").write_text("8,8,8,1")
    arguments = "-g", table, "-g", shapes, "--replay", table, "--target", "g610", "--budget", "5%"
    done = run_cli(
        "tune", *arguments, "-o", folder, env=os.environ | locale, errors="surrogateescape"
    )
    assert done.returncode == 0, done.stderr
    assert f"{folder.name}\n" in done.stdout
    assert "caf" in (folder / "report.html").read_text("utf-8")
