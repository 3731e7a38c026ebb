"""The one timing loop: searches each kernel's local size, then samples it. Runs in the child."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from statistics import median
from typing import NamedTuple

from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.local_sizes import tuner_sizes, untuned_lws
from gemm_tuner.problem.measurement import DRIVER_LWS, Launch, Observation, Request, Status
from gemm_tuner.runners.opencl.driver import Driver
from gemm_tuner.runners.opencl.timer import MAX_QUEUED, SizeRefused, Step, Timer, Waiting
from gemm_tuner.runners.opencl.workspace import Check


class SizeSearch(NamedTuple):
    """What came of one kernel's local-size search."""

    lws: Size3
    untuned: Size3 = DRIVER_LWS
    untuned_ns: float | None = None
    spent_ns: float = 0.0


def _launch(step: Step, pick: SizeSearch, times_ns: list[float]) -> Launch:
    samples_us = tuple(round(time_ns) / 1000 for time_ns in times_ns)
    untuned_us = None if pick.untuned_ns is None else round(pick.untuned_ns) / 1000
    if pick.lws == pick.untuned:
        untuned_us = median(samples_us)
    return Launch(
        step.role, step.name, step.gws, pick.lws, samples_us, untuned_us, step.kernel.resources
    )


class Sampler:
    def __init__(self, driver: Driver) -> None:
        self._driver, self.timer = driver, Timer(driver)

    def time(
        self,
        request: Request,
        steps: Sequence[Step],
        reset: Callable[[], None] | None = None,
        compare: Callable[[], Check] | None = None,
        helpers: dict[object, Launch] | None = None,
    ) -> Waiting[Observation]:
        """Calls `reset` between the search and the samples, and `compare` after the first ones.

        `helpers` keeps the times of kernels beside the GEMM, for later requests that share them.
        """
        while True:
            with suppress(SizeRefused):
                return (yield from self._time(request, steps, reset, compare, helpers))

    def _time(
        self,
        request: Request,
        steps: Sequence[Step],
        reset: Callable[[], None] | None,
        compare: Callable[[], Check] | None,
        helpers: dict[object, Launch] | None,
    ) -> Waiting[Observation]:
        if request.traced:
            steps = [step._replace(trace=[]) for step in steps]
        searches = request.pinned is None
        if helpers is None or not searches:
            helpers = {}
        keys = [(step.kernel, step.arguments, request.timing) for step in steps]
        known = [helpers.get(key) for key in keys]
        picks = []
        for step, launch in zip(steps, known, strict=True):
            picks.append(
                SizeSearch(launch.lws) if launch else (yield from self._pick(step, request))
            )

        # From here to the comparison nothing yields, so no other experiment touches the buffers.
        samples = request.timing.samples if searches else request.timing.iterations
        # The first launch finds the caches cold, and on an H100 takes a tenth longer. A search has
        # warmed them; a single screening launch is not worth a second one.
        warm_ups = int(not searches and samples > 1)
        queued_first = min(warm_ups + samples, MAX_QUEUED)
        if reset:
            reset()
        sizes = [
            [pick.lws] * (1 if launch else queued_first)
            for pick, launch in zip(picks, known, strict=True)
        ]
        queued = list(chain.from_iterable(map(self.timer.enqueue, steps, sizes)))
        check = compare() if compare else None
        stamps_ns, contents = yield self._driver.fence(queued, check.buffer if check else None)
        if check and all(stamps_ns) and (fault := check.fault(contents)):
            return Observation.failed(request, Status.WRONG_RESULT, fault)

        launches, spent_ns = [], 0.0
        for step, pick, launch, key, own in zip(steps, picks, known, keys, sizes, strict=True):
            times = self.timer.read_ns(step, own, stamps_ns[: len(own)])
            del stamps_ns[: len(own)]
            total_ns = sum(times)
            if launch is None:
                cold, times = times[:warm_ups], times[warm_ups:]
                times += yield from self.timer.run_ns(step, [pick.lws] * (samples - len(times)))
                times, total_ns = yield from self.timer.resolve_ns(
                    step, [pick.lws] * samples, times
                )
                total_ns += sum(cold)
                launch = _launch(step, pick, times)
                if step.role is not Role.GEMM:
                    helpers[key] = launch
            launches.append(launch)
            spent_ns += pick.spent_ns + total_ns
        return Observation(
            request.experiment,
            Status.OK,
            request.purpose,
            tuple(launches),
            build=request.build,
            device_us=round(spent_ns / 1000, 3),
            timeline=tuple(span for step in steps for span in step.trace or ()),
        )

    def _pick(self, step: Step, request: Request) -> Waiting[SizeSearch]:
        """As ACL's tuner does: the untuned size, then each of the others once."""
        kernel, timing = step.kernel, request.timing
        untuned = untuned_lws(request.experiment, step.role, self._driver.device)
        untuned = untuned if kernel.allows(untuned, step.gws) else DRIVER_LWS
        if request.pinned is not None:
            pinned = dict(request.pinned).get(step.role, untuned)
            return SizeSearch(pinned if kernel.allows(pinned, step.gws) else untuned, untuned)
        if timing.local_sizes and step.role is Role.GEMM:
            allowed = [lws for lws in timing.local_sizes if kernel.allows(lws, step.gws)]
            rivals = allowed or [untuned]
        else:
            rivals = [untuned, *tuner_sizes(timing.mode, step.gws, kernel.limits)]
            if kernel.refused:
                rivals = [lws for lws in rivals if kernel.allows(lws, step.gws)]
        sizes = list(dict.fromkeys([untuned, *rivals]))
        times = yield from self.timer.run_ns(step, sizes)
        times, spent_ns = yield from self.timer.resolve_ns(step, sizes, times)
        time_at = dict(zip(sizes, times, strict=True))
        best = min(rivals, key=time_at.__getitem__)
        return SizeSearch(best, untuned, time_at[untuned], spent_ns)
