import io
import logging
import re
import sys
from contextlib import closing

from gemm_tuner.measure import progress
from gemm_tuner.measure.progress import Bar
from tests.processes import wait_for


def test_a_log_gets_whole_lines_with_the_rate_and_the_time_left(monkeypatch, caplog, capsys):
    caplog.set_level(logging.INFO, "gemm_tuner")
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0)
    with closing(Bar("Measuring", "experiments")) as bar:
        for done in (0, 1500, 4000):
            bar.show(done, 4000)
    (line,) = caplog.messages
    pattern = r"Measuring: 1,500 of 4,000 experiments, [\d.]+ experiments/s, [\d:]+ left"
    assert re.fullmatch(pattern, line)
    assert capsys.readouterr().err == ""


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_message_on_a_terminal_takes_the_place_of_the_bar(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "gemm_tuner")
    log, handler = logging.getLogger("gemm_tuner"), logging.StreamHandler(screen := Terminal())
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(log, "handlers", [handler])
    with closing(Bar("Measuring", "experiments")) as bar:
        wait_for(lambda: bar.show(1, 4) or "1/4" in screen.getvalue())
        log.info("slowed")
    assert re.search(r"1/4[^\r]*\r +\rslowed\n", screen.getvalue())
    assert not handler.filters
