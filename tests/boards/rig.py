"""Boards for tests: stand-ins for ACL's programs and for a phone, and a real sshd."""

import getpass
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from gemm_tuner.acl.programs import PROGRAMS
from gemm_tuner.problem.experiment import PLAIN, Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import Request
from tests.capabilities import need
from tests.processes import wait_for

HERE = Path(__file__).parent
MALI_VERSION = "OpenCL 3.0 v1.r38p1-01eac0.c1a71ccca2acf211eb87c5db5322f569"
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin:/sbin")
TOYS = "cat chmod find mkdir mv printf rm setsid sleep stat sync tail uname"
OLD_GREP = f"""test "$1" = -qF || exec toybox grep "$@"
{shutil.which("head")} -zn1 ${{3:+"$3"}} | toybox grep -qF "$2\""""
# Makes the agent's devices pass for a Mali.
POSE = """\
from gemm_tuner.runners.opencl.agent_library import Library
info = Library._info
Library._info = lambda *given: info(*given) | {facts!r}
"""


def request(m=64, m0=4, data_type=DataType.F32, variant=PLAIN, **options):
    config = Config(Strategy.RESHAPED_RHS_ONLY, m0, 4, 4, h0=1, transpose_rhs=1)
    return Request(Experiment(Shape(m, 32, 16), config, data_type, variant), **options)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_text(text)
    draft.chmod(mode)
    draft.replace(path)


def install_script(name, path, marker, folder):
    source = (HERE / name).read_text().replace(marker, str(folder))
    write(path, f"#!{sys.executable} -IS\n{source}", 0o755)


def pose_as(name, folder):
    """The environment for Python processes whose agents then find a Mali of this name."""
    facts = {"NAME": name, "VERSION": MALI_VERSION, "TYPE": 4, "MAX_COMPUTE_UNITS": 4}
    write(folder / "site/sitecustomize.py", POSE.format(facts=facts))
    return {"PYTHONPATH": str(folder / "site")}


class Programs:
    """A folder for -e, laid out as ACL's build leaves it."""

    def __init__(self, root):
        self.state = root / "state"
        self.folder = root / "it's $(built)" / "tests" / "gemm_tuner"
        for name in PROGRAMS.values():
            install_script("fake_program.py", self.folder / name, "@STATE@", self.state)
        write(self.folder.parent.parent / "libarm_compute.so", "a library")
        self.set(version=MALI_VERSION, faults="", delay="0", runs="")

    def set(self, **files):
        for name, text in files.items():
            write(self.state / name, text)

    def runs(self, part=""):
        lines = (self.state / "runs").read_text().splitlines()
        return [line.split(" ", 2) for line in lines if part in line]

    def pid_of(self, part):
        return int(wait_for(lambda: self.runs(part))[-1][0])


class Phone:
    """Its shell is mksh and its tools are toybox, as on Android."""

    def __init__(self, phones, serial):
        need(shutil.which("mksh") and shutil.which("toybox"), "mksh and toybox")
        self.root, self.via = phones / serial, f"adb:{serial}"
        (self.root / "data/local/tmp").mkdir(parents=True)
        self.tool("getprop", "")  # so it gets the agent for glibc
        # Before Android 14, toybox's grep stops at a NUL.
        self.tool("grep", OLD_GREP)
        (self.root / "system/bin/toybox").symlink_to(shutil.which("toybox"))
        (self.root / "system/bin/sh").symlink_to(shutil.which("mksh"))
        if linker := shutil.which("ld"):  # PoCL, which stands in for its driver, builds with it
            (self.root / "system/bin/ld").symlink_to(linker)
        for name in TOYS.split():
            (self.root / "system/bin" / name).symlink_to(shutil.which("toybox"))

    def tool(self, name, script):
        write(self.root / "system/bin" / name, f"#!/bin/sh\n{script}\n", 0o755)

    def processes(self):
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.root)]

    def unplug(self):
        """Only until its connections have ended."""
        (self.root / "unplugged").touch()
        wait_for(lambda: not self.processes())
        (self.root / "unplugged").unlink()

    def heat(self, celsius):
        zone = self.root / "sys/class/thermal/thermal_zone3"
        write(zone / "type", "G3D\n")
        write(zone / "temp", f"{celsius * 1000}\n")


class Sshd:
    """Listens on loopback. `ssh` in `tools` is the real one, with the configuration made here."""

    def __init__(self, root, tools):
        need(SSHD and shutil.which("ssh"), "OpenSSH's server and client")
        self.root, self.home = root, root / "home"
        self.home.mkdir(parents=True)
        with suppress(PermissionError):  # only root's sshd needs it
            Path("/run/sshd").mkdir(exist_ok=True)
        for key in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / key]
            subprocess.run(keygen, check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.via = f"ssh://{getpass.getuser()}@board:{self.port}"
        write(
            root / "sshd_config",
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {root}/host\nPidFile none\n"
            f"AuthorizedKeysFile {root}/user.pub\nStrictModes no\n"
            f"SetEnv HOME={self.home} TMPDIR={self.home}\n",
        )
        write(root / "known_hosts", f"[127.0.0.1]:{self.port} {(root / 'host.pub').read_text()}")
        write(
            root / "ssh_config",
            f"Host board\nHostName 127.0.0.1\nIdentityFile {root}/user\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {root}/known_hosts\nKexAlgorithms curve25519-sha256\n",
        )
        ssh = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {root}/ssh_config "$@"\n'
        write(tools / "ssh", ssh, 0o755)
        self.start()

    def start(self):
        starts = self._log().count("Server listening")
        options = ["-D", "-f", self.root / "sshd_config", "-E", self.root / "log"]
        self._process = psutil.Popen([SSHD, *options])
        wait_for(lambda: self._log().count("Server listening") > starts)

    def power_off(self):
        """The server, its sessions and all that they run die without a word."""
        if self._process.poll() is None:
            for process in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()

    def processes(self):
        return self._process.children(recursive=True)

    def logins(self):
        return self._log().count("Accepted publickey")

    def _log(self):
        return (self.root / "log").read_text() if (self.root / "log").exists() else ""
