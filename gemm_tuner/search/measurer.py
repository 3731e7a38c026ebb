"""The search's one way to the device: makes requests, has them built and timed, and keeps count."""

import logging
import time
from collections.abc import Sequence
from math import inf

import numpy as np
from msgspec.structs import replace

from gemm_tuner.measure.coordinator import drive
from gemm_tuner.measure.cost import request_work, shape_work
from gemm_tuner.measure.drift import REFERENCE
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.features import Flags, Floats
from gemm_tuner.problem.geometry import Role, global_size
from gemm_tuner.problem.measurement import (
    DRIVER_LWS,
    Build,
    Purpose,
    Request,
    Status,
    Timing,
    TunerMode,
)
from gemm_tuner.search.palette import Palette
from gemm_tuner.search.prior import Lesson, OldWinners
from gemm_tuner.search.space import Space
from gemm_tuner.search.times import CandidateTimes, pins_of

log = logging.getLogger(__name__)

# Below this, a full measurement costs little more than asking for a single launch does.
CHEAP_FULL_S = 5e-4
FULL_LAUNCHES = 11  # about
NEAR_THE_LEAD = 0.25  # only such a candidate's local size is worth learning from
BUILDING_SHARE = 0.7  # of the time until a deadline
POLL_S = 0.005


class Measurer:
    def __init__(
        self, session: Session, space: Space, seed: int = 0, prior: Sequence[Lesson] = ()
    ) -> None:
        self.session, self.space, self.known = session, space, CandidateTimes(space)
        self.runner, self.capabilities = session.runner, session.runner.capabilities
        self.has_measured = False  # in this run
        self._answers, self._overhead_s, self._recorded = 0, 0.0, 0
        timing = session.timing
        is_searched = timing.mode is not TunerMode.OFF and not timing.local_sizes
        self._palette = Palette(seed) if is_searched and self.capabilities.screens else None
        is_rapid = is_searched and timing.mode is TunerMode.RAPID
        self.thorough_timing = Timing(TunerMode.NORMAL, timing.iterations) if is_rapid else timing
        # A compiler can schedule ACL's exact build quite differently from a generic one, so search
        # with it where layers can share it. For qasymm8 it holds M, N and K, so none can.
        self.is_exact = np.array([layer.data_type.is_float for layer in space.layers])
        self.families = space.families(self.is_exact & self.capabilities.builds)
        self._is_built = np.zeros(self.families.max() + 1, dtype=bool)
        self.prior, old = prior, OldWinners(prior)
        self.old_winners = {  # with their local sizes
            candidate: size
            for number, layer in enumerate(space.layers)
            for config, size in old.on(layer).items()
            if (candidate := space.running(number, config)) is not None
        }
        if self._palette:
            self._palette.start_with(lesson.local_size for lesson in prior)
        self.catch_up()

    @property
    def build_s(self) -> float:
        """For one build, with as many at a time as the runner manages."""
        building = self.runner.building()
        return building.seconds / max(building.builders, 1)

    @property
    def overhead_s(self) -> float:
        """For one request, beside its builds and launches."""
        return max(self._overhead_s / max(self._answers, 1), 1e-5)

    @property
    def is_built(self) -> Flags:
        """For each family, as far as we have seen."""
        return np.asarray(self._is_built | (np.bincount(self.families, self.known.tried) > 0))

    def catch_up(self) -> None:
        past = self.session.past[self._recorded :]
        self._recorded += len(past)
        for observation in past:
            self.known.record(observation)
        best = self.known.least(self.known.full)
        for each in past if self._palette else ():
            candidate = self.space.find(each.experiment)
            if self._palette and candidate is not None and each.status is Status.OK:
                behind = self.known.full[candidate] - best[self.space.layer_of[candidate]]
                if behind < NEAR_THE_LEAD and self.known.readings[candidate] == 1:
                    self._palette.note_win(dict(pins_of(each))[Role.GEMM])

    def note_cached(self, candidates: Sequence[int]) -> None:
        """Finds out which of these candidates' families are built, perhaps by an earlier run."""
        for candidate in candidates:
            if self.runner.build_key(self._request(candidate, self.session.timing)) is None:
                self._is_built[self.families[candidate]] = True

    def thorough(self, candidate: int) -> Request:
        """With all the local sizes of ACL's `normal` mode."""
        return self._request(candidate, self.thorough_timing)

    def full(self, candidate: int) -> Request:
        request = self._request(candidate, self.session.timing)
        if not self._palette:
            return request
        hint = dict(self.known.leaders_pins(int(self.space.layer_of[candidate]))).get(Role.GEMM)
        if self.old_winners.get(candidate, DRIVER_LWS) != DRIVER_LWS:
            hint = self.old_winners[candidate]
        gws = global_size(request.experiment, Role.GEMM)
        return self._request(candidate, self._palette.timing(request.timing, gws, hint))

    def first_look(self, candidate: int, log_time: float) -> Request:
        """One launch, unless more cost little beside asking for one, or beside the build."""
        full_s = FULL_LAUNCHES * np.exp(log_time) / 1e6
        is_cheap = full_s < max(CHEAP_FULL_S, self.build_s / 2) if full_s < inf else self.build_s
        if is_cheap or not self.capabilities.screens:
            return self.full(candidate)
        return self._screening(candidate)

    def repeat(self, candidate: int) -> Request:
        """As it was measured before, without the search for a local size."""
        if candidate not in self.known.pins:
            return self._screening(candidate)
        request = self._request(candidate, Timing(self.session.timing.mode, iterations=3))
        return replace(request, pinned=self.known.pins[candidate])

    def _screening(self, candidate: int) -> Request:
        request = self._request(candidate, Timing(self.session.timing.mode, iterations=1))
        pins = self.known.leaders_pins(int(self.space.layer_of[candidate]))
        return replace(request, purpose=Purpose.SCREENING, pinned=pins)

    def _request(self, candidate: int, timing: Timing) -> Request:
        build = Build.EXACT if self.is_exact[self.space.layer_of[candidate]] else Build.GENERIC
        return Request(self.space.experiment(candidate), Purpose.FULL, timing, build)

    def timing_seconds(self, requests: Sequence[Request], log_times: Floats) -> Floats:
        """What each is expected to take, once it is built."""
        launches = [request_work(each) / shape_work(each.experiment.shape) for each in requests]
        known_us = np.nan_to_num(np.exp(log_times), posinf=0)
        return np.asarray(self.overhead_s + np.array(launches) * known_us / 1e6)

    def order(self, requests: Sequence[Request]) -> None:
        """Has them built in the background, the first first, instead of any ordered before."""
        self.runner.build_ahead([*requests[:1], REFERENCE, *requests[1:]] if requests else ())

    def are_ready(self, requests: Sequence[Request]) -> list[bool]:
        """Whether each can be timed now, with no wait for a build that others could do."""
        building = self.runner.building()
        if not building.builders:
            return [True] * len(requests)
        if building.pending and not self.session.setup.device.is_gpu:  # they would disturb it
            return [False] * len(requests)
        return [self.runner.build_key(request) is None for request in requests]

    def wait_for_builds(self, deadline: float, even_stalled: bool = False) -> bool:
        """Pauses briefly. False if there is nothing, or no time, to wait for."""
        building = self.runner.building()
        is_busy = building.builders and (building.pending or (even_stalled and building.stalled))
        if is_worth_it := bool(is_busy) and time.monotonic() < deadline:
            time.sleep(POLL_S)
        return is_worth_it

    def build(self, requests: Sequence[Request], deadline: float) -> set[Request]:
        """Those that are built in time, or can be. Requests come most important first."""
        self.order(requests)
        waiting, is_patient = list(requests), deadline == inf
        while waiting := [each for each in waiting if self.runner.build_key(each)]:
            if not self.wait_for_builds(deadline, even_stalled=is_patient):
                break
        while not self.session.setup.device.is_gpu and self.wait_for_builds(deadline):
            pass  # builders would disturb its timing
        self.order(())
        if self.runner.building().builders:
            return {request for request in requests if self.runner.build_key(request) is None}
        return set(self._buildable(requests, deadline - time.monotonic()))

    def measure(self, requests: Sequence[Request], deadline: float) -> None:
        """Builds, then times."""
        now = time.monotonic()
        built = self.build(requests, now + BUILDING_SHARE * (deadline - now)) if requests else ()
        self.time([request for request in requests if request in built], deadline)

    def time(self, requests: Sequence[Request], deadline: float) -> None:
        """Each layer's requests are timed in their order."""
        started, built_s = time.monotonic(), self.session.build_seconds
        if not requests or started >= deadline:
            return
        # What is lacking is built before anything is timed.
        requests = self._buildable(requests, BUILDING_SHARE * (deadline - started))
        # Moving to another shape costs milliseconds.
        places: dict[object, int] = {}
        requests = sorted(
            requests, key=lambda r: places.setdefault(layer_key(r.experiment), len(places))
        )
        limit = None if deadline == inf else deadline
        drive([work := self.session.round(requests, deadline=limit)], show_progress=True)
        answers = work.observations
        self.catch_up()
        wall_s, build_s = time.monotonic() - started, self.session.build_seconds - built_s
        device_s = sum(answer.device_us for answer in answers) / 1e6
        if self.has_measured:  # the first batch also readies the device
            self._answers += len(answers)
            self._overhead_s += max(wall_s - build_s - device_s, 0)
        self.has_measured |= bool(answers)
        log.debug(
            "%d requests in %.2f s: loading and building %.2f s, kernels %.2f s",
            *(len(answers), wall_s, build_s, device_s),
        )

    def _buildable(self, requests: Sequence[Request], seconds: float) -> list[Request]:
        if seconds == inf or not self.build_s:
            return list(requests)
        keys = [*map(self.runner.build_key, requests)]
        new = [key for key in dict.fromkeys(keys) if key is not None]
        allowed = {None, *new[: 1 + int(max(seconds, 0) / self.build_s)]}
        return [request for request, key in zip(requests, keys, strict=True) if key in allowed]
