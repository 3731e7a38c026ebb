"""Stands in for adb, as `adb help` describes it, for the phones under the folder PHONES.

Each phone is a folder named by its serial, which holds its /data and /sys, and in /system/bin all
the programs that its shell can find. It is unplugged while it has a file `unplugged`. While it has
a file `silent` nothing gets through, and neither end is told.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

PHONES = Path("@PHONES@")


def fail(message):
    sys.exit(f"error: {message}")


def choose(serial):
    phones = {path.name: path for path in PHONES.iterdir() if not (path / "unplugged").exists()}
    if serial:
        return phones.get(serial) or fail(f"device '{serial}' not found")
    if len(phones) != 1:
        fail("more than one device/emulator" if phones else "no devices/emulators found")
    return phones.popitem()[1]


def shell(phone, words):
    """adb joins the words without quoting. The shell gets a session, and SIGHUP at the end."""
    process = subprocess.Popen(
        [phone / "system/bin/sh", "-c", " ".join(words)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"PATH": "system/bin", "HOME": str(phone)},
        cwd=phone,
        start_new_session=True,
    )

    def hang_up(*_):
        if (phone / "silent").exists():  # a child keeps the phone's end open, as adbd would
            if os.fork():
                os._exit(1)
            process.stdout.read()
            os._exit(0)
        process.send_signal(signal.SIGHUP)
        os._exit(1)

    signal.signal(signal.SIGTERM, hang_up)
    sources = [0, process.stdout.fileno()]
    is_text = True  # until the agent starts, whose messages must keep their lengths
    while not (phone / "unplugged").exists():
        for source in select.select(sources, [], [], 0.05)[0]:
            data = os.read(source, 1 << 16)
            if source and not data:
                sys.exit(process.wait())
            if not data:
                sources.remove(0)
                if not (phone / "silent").exists():
                    process.stdin.close()
            elif (phone / "silent").exists():
                pass
            elif source:
                is_text = is_text and b"\0agent " not in data
                sys.stdout.buffer.write(data.replace(bytes(phone), b"") if is_text else data)
                sys.stdout.flush()
            else:
                for root in (b"/data/local/", b"/sys/class/") if is_text else ():
                    data = data.replace(root, bytes(phone) + root)
                process.stdin.write(data)
    hang_up()


def main(words):
    serial = os.environ.get("ANDROID_SERIAL")
    if words[0] == "-s":
        _, serial, *words = words
    match words:
        case ["connect", address]:
            (PHONES / address / "unplugged").unlink(missing_ok=True)
            print(f"connected to {address}")
        case ["get-serialno"]:
            print(choose(serial).name)
        case ["push", source, target]:
            phone = choose(serial)
            shutil.copyfile(source, phone / target.lstrip("/"))
            with (phone / "pushed").open("a") as pushed:
                print(target, file=pushed)
            print(f"{source}: 1 file pushed.")
        case ["shell", "-T", *command]:
            shell(choose(serial), command)
        case _:
            fail(f"unknown command {words[0]}")


main(sys.argv[1:])
