"""Stands in for ssh: runs the command on this machine, behind a pipe with a round trip's delay.

It takes ssh's arguments. The port is the round trip in milliseconds.
"""

import os
import subprocess
import sys
import threading
import time
from queue import SimpleQueue


def carry(source, target, delay_s):
    chunks = SimpleQueue()

    def receive():
        while chunk := os.read(source, 1 << 20):
            chunks.put((time.monotonic() + delay_s, chunk))
        chunks.put((0, b""))

    threading.Thread(target=receive, daemon=True).start()
    while (item := chunks.get())[1]:
        due, chunk = item
        time.sleep(max(due - time.monotonic(), 0))
        target.write(chunk)
        target.flush()
    target.close()


def main():
    delay_s, pipe = float(sys.argv[sys.argv.index("-p") + 1]) / 2000, subprocess.PIPE
    far = subprocess.Popen(
        sys.argv[-1], shell=True, stdin=pipe, stdout=pipe, start_new_session=True
    )
    threading.Thread(target=carry, args=(0, far.stdin, delay_s), daemon=True).start()
    carry(far.stdout.fileno(), sys.stdout.buffer, delay_s)
    os._exit(far.wait())


if __name__ == "__main__":
    main()
