"""Builds kernels in the background, in as many processes as pay."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from math import ceil, prod
from statistics import median
from threading import Condition, Thread
from typing import NamedTuple

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Status
from gemm_tuner.runners.base import ASSUMED_BUILD_S, Building, RunnerCrashed
from gemm_tuner.runners.choice import Parallel, RunnerChoice
from gemm_tuner.runners.machine import Machine
from gemm_tuner.runners.opencl.cache import BuildCache, require_room
from gemm_tuner.runners.opencl.child import Child, ChildTimeout
from gemm_tuner.runners.opencl.context import HOST, Context
from gemm_tuner.runners.opencl.source import KernelSpec, function_name

log = logging.getLogger(__name__)

BUILD_LIMIT_S = 300.0  # for one program; a large tile takes a phone's compiler some seconds
MAX_KERNELS_PER_PROGRAM = 8  # starting the compiler is then a small part of the cost
_MOST_AHEAD = 2  # in a program that a search waits for: most of that saving, at little delay
_STALLED, _LEAST_STALL_S = 8, 2.0  # times the usual build
_MEMORY_SHARE = 0.25  # of what is free: builders stay, and the operands need room too
_BUILDER_BYTES = 256 << 20
_POLL_S = 0.05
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


def most_builders(choice: RunnerChoice, machine: Machine) -> int:
    """As many as the user asks for, or else as the cores and the free memory allow."""
    if choice.parallel is Parallel.NEVER:
        return 1
    if choice.jobs:
        return choice.jobs
    if choice.parallel is Parallel.ALWAYS:
        return machine.cores()
    return min(machine.cores(), 1 + int(_MEMORY_SHARE * machine.free_bytes() / _BUILDER_BYTES))


class Builders:
    """They fill the cache from one queue. While the measuring context waits, it builds too."""

    def __init__(self, main: Context, choice: RunnerChoice) -> None:
        self.failures: dict[KernelSpec, Failure] = {}
        self._main, self._most = main, most_builders(choice, main.machine)
        self._is_fixed = bool(choice.jobs) or choice.parallel is not Parallel.AUTO
        self._cache = BuildCache(main.chosen.device)
        self._done = self._cache.kernel_names()  # built, or failed
        self._changed = Condition()  # guards all below
        self._contexts: list[Context] = []  # of the builders that work, or are starting
        self._hired = 0
        self._todo: deque[KernelSpec] = deque()
        self._most_together = MAX_KERNELS_PER_PROGRAM
        self._under_way: dict[Context, tuple[float, list[KernelSpec]]] = {}
        self._seconds: deque[float] = deque(maxlen=32)  # for each of the latest kernels
        self._is_closed = False

    def unbuilt(self, specs: Iterable[KernelSpec]) -> list[KernelSpec]:
        return [spec for spec in specs if function_name(spec) not in self._done]

    def hire(self, children: Iterable[Child | None]) -> None:
        """Starts a builder in each process, or in a new one."""
        with self._changed:
            for child in children:
                self._hired += 1
                context = Context(self._main.chosen, child, self._main.machine)
                self._contexts.append(context)
                Thread(target=self._serve, args=(context,), daemon=True).start()

    def make_up_for_losses(self) -> None:
        """Lets others be hired for those that were lost with their board."""
        with self._changed:
            self._hired = len(self._contexts)

    def order(self, specs: Sequence[KernelSpec]) -> None:
        """Returns at once. With one builder allowed, that is the measuring context, later."""
        missing = self.unbuilt(specs)
        if self._most > 1:
            self.hire([None] * (min(self._most, len(missing)) - self._hired))
        self._queue(missing, _MOST_AHEAD)

    def state(self) -> Building:
        with self._changed:
            usual_s = median(self._seconds or [ASSUMED_BUILD_S])
            now, pending, stalled = time.monotonic(), 0, 0
            for started, group in self._under_way.values():
                if now - started > max(_STALLED * usual_s * len(group), _LEAST_STALL_S):
                    stalled += len(group)
                else:
                    pending += len(group)
            if pending or len(self._under_way) < len(self._contexts):
                return Building(usual_s, len(self._contexts), pending + len(self._todo), stalled)
            return Building(usual_s, len(self._contexts), 0, stalled + len(self._todo))

    def build(self, specs: Sequence[KernelSpec], progress: Callable[[int, int], None]) -> None:
        """Returns once the cache has them all, or they have failed."""
        names = map(function_name, self.unbuilt(specs))
        self._done.update(filter(self._cache.entry, names))  # another process may have built some
        if not (missing := self.unbuilt(specs)):
            return
        self._queue(sorted(missing, key=_effort, reverse=True), MAX_KERNELS_PER_PROGRAM)
        waiting = missing
        try:
            while waiting := self.unbuilt(waiting):
                progress(len(missing) - len(waiting), len(missing))
                with self._changed:
                    if self._main.is_stopped:
                        raise RunnerCrashed("stopped")
                    self._hire_those_that_pay()
                    # Until the rate is known, one kernel tells it.
                    most = MAX_KERNELS_PER_PROGRAM if self._seconds else 1
                    has_a_core = len(self._contexts) < self._most
                    if not (group := has_a_core and self._take(self._main, most)):
                        self._changed.wait(_POLL_S)
                        continue
                self._finish(self._main, group)
        finally:
            self._queue((), MAX_KERNELS_PER_PROGRAM)
        progress(len(missing), len(missing))
        builders = min(1 + self._hired, self._most)
        log.debug("%d kernel(s) built by %d of %d builders", len(missing), builders, self._most)

    def swap_main(self) -> bool:
        """Lets the measuring context and an idle builder change places, which takes no time."""
        with self._changed:
            idle = (each for each in self._contexts if each not in self._under_way)
            other = next((each for each in idle if each.is_open), None)
            if other and self._main.is_open:
                self._main.child, other.child = other.child, self._main.child
                return True
        return False

    def close(self) -> None:
        with self._changed:
            self._is_closed, contexts = True, [self._main, *self._contexts]
            self._changed.notify_all()
        for context in contexts:
            context.kill()
        for context in contexts:
            context.close()

    def _queue(self, specs: Iterable[KernelSpec], most_together: int) -> None:
        with self._changed:
            begun = {spec for _, group in self._under_way.values() for spec in group}
            self._todo = deque(spec for spec in self.unbuilt(specs) if spec not in begun)
            self._most_together = most_together
            self._changed.notify_all()

    def _hire_those_that_pay(self) -> None:
        count = min(self._most, len(self._todo))
        if not self._is_fixed:
            queued_s = median(self._seconds or [0]) * len(self._todo)
            count = paying_builders(queued_s, self._main.start_s or ASSUMED_BUILD_S, count)
        self.hire([None] * (count - 1 - self._hired))

    def _serve(self, context: Context) -> None:
        try:
            context.open()
            while group := self._next(context):
                self._finish(context, group)
        except TunerError as error:  # some devices allow only one context; the main one remains
            if not self._is_closed:
                log.debug("a builder gave up: %s", error)
        finally:
            with self._changed:
                self._contexts.remove(context)
            context.close()

    def _next(self, context: Context) -> list[KernelSpec]:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._todo)
            return [] if self._is_closed else self._take(context)

    def _take(self, context: Context, most: int = MAX_KERNELS_PER_PROGRAM) -> list[KernelSpec]:
        """Programs shrink with the queue, so that the builders finish together."""
        share = sum(map(_effort, self._todo)) / (2 * len(self._contexts) + 1)
        group: list[KernelSpec] = []
        while self._todo and len(group) < min(most, self._most_together):
            share -= _effort(self._todo[0])
            if group and share < 0:
                break
            group.append(self._todo.popleft())
        if group:
            self._under_way[context] = time.monotonic(), group
        return group

    def _finish(self, context: Context, group: list[KernelSpec]) -> None:
        try:
            self._build(context, group)
        finally:
            with self._changed:
                started, _ = self._under_way.pop(context)
                self._seconds.append((time.monotonic() - started) / len(group))
                self._todo.extendleft(self.unbuilt(group))  # left by a builder that was lost
                self._changed.notify_all()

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
        self._done.update(map(function_name, group))

    def blame(self, spec: KernelSpec, reason: str) -> None:
        require_room()
        self.failures[spec] = Status.BUILD_FAILED, reason

    def _attempt(self, context: Context, group: list[KernelSpec]) -> _Complaint | None:
        with suppress(RunnerCrashed):  # it is then closed too
            context.close_if_grown()
        context.open()
        try:
            (complaint,) = context.stream(f"{HOST}:build", group, limit_s=BUILD_LIMIT_S)
        except RunnerCrashed as error:
            if context.is_stopped:
                raise
            return _Complaint(f"while building, {error}", isinstance(error, ChildTimeout))
        return _Complaint(complaint) if complaint else None
