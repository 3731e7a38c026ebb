"""Who wrote a run, and what has become of them."""

import socket

import psutil

from gemm_tuner.journal.records import Process

# Both times are derived from the wall clock, which time services adjust.
_CLOCK_SLACK_S = 5.0


def this_process() -> Process:
    process = psutil.Process()
    return Process(socket.gethostname(), process.pid, process.create_time(), psutil.boot_time())


def is_this_boot(writer: Process) -> bool:
    same_time = abs(writer.booted_at - psutil.boot_time()) < _CLOCK_SLACK_S
    return same_time and writer.host == socket.gethostname()


def is_running_elsewhere(writer: Process) -> bool:
    """Whether it is another live process of this machine."""
    try:
        process = psutil.Process(writer.pid)
        return (
            is_this_boot(writer)
            and process != psutil.Process()
            and abs(process.create_time() - writer.started_at) < _CLOCK_SLACK_S
            and process.status() != psutil.STATUS_ZOMBIE
        )
    except (psutil.Error, ValueError, OverflowError):
        return False
