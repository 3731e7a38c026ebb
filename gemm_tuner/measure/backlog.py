"""The requests that are still to be measured, handed out so that a shape stays on one board."""

import threading
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from gemm_tuner.measure.cost import BatchSize, request_work
from gemm_tuner.measure.suspects import TURNS, Suspects
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.measurement import Request

_STRETCH = 1.5  # how much longer a batch may be, to hold a whole shape


class Job(NamedTuple):
    place: int  # among the caller's requests
    request: Request


_Queues = dict[Shape, deque[Job]]


class Backlog:
    """Shared by the feeders. `homes` names each shape's board, and outlives the backlog."""

    def __init__(
        self, requests: Iterable[Request], homes: dict[Shape, str], suspects: Suspects
    ) -> None:
        self._homes, self._suspects = homes, suspects
        self._lock = threading.Lock()
        self._turns: list[_Queues] = [{} for _ in range(TURNS)]
        self._boards: Collection[str] = ()
        self.put_back(map(Job._make, enumerate(requests)))

    def _slot(self, job: Job) -> tuple[int, Shape]:
        experiment = job.request.experiment
        return self._suspects.turn(experiment), experiment.shape

    def set_boards(self, boards: Collection[str]) -> None:
        """The boards that are present. The shapes of the others are free to move."""

        def cost(item: tuple[Shape, deque[Job]]) -> float:
            return sum(request_work(job.request) for job in item[1])

        with self._lock:
            if len(boards) > 1 >= len(self._boards):  # largest first, so that boards end together
                self._turns[0] = dict(sorted(self._turns[0].items(), key=cost, reverse=True))
            self._boards = boards

    def put_back(self, jobs: Iterable[Job]) -> None:
        """Ahead of the rest, so that the caller's order holds."""
        returned: dict[int, _Queues] = defaultdict(dict)
        for (turn, shape), group in groupby(jobs, self._slot):
            returned[turn].setdefault(shape, deque()).extend(group)
        with self._lock:
            for turn, queues in returned.items():
                for shape, waiting in self._turns[turn].items():
                    if queues.setdefault(shape, waiting) is not waiting:
                        queues[shape] += waiting
                self._turns[turn] = queues

    def __bool__(self) -> bool:
        return any(self._turns)

    def has_work_for(self, board: str) -> bool:
        with self._lock:
            return any(any(self._open_to(board, queues)) for queues in self._turns)

    def _open_to(self, board: str, shapes: Iterable[Shape]) -> Iterator[Shape]:
        for shape in shapes:
            home = self._homes.get(shape, board)
            if home == board or home not in self._boards:
                yield shape

    def take(self, board: str, size: BatchSize) -> list[Job]:
        """About that much work, and at least one job if there is any for this board."""
        with self._lock:
            return next(filter(None, (self._take(each, board, size) for each in self._turns)), [])

    def _take(self, shapes: _Queues, board: str, size: BatchSize) -> list[Job]:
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
