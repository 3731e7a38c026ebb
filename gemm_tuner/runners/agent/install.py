"""Choosing the agent's build for a board, and putting it there once."""

from contextlib import closing
from importlib.resources import as_file, files

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.runners.boards import shell as shells
from gemm_tuner.runners.boards.copies import copy_once, files_digest
from gemm_tuner.runners.boards.links import Link
from gemm_tuner.runners.boards.shell import Shell
from gemm_tuner.runners.machine import Route

# A 64-bit kernel may serve 32-bit programs alone, so `uname` is not enough.
_SYSTEM_COMMAND = 'echo "$(getprop ro.product.cpu.abilist)|$(uname -m)|$(getconf LONG_BIT)"'
_ANDROID = {"arm64-v8a": "arm64", "armeabi-v7a": "arm32", "x86_64": "x86_64"}


def build_for(abis: str, machine: str, bits: str) -> str | None:
    if abis:
        return next(
            (f"android-{_ANDROID[abi]}" for abi in abis.split(",") if abi in _ANDROID), None
        )
    if machine in ("armv7l", "armv8l") or (machine, bits) == ("aarch64", "32"):
        return "linux-armhf"
    return f"linux-{machine}" if machine in ("aarch64", "x86_64") and bits != "32" else None


def install_agent(link: Link, shell: Shell | None = None) -> Route:
    if shell is None:
        with closing(Shell(link)) as own:
            return install_agent(link, own)
    abis, machine, bits = shell.output(_SYSTEM_COMMAND).splitlines()[-1].split("|")
    if not (name := build_for(abis, machine, bits)):
        raise TunerError(
            f"{link.name} has a {abis or machine} processor. Our kernels need Arm or x86-64, "
            "with Android or glibc"
        )
    with as_file(files(__package__) / "builds" / name) as file:
        folder = copy_once("the agent", [file], f"agent-{files_digest([file])}", link, shell)
    return Route(tuple(link.shell_command()), f"{folder}/{name}", bool(abis), shells.SILENCE_S)
