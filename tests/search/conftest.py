import pytest

from gemm_tuner.measure import session
from gemm_tuner.runners.base import FixedPool
from tests.search.landscape import time_us, write_table
from tests.sweep.simulated import SimulatedRunner


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "table.csv")


@pytest.fixture
def plug_in(monkeypatch):
    """Makes `tune` find these simulated devices, and returns the first."""

    def plug(*runners):
        runners = runners or [SimulatedRunner(time_us=time_us)]
        monkeypatch.setattr(session, "open_pools", lambda _: [*map(FixedPool, runners)])
        return runners[0]

    return plug
