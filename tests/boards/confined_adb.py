"""The first process of new network, pid and mount namespaces: runs adbd and an adb server there.

adbd gives a shell to anyone, on every address and on vsock, which a network namespace may not
confine. So vsock sockets are made to fail first. Takes the folder that has the programs, and one
that becomes the phone's /data.
"""

import ctypes
import errno
import fcntl
import os
import platform
import socket
import struct
import subprocess
import sys
from pathlib import Path

# The kernel's number for the architecture, and its number for `socket`.
SYSTEM_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, REFUSE = 0x7FFF0000, 0x50000 | errno.ENOTRECOVERABLE  # which nothing else would say


def refuse_vsock():
    architecture, make_socket = SYSTEM_CALLS[platform.machine()]
    program = [
        *((LOAD, 0, 0, 4), (IF_EQUAL, 0, 4, architecture)),
        *((LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, make_socket)),
        *((LOAD, 0, 0, 16), (IF_EQUAL, 0, 1, socket.AF_VSOCK)),
        *((RETURN, 0, 0, REFUSE), (RETURN, 0, 0, ALLOW)),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *x) for x in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0  # no new privileges
    assert prctl(22, 2, described, 0, 0) == 0  # a seccomp filter
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError as error:
        if error.errno == errno.ENOTRECOVERABLE:
            return
    sys.exit("vsock is not confined")


def enter_phone(data):
    """The same files as outside, but with /data, and without the machine's USB devices."""
    root = data.with_name("root")
    root.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "none", root], check=True)
    for entry in Path("/").iterdir():
        if entry.is_symlink():
            (root / entry.name).symlink_to(entry.readlink())
        elif entry.is_dir() and entry.name != "data":
            subprocess.run(["mount", "--mkdir", "--rbind", entry, root / entry.name], check=True)
    subprocess.run(["mount", "--mkdir", "--bind", data, root / "data"], check=True)
    os.chroot(root)
    os.chdir("/")
    if Path("/dev/bus/usb").is_dir():
        subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/bus/usb"], check=True)


def main(tools, data):
    assert os.getpid() == 1
    assert str(Path("/proc/self/ns/net").readlink()) != os.environ["OUTER_NETWORK"]
    with socket.socket() as probe:  # brings the loopback up
        fcntl.ioctl(probe, 0x8914, struct.pack("16sH22x", b"lo", 1))
    refuse_vsock()
    enter_phone(data)
    subprocess.Popen([tools / "adb", "server", "nodaemon"])
    print("confined", flush=True)
    while True:  # as a phone does after a restart
        subprocess.run([tools / "adbd"], stdout=sys.stderr)


main(*map(Path, sys.argv[1:]))
