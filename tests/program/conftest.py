import json
import shlex
from pathlib import Path

import pytest

from tests.boards.conftest import phone, sshd, tools, via  # noqa: F401
from tests.boards.rig import install_script, write

NAMES = {"graph": "benchmark_graph_squeezenet", "armnn": "ExecuteNetwork", "own": "detect"}


class Network:
    """The stand-in under each of its names."""

    def __init__(self, root):
        self.folder, self._state = root / "it's $(built)", root / "state"
        for name in NAMES.values():
            script = Path(__file__).with_name("fake_network.py")
            install_script(script, self.folder / name, "@STATE@", self._state)
        self._settings = {"gpu": "g610", "batch": 1, "ignores_file": False, "crashes_on": {}}
        self.set(factors={}, tuners_pick="4;2;1", reshape_us=6, level=1, run_noise=0)
        self.set(fails_from=10**6, hangs_s=0, hidden_launch_us={})
        self.forget()

    def set(self, **settings):
        self._settings |= settings
        write(self._state / "state.json", json.dumps(self._settings))

    def command(self, kind="graph", *words):
        return shlex.join([str(self.folder / NAMES[kind]), *words])

    def runs(self):
        return [*map(json.loads, (self._state / "runs").read_text().splitlines())]

    def forget(self):
        write(self._state / "runs", "")


@pytest.fixture
def network(tmp_path, tools):  # noqa: F811
    return Network(tmp_path)
