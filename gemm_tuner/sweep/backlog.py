"""The requests that are still to be measured, handed out so that a shape stays on one board."""

import threading
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.measurement import Request
from gemm_tuner.sweep.cost import BatchSize, request_work
from gemm_tuner.sweep.suspects import Suspects

_STRETCH = 1.5  # how much longer a batch may be, to hold a whole shape


class Job(NamedTuple):
    place: int  # among the caller's requests
    request: Request


def _shape(job: Job) -> Shape:
    return job.request.experiment.shape


class Backlog:
    """Shared by the workers. `homes` names each shape's board, and outlives the backlog."""

    def __init__(
        self, requests: Iterable[Request], homes: dict[Shape, str], suspects: Suspects
    ) -> None:
        self._homes, self._suspects = homes, suspects
        self._lock = threading.Lock()
        self._first: dict[Shape, deque[Job]] = {}
        self._last: dict[Shape, deque[Job]] = {}
        self._boards: Collection[str] = ()
        self.put_back(map(Job._make, enumerate(requests)))

    def _slot(self, job: Job) -> tuple[bool, Shape]:
        return self._suspects.is_struck(job.request.experiment), _shape(job)

    def set_boards(self, boards: Collection[str]) -> None:
        """The boards that are present. The shapes of the others are free to move."""
        with self._lock:
            if len(boards) > 1 >= len(self._boards):  # largest first, so that boards end together
                costs = {
                    key: sum(request_work(job.request) for job in jobs)
                    for key, jobs in self._first.items()
                }
                self._first = dict(sorted(self._first.items(), key=lambda item: -costs[item[0]]))
            self._boards = boards

    def put_back(self, jobs: Iterable[Job]) -> None:
        """Ahead of the rest, so that the caller's order holds."""
        first: dict[Shape, deque[Job]] = {}
        with self._lock:
            for (struck, shape), group in groupby(jobs, self._slot):
                (self._last if struck else first).setdefault(shape, deque()).extend(group)
            if first:
                for shape in first.keys() & self._first.keys():
                    first[shape].extend(self._first[shape])
                self._first = first | self._first | first

    def __bool__(self) -> bool:
        return bool(self._first or self._last)

    def has_work_for(self, board: str) -> bool:
        with self._lock:
            return any(any(self._open_to(board, shapes)) for shapes in (self._first, self._last))

    def _open_to(self, board: str, shapes: Iterable[Shape]) -> Iterator[Shape]:
        for shape in shapes:
            home = self._homes.get(shape, board)
            if home == board or home not in self._boards:
                yield shape

    def take(self, board: str, size: BatchSize) -> list[Job]:
        """About that much work, and at least one job if there is any for this board."""
        with self._lock:
            return self._take(self._first, board, size) or self._take(self._last, board, size)

    def _take(self, shapes: dict[Shape, deque[Job]], board: str, size: BatchSize) -> list[Job]:
        (work, count), boards = size, len(self._boards)
        claims_left = len(shapes) if boards < 2 else max(len(shapes) // (4 * boards), 1)
        batch: list[Job] = []
        emptied = []
        for shape in self._open_to(board, shapes):
            jobs = shapes[shape]
            # Whole shapes where they fit: one drift check then covers all the rivals, and the
            # runner prepares the operands once.
            needed = len(jobs) * request_work(jobs[0].request)
            fits = needed <= work * (1 if batch else _STRETCH) and len(batch) + len(jobs) <= count
            claims_left -= self._homes.get(shape) != board
            if batch and (not fits or claims_left < 0):
                break
            self._homes[shape] = board
            while jobs and (fits or not batch or (work > 0 and len(batch) < count)):
                batch.append(jobs.popleft())
                work -= request_work(batch[-1].request)
            if jobs:
                break
            emptied.append(shape)
        for shape in emptied:
            del shapes[shape]
        return batch
