"""Builds kernels ahead of measuring, in as many processes as pay."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from statistics import median
from threading import Lock
from typing import NamedTuple

import joblib
import psutil

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Status
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.choice import Parallel
from gemm_tuner.runners.opencl.cache import require_room
from gemm_tuner.runners.opencl.child import ChildTimeout
from gemm_tuner.runners.opencl.context import HOST, Context
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.workers import SAMPLES, Costs, best_worker_count

log = logging.getLogger(__name__)

BUILD_LIMIT_S = 300.0  # for one program; a large tile takes a phone's compiler some seconds
MAX_KERNELS_PER_PROGRAM = 8  # starting the compiler is then a small part of the cost
Failure = tuple[Status, str]


class _Complaint(NamedTuple):
    reason: str
    is_certain: bool = True  # a single crash may have been a stray kill


@cache
def _effort(spec: KernelSpec) -> int:
    """Roughly in proportion to the build's time: a fixed part, and the unrolled tile."""
    defines = dict(spec.defines)
    return 200 + prod(int(defines.get(name, 1)) for name in ("M0", "N0", "K0"))


class Builders:
    """The first worker is the context that measures. The others only fill the cache."""

    def __init__(self, main: Context, jobs: int | None, parallel: Parallel) -> None:
        self.failures: dict[KernelSpec, Failure] = {}
        self._contexts = [main]
        self._cores = joblib.cpu_count()
        fixed = {Parallel.NEVER: 1, Parallel.ALWAYS: jobs or self._cores, Parallel.AUTO: jobs}
        self._fixed_workers = fixed[parallel]
        self._build_seconds: list[float] = []
        self._todo: deque[KernelSpec] = deque()
        self._lock = Lock()

    def build(self, specs: Sequence[KernelSpec], advance: Callable[[int], None]) -> None:
        self._todo = deque(specs)
        main = self._contexts[0]
        # In a smaller job, building samples one by one would cost more than the choice can gain.
        if self._fixed_workers is None and len(self._todo) > 4 * SAMPLES:
            while len(self._build_seconds) < SAMPLES and self._todo:
                self._build(main, [self._todo.popleft()])
                advance(1)
        self._todo = deque(sorted(self._todo, key=_effort, reverse=True))
        workers = max(min(self._fixed_workers or self._paying_workers(), len(self._todo)), 1)
        self._contexts += [Context(main.target) for _ in range(workers - len(self._contexts))]
        if workers == 1:
            self._work(main, workers, advance)
            return
        for context in self._contexts[1:]:
            context.is_stopped = main.is_stopped
        run = joblib.Parallel(workers, backend="threading")
        run(joblib.delayed(self._work)(c, workers, advance) for c in self._contexts[:workers])

    def _paying_workers(self) -> int:
        main = self._contexts[0]
        if not self._build_seconds or not self._todo:
            return 1
        worker_bytes = psutil.Process(main.open().process.pid).memory_info().rss
        costs = Costs(main.start_seconds, median(self._build_seconds), max(worker_bytes, 1))
        running = 1 + sum(context.is_open for context in self._contexts[1:])
        free_bytes = psutil.virtual_memory().available
        workers = best_worker_count(len(self._todo), running, costs, self._cores, free_bytes)
        log.debug(
            "%d kernels to build at %.2f s each; a worker takes %.2f s to start and %d MiB; "
            "with %d cores, %d MiB free and %d running, %d worker(s) are best",
            *(len(self._todo), costs.build_s, costs.start_s, worker_bytes >> 20),
            *(self._cores, free_bytes >> 20, running, workers),
        )
        return workers

    def _work(self, context: Context, workers: int, advance: Callable[[int], None]) -> None:
        if context is not self._contexts[0] and not self._start_helper(context):
            return
        while group := self._take(workers):
            self._build(context, group)
            with self._lock:
                advance(len(group))

    def _start_helper(self, context: Context) -> bool:
        try:
            context.open()
        except TunerError as error:  # some devices allow only one context
            log.debug("a building worker did not start: %s", error)
        return context.is_open

    def _take(self, workers: int) -> list[KernelSpec]:
        """The hardest come first and programs shrink, so that the workers finish together."""
        with self._lock:
            share = sum(map(_effort, self._todo)) / (2 * workers - 1)
            group: list[KernelSpec] = []
            while self._todo and len(group) < MAX_KERNELS_PER_PROGRAM:
                share -= _effort(self._todo[0])
                if group and share < 0:
                    break
                group.append(self._todo.popleft())
            return group

    def _build(self, context: Context, group: list[KernelSpec]) -> None:
        failure = self._attempt(context, group)
        if failure and len(group) > 1:
            for spec in group:
                self._build(context, [spec])
            return
        if failure and not failure.is_certain:
            failure = self._attempt(context, group)
        if failure:
            self.blame(group[0], failure.reason)

    def blame(self, spec: KernelSpec, reason: str) -> None:
        require_room()
        self.failures[spec] = Status.BUILD_FAILED, reason

    def _attempt(self, context: Context, group: list[KernelSpec]) -> _Complaint | None:
        context.open()
        started = time.monotonic()
        try:
            (complaint,) = context.stream(f"{HOST}:build", group, limit_s=BUILD_LIMIT_S)
        except RunnerCrashed as error:
            if context.is_stopped:
                raise
            return _Complaint(f"while building, {error}", isinstance(error, ChildTimeout))
        self._build_seconds += [(time.monotonic() - started) / len(group)] * len(group)
        return _Complaint(complaint) if complaint else None

    def kill(self) -> None:
        for context in list(self._contexts):
            context.kill()

    def close(self) -> None:
        self.kill()
        for context in self._contexts:
            context.close()
