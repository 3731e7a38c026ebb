"""The three ways to a board: how to start a shell there, and how to copy files to it."""

import re
import shlex
import shutil
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.runners.base import RunnerLost

# No part may start with a dash, which ssh or adb would take for an option.
_SSH = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[\da-fA-F:][\w:.%]*)\])"
    r"(?::(?P<port>[1-9]\d{0,4}))?/?",
    re.ASCII,
)
_ADB = re.compile(r"adb(?::(?P<serial>[\w\[][\w.:\[\]-]*))?", re.ASCII)
_COPY_LIMIT_S = 1800
_ADB_LIMIT_S = 30


class Local:
    # Shell words for the folders that take scratch files and copies.
    temporary = '"${TMPDIR:-/tmp}"'
    cache = '"${XDG_CACHE_HOME:-$HOME/.cache}"'
    advice = ""  # for a first connection that fails

    def __init__(self) -> None:
        self.name = socket.gethostname()  # becomes the setup's board

    def shell_command(self) -> list[str]:
        return ["sh"]

    def copy(self, files: Sequence[Path], folder: str) -> None:
        for file in files:
            shutil.copy(file, folder)


class Ssh:
    temporary, cache = Local.temporary, Local.cache

    def __init__(self, user: str | None, host: str, port: str | None) -> None:
        self.name = f"ssh://{host}" + (f":{port}" if port else "")
        self._address = [*(["-l", user] if user else []), *(["-p", port] if port else []), host]
        self.advice = (
            f"`ssh {shlex.join(self._address)}` must log in without asking anything: "
            "accept the host's key once, and install yours with ssh-copy-id."
        )

    def _command(self, remote: str) -> list[str]:
        # Nobody is there to answer a prompt when we reconnect. All else is the user's to configure.
        options = ["BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=15"]
        options.append("RemoteCommand=none")  # ssh takes no command beside a configured one
        return ["ssh", "-T", *(f"-o{option}" for option in options), *self._address, remote]

    def shell_command(self) -> list[str]:
        return self._command("sh")

    def copy(self, files: Sequence[Path], folder: str) -> None:
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
                for file in files:
                    tar.add(file, file.name)
            archive.seek(0)
            _run(self._command(f"tar -xof - -C {shlex.quote(folder)}"), _COPY_LIMIT_S, archive)


class Adb:
    temporary = cache = "/data/local/tmp"  # the one place where adb's user may run programs
    advice = "`adb devices` must list the phone as `device`: switch on and allow USB debugging."

    def __init__(self, serial: str | None) -> None:
        # Asked for once, so that a phone that is plugged in later is never taken for this one.
        self._serial = serial or _run(["adb", "get-serialno"], _ADB_LIMIT_S).strip()
        self.name = f"adb:{self._serial}"

    def shell_command(self) -> list[str]:
        if re.search(r":\d+$", self._serial):  # over the network, adb gives up reconnecting
            _run(["adb", "connect", self._serial], _ADB_LIMIT_S)
        return ["adb", "-s", self._serial, "shell", "-T", "sh"]

    def copy(self, files: Sequence[Path], folder: str) -> None:
        for file in files:
            source, target = str(file.resolve()), f"{folder}/{file.name}"
            _run(["adb", "-s", self._serial, "push", source, target], _COPY_LIMIT_S)


Link = Local | Ssh | Adb


@contextmanager
def advising(link: Link) -> Iterator[None]:
    """Around a first connection, whose failure is most likely one of setting up."""
    try:
        yield
    except RunnerLost as error:
        raise RunnerLost(f"{error}\n{link.advice}".strip()) from None


def parse_link(via: str) -> Ssh | Adb:
    if (match := _SSH.fullmatch(via)) and int(match["port"] or 0) < 1 << 16:
        _require("ssh", "OpenSSH's client")
        return Ssh(match["user"], match["host"] or match["ipv6"], match["port"])
    if match := _ADB.fullmatch(via):
        _require("adb", "Android's platform tools")
        try:
            return Adb(match["serial"])
        except RunnerLost as error:
            raise RunnerLost(f"{error}\n{Adb.advice} Name one of several as adb:SERIAL.") from None
    raise InputError(expected("--via", "adb[:SERIAL] or ssh://[USER@]HOST[:PORT]", repr(via)))


def _require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise TunerError(f"--via needs `{program}` on the PATH: install {package}")


def _run(command: list[str], limit_s: float, source: IO[bytes] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=source or subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=limit_s,
        )
    except subprocess.TimeoutExpired:
        raise RunnerLost(f"{command[0]} did not finish in {limit_s} s") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise RunnerLost(said or f"{command[0]} ended with status {done.returncode}")
    return done.stdout
