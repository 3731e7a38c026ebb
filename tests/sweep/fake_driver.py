"""A process that stands in for a driver, with the faults that its argument names."""

import json
import os
import queue
import signal
import sys
import threading
import time

faults, seconds = json.loads(sys.argv[1]), float(sys.argv[2])
batches = queue.Queue()


def listen():
    for line in sys.stdin:
        batches.put(json.loads(line))
    os._exit(0)


threading.Thread(target=listen, daemon=True).start()
spoiled = doomed = False
while True:
    for experiment in batches.get():
        fault = faults.get(experiment)
        if fault == "segfault" or doomed:
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "machine down":
            os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(3600 if fault in ("hang", "machine down") else seconds)
        spoiled |= fault == "spoil"
        doomed = fault == "crash on release"
        print("run_failed" if spoiled else "wrong_result" if fault == "wrong" else "ok", flush=True)
    if faults.get("clean-up"):
        os.kill(os.getpid(), signal.SIGSEGV)
    print("end", flush=True)
