import time

import numpy as np
import pytest

from gemm_tuner.runners.opencl import timer_check
from gemm_tuner.runners.opencl.driver import Readout

AS_DEBIAN_12S_RUSTICL = """\
from gemm_tuner.runners.opencl.local_driver import LocalDriver
wait = LocalDriver.wait
LocalDriver.wait = lambda self, fence: wait(self, fence)._replace(stamps_ns=[(2, 3)])
"""
TRUE = {
    "exact": lambda start, end: (start, end),
    "coarse": lambda start, end: (start // 10**6 * 10**6, end // 10**6 * 10**6),
    "from zero": lambda start, end: (0, end - start),
}
FALSE = {
    "constant": lambda start, end: (2, 3),
    "no length": lambda start, end: (start, start + 1),
    "microseconds": lambda start, end: (start // 1000, end // 1000),
    "picoseconds": lambda start, end: (start * 1000, end * 1000),
}


class Bench:
    """A driver, and the host's clock. Each way over the link takes a random delay."""

    def __init__(self, stamps, item_ns, delay_ms, seed):
        self.now, self.launches = 10**12, 0
        self._stamps, self._item_ns, self._delay_ms = stamps, item_ns, delay_ms
        self._random = np.random.default_rng(seed)

    def sleep(self, seconds):
        self.now += int(seconds * 1e9)

    def launch(self, kernel, arguments, gws, sizes):
        self.launches += 1
        self.sleep(self._random.exponential(self._delay_ms) / 1000)
        start = self.now
        self.now += int(3000 + gws[0] * gws[1] * self._item_ns)
        stamps = self._stamps(start, self.now)
        self.sleep(self._random.exponential(self._delay_ms) / 1000)
        return [stamps]

    def wait(self, fence):
        return Readout(fence, b"")

    allocate = upload = fence = staticmethod(lambda given: given)


def verdict(monkeypatch, *arguments):
    bench = Bench(*arguments)
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic_ns", lambda: bench.now)
        patch.setattr(time, "sleep", bench.sleep)
        return timer_check.timer_fault(bench, None), bench.launches


@pytest.mark.parametrize("item_ns", [0.01, 1, 1000])
@pytest.mark.parametrize("delay_ms", [0.01, 20, 2000])
def test_no_delay_makes_a_good_timer_take_a_third_launch(monkeypatch, item_ns, delay_ms):
    for seed in range(50):
        assert verdict(monkeypatch, TRUE["exact"], item_ns, delay_ms, seed) == (None, 2)


@pytest.mark.parametrize("item_ns", [0.01, 1, 1000])
@pytest.mark.parametrize("kind", [*TRUE, *FALSE])
def test_a_timer_counts_if_it_times_long_launches_truly(monkeypatch, kind, item_ns):
    fault, _ = verdict(monkeypatch, (TRUE | FALSE)[kind], item_ns, 0.1, 0)
    assert (fault is None) == (kind in TRUE)


def test_a_device_whose_timer_stands_still_is_refused(customise, run_cli, tmp_path):
    assert "agrees with the host's clock" in run_cli("devices").stdout
    customise(AS_DEBIAN_12S_RUSTICL)
    listed = run_cli("devices")
    assert "unusable: its timer disagrees with the host's clock: it reported 1 ns" in listed.stdout
    swept = run_cli("sweep", "-g", "bert_tiny", "-o", tmp_path / "out")
    assert (listed.returncode, swept.returncode) == (1, 1)
    assert "its timer disagrees" in swept.stderr
