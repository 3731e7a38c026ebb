"""A phone made of a real adbd and this machine's programs, which only its own client can reach."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

from tests.boards.rig import HERE, write
from tests.processes import wait_for

ROOT = Path(os.environ.get("UNPACKED_ADB", "/opt/adb"))  # by .ci/adb
TOOLS = ROOT / "usr/lib/android-sdk/platform-tools"
UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
SERIAL = "127.0.0.1:5555"


def can_be_confined():
    is_known = platform.machine() in ("x86_64", "aarch64") and os.geteuid() == 0
    return is_known and TOOLS.is_dir() and subprocess.run([*UNSHARE, "true"]).returncode == 0


class RealPhone:
    """`adb` in `tools` is the real one, which enters the phone's network or else fails."""

    via = f"adb:{SERIAL}"

    def __init__(self, root, tools):
        self.root = root
        (root / "data/local/tmp").mkdir(parents=True)
        libraries = ROOT / f"usr/lib/{platform.machine()}-linux-gnu"
        settings = {
            **{"HOME": root, "ANDROID_ADB_SERVER_PORT": 15037, "ADB_MDNS": 0, "ADB_EMU": 0},
            **{"TMPDIR": root, "LD_LIBRARY_PATH": f"{libraries}:{libraries}/android"},
        }
        outside = {"PATH": "/usr/bin:/bin", "OUTER_NETWORK": Path("/proc/self/ns/net").readlink()}
        self._process = psutil.Popen(
            [*UNSHARE, sys.executable, "-IS", HERE / "confined_adb.py", TOOLS, root / "data"],
            env={name: str(value) for name, value in (settings | outside).items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdout.readline() == b"confined\n"
        (first,) = self._process.children()
        self._network = Path(f"/proc/{first.pid}/ns/net").open()  # noqa: SIM115 (a pid can recur)
        enter = "nsenter", f"--net=/proc/{os.getpid()}/fd/{self._network.fileno()}"
        variables = (f"{name}={value}" for name, value in settings.items())
        # Given an address, the client never starts a server of its own.
        client = [*enter, "env", "-i", *variables, str(TOOLS / "adb"), "-H", "127.0.0.1"]
        self._client = tools / "adb"
        write(self._client, f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n', 0o755)
        connect = [self._client, "connect", SERIAL]
        wait_for(lambda: b"connected to" in subprocess.run(connect, capture_output=True).stdout)

    def processes(self):
        return self._process.children(recursive=True)

    def unplug(self):
        """Only for a moment."""
        next(each for each in self.processes() if each.name() == "adbd").kill()

    def close(self):
        write(self._client, "#!/bin/sh\nexit 1\n", 0o755)
        self._process.kill()
        self._process.communicate()
        self._network.close()
