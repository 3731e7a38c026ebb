"""Opening several boards side by side."""

import threading
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.runners.base import Runner
from gemm_tuner.runners.boards.links import Link, Local, parse_link


def parse_links(via: Sequence[str]) -> list[Link]:
    links: list[Link] = [parse_link(each) for each in via] or [Local()]
    if len({link.name for link in links}) < len(links):
        raise InputError(expected("--via", "each board once", ", ".join(via)))
    return links


def open_each(via: Sequence[str], open_on: Callable[[Link], Sequence[Runner]]) -> list[Runner]:
    """After a failure or Ctrl-C none stays open, even one that is still opening."""
    links = parse_links(via)
    opened: list[Runner] = []
    abandoned = threading.Event()

    def open_one(link: Link) -> Sequence[Runner]:
        opened.extend(runners := open_on(link))
        for runner in runners if abandoned.is_set() else ():
            runner.close()
        return runners

    try:
        with ThreadPool(len(links)) as threads:  # unlike an executor, it does not hold up Ctrl-C
            return [runner for runners in threads.map(open_one, links) for runner in runners]
    except BaseException:
        abandoned.set()
        for runner in opened:
            runner.close()
        raise
