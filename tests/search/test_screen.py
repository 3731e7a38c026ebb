"""`tune` fits one screen, whatever the job."""

import logging
import os
import pty
import re
import sys

import pytest
from msgspec.structs import replace

from gemm_tuner.cli import live
from gemm_tuner.files.screen import HEIGHT, WIDTH, width_of
from gemm_tuner.measure.outlook import OUTLOOK, Outlook
from gemm_tuner.tune.run import tune
from tests.processes import wait_for
from tests.search.landscape import CONFIGS, LAYERS, time_us
from tests.sweep.simulated import DEVICE, SimulatedRunner

SOME_CONFIGS = CONFIGS[::12]
LONG = "層\n" * 200


def fitting(tuning):
    for height in HEIGHT - live.MESSAGE_LINES - 1, HEIGHT:
        lines = tuning.summary(height).splitlines()
        assert len(lines) <= height and max(map(width_of, lines)) <= WIDTH
        assert any(line.startswith("Next: ") for line in lines[-2:])
    return str(tuning)


def in_networks(names):
    return [replace(LAYERS[3 + n % 6], network=name) for n, name in enumerate(names)]


def test_few_networks_have_a_gain_each(plug_in, tmp_path):
    plug_in()
    text = fitting(tune(in_networks(["prefill", "decode"]), tmp_path, configs=SOME_CONFIGS))
    assert re.findall(r"^  (prefill|decode) +(?:\d|no gain)", text, re.M) == ["prefill", "decode"]


@pytest.mark.parametrize(
    ("name", "condensed"), [("net{}", "over 30 networks"), ("bert seq={}", "over 30 sizes")]
)
def test_many_networks_or_sizes_are_condensed(plug_in, tmp_path, name, condensed):
    plug_in()
    layers = in_networks(map(name.format, range(30)))
    assert re.search(
        f"× to .*×, {condensed}", fitting(tune(layers, tmp_path, configs=SOME_CONFIGS))
    )


def test_long_names_and_every_warning_fit(plug_in, tmp_path):
    device = replace(DEVICE, name=LONG, max_work_group_size=256)
    plug_in(SimulatedRunner(device=device, time_us=time_us))
    layers = [replace(x, name=f"{LONG}end", network=f"{LONG}{x.shape.m}") for x in LAYERS]
    options = {"configs": SOME_CONFIGS, "target": "Mali-G725", "acl_version": "v60.0"}
    text = fitting(tune(layers, tmp_path / ("f" * 200), **options))
    assert "not from a Mali" in text and "5th Gen" in text


def test_many_devices_fit(plug_in, tmp_path):
    devices = (replace(DEVICE, driver=f"r{number}") for number in range(6))
    plug_in(*(SimulatedRunner(device=each, time_us=time_us) for each in devices))
    text = fitting(tune(LAYERS[3], tmp_path, configs=SOME_CONFIGS))
    assert "And 2 more devices" in text and "a subfolder for each device" in text


def test_the_api_prints_nothing(plug_in, tmp_path, capfd):
    plug_in()
    tune(LAYERS[3], tmp_path, configs=SOME_CONFIGS)
    assert capfd.readouterr() == ("", "")


def test_a_log_gets_the_gain_so_far_and_the_time_left(plug_in, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(live, "FIRST_LINE_S", 0.01)
    monkeypatch.setattr(live, "MOST_GAP_S", 0.01)
    layer = replace(LAYERS[3], default_config=CONFIGS[-1])
    plug_in(
        SimulatedRunner(seconds=0.01, time_us=lambda x: 300 if x.config == CONFIGS[-1] else 100)
    )
    with live.Live(budget_s=600, has_program=False):
        tune(layer, tmp_path, configs=CONFIGS[:24])
    lines = capsys.readouterr().err
    assert re.search(
        r"^GEMMs 3\.0× faster so far, about \d+ \w+ left\. Tuning 1 layer", lines, re.M
    )
    assert "left. Writing" not in lines


def test_a_long_warning_keeps_its_end(capsys):
    with live.Live(budget_s=None, has_program=False):
        logging.getLogger("gemm_tuner.inputs").warning("%s: the reason", "name, " * 70)
    assert capsys.readouterr().err.endswith("the reason\n")


def test_a_model_without_its_option_is_told_of_it(run_cli):
    done = run_cli("tune", "-g", "a.tflite", "b.tflite")
    assert done.returncode == 2 and "b.tflite: expected an option. Put -g" in done.stderr


def test_the_time_left_follows_the_pace_of_all_parts(monkeypatch):
    clock = iter([0, 0, 10, 30])
    monkeypatch.setattr(
        "gemm_tuner.measure.outlook.time", type("", (), {"monotonic": clock.__next__})
    )
    (outlook := Outlook()).begin_searches()
    with outlook.part(0, 2):
        outlook.tell(300, 100, done=0.5)
    assert (outlook.ends, outlook.speedup) == (40, 3)
    with outlook.part(1, 2):
        outlook.tell(100, 100, done=0.2)
    assert (outlook.ends, outlook.speedup) == (50, 2)


def test_a_terminal_keeps_a_few_warnings_and_no_trace_of_the_bar(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "gemm_tuner")
    log, (reader, writer), drawn = logging.getLogger("gemm_tuner.measure"), pty.openpty(), []

    def has_drawn(text):
        drawn.append(os.read(reader, 1 << 16).decode())
        return text in "".join(drawn)

    with os.fdopen(writer, "w") as terminal, os.fdopen(reader):
        monkeypatch.setattr(sys, "stderr", terminal)
        with live.Live(budget_s=None, has_program=False) as shown:
            log.info("The device is hot")
            wait_for(lambda: has_drawn("The device is hot"))
            for number in range(30):
                log.warning("fault %d", number)
        wait_for(lambda: has_drawn("shows them all.\r\n"))
    screen = [line.rpartition("\r\033[K")[2] for line in "".join(drawn).split("\r\n")[:-1]]
    assert screen[:-1] == [f"fault {number}" for number in range(live.MESSAGE_LINES)]
    assert "23" in screen[-1] and shown.room == HEIGHT - len(screen)
    assert not OUTLOOK.is_watched
