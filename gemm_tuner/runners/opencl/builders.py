"""Builds kernels ahead of measuring, in as many processes as pay."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from math import ceil, prod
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

log = logging.getLogger(__name__)

BUILD_LIMIT_S = 300.0  # for one program; a large tile takes a phone's compiler some seconds
MAX_KERNELS_PER_PROGRAM = 8  # starting the compiler is then a small part of the cost
_MEMORY_SHARE = 0.25  # of what is free: builders stay, and the operands need room too
Failure = tuple[Status, str]


class _Complaint(NamedTuple):
    reason: str
    is_certain: bool = True  # a single crash may have been a stray kill


@cache
def _effort(spec: KernelSpec) -> int:
    """Roughly in proportion to the build's time: a fixed part, and the unrolled tile."""
    defines = dict(spec.defines)
    return 200 + prod(int(defines.get(name, 1)) for name in ("M0", "N0", "K0"))


def paying_builders(queued_s: float, start_s: float, most: int) -> int:
    """One more pays while the others, without it, would still be building when it has started."""
    return max(min(ceil(queued_s / start_s), most), 1)


class Builders:
    """The first builder is the context that measures. The others only fill the cache."""

    def __init__(self, main: Context, jobs: int | None, parallel: Parallel) -> None:
        self.failures: dict[KernelSpec, Failure] = {}
        self._contexts = [main]
        self._cores = joblib.cpu_count()
        fixed = {Parallel.NEVER: 1, Parallel.ALWAYS: jobs or self._cores, Parallel.AUTO: jobs}
        self._fixed_count = fixed[parallel]
        self._todo: deque[KernelSpec] = deque()
        self._at_work = 0
        self._seconds_per_effort = 0.0  # in the first builder's latest build
        self._lock = Lock()

    def build(self, specs: Sequence[KernelSpec], advance: Callable[[int], None]) -> None:
        self._todo, self._at_work = deque(sorted(specs, key=_effort, reverse=True)), 1
        main, others = self._contexts[0], list[Future[None]]()
        running = 1 + sum(context.is_open for context in self._contexts[1:])
        most = self._fixed_count or min(self._cores, running + self._room_for())

        def staff(count: int) -> None:
            for number in range(self._at_work, min(count, len(self._todo))):
                if number == len(self._contexts):
                    self._contexts.append(Context(main.chosen))
                self._contexts[number].is_stopped = main.is_stopped
                self._at_work += 1
                others.append(threads.submit(self._help, self._contexts[number], advance))

        with ThreadPoolExecutor(most) as threads:
            try:
                while True:
                    staff(self._fixed_count or max(running, self._paying(most)))
                    # Until the rate is known one kernel tells it, where there is a choice to make.
                    is_sure = self._seconds_per_effort or self._at_work >= min(most, len(specs))
                    if not (group := self._take(None if is_sure else 1)):
                        break
                    started = time.monotonic()
                    self._finish(main, group, advance)
                    seconds = time.monotonic() - started
                    self._seconds_per_effort = seconds / sum(map(_effort, group))
            finally:
                with self._lock:
                    self._todo.clear()
        for each in others:
            each.result()
        log.debug("%d kernel(s) built by %d of up to %d builders", len(specs), self._at_work, most)

    def _room_for(self) -> int:
        """How many more builders fit in memory."""
        each_bytes = psutil.Process(self._contexts[0].open().process.pid).memory_info().rss
        return int(_MEMORY_SHARE * psutil.virtual_memory().available / max(each_bytes, 1))

    def _paying(self, most: int) -> int:
        with self._lock:
            queued_s = self._seconds_per_effort * sum(map(_effort, self._todo))
        return paying_builders(queued_s, self._contexts[0].start_s, most)

    def _help(self, context: Context, advance: Callable[[int], None]) -> None:
        try:
            context.open()
        except TunerError as error:  # some devices allow only one context
            log.debug("a builder did not start: %s", error)
            return
        while group := self._take():
            self._finish(context, group, advance)

    def _take(self, most: int | None = None) -> list[KernelSpec]:
        """The hardest come first and programs shrink, so that the builders finish together."""
        with self._lock:
            share = sum(map(_effort, self._todo)) / (2 * self._at_work - 1)
            group: list[KernelSpec] = []
            while self._todo and len(group) < (most or MAX_KERNELS_PER_PROGRAM):
                share -= _effort(self._todo[0])
                if group and share < 0:
                    break
                group.append(self._todo.popleft())
            return group

    def _finish(
        self, context: Context, group: list[KernelSpec], advance: Callable[[int], None]
    ) -> None:
        self._build(context, group)
        with self._lock:
            advance(len(group))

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
        try:
            (complaint,) = context.stream(f"{HOST}:build", group, limit_s=BUILD_LIMIT_S)
        except RunnerCrashed as error:
            if context.is_stopped:
                raise
            return _Complaint(f"while building, {error}", isinstance(error, ChildTimeout))
        return _Complaint(complaint) if complaint else None

    def kill(self) -> None:
        for context in list(self._contexts):
            context.kill()

    def close(self) -> None:
        self.kill()
        for context in self._contexts:
            context.close()
