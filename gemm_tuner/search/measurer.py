"""The search's one way to the device. It keeps the known, and learns what measuring costs."""

import logging
import time
from collections.abc import Hashable, Iterable, Sequence
from math import inf

import numpy as np

from gemm_tuner.measure.coordinator import drive
from gemm_tuner.measure.cost import request_work, shape_work
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.features import Flags, Floats
from gemm_tuner.problem.measurement import Build, Purpose, Request, Timing
from gemm_tuner.search.space import Space
from gemm_tuner.search.times import CandidateTimes

log = logging.getLogger(__name__)

# Below this, a full measurement costs little more than asking for a single launch does.
CHEAP_FULL_S = 5e-4
ASSUMED_BUILD_S = 0.3
BUILDING_SHARE = 0.7  # of the time until a deadline


class Measurer:
    def __init__(self, session: Session, space: Space) -> None:
        self.session, self.space, self.known = session, space, CandidateTimes(space)
        self.capabilities = session.runner.capabilities
        self._builds = self._answers = 0
        self._build_s = self._overhead_s = 0.0
        self._recorded = 0
        # A compiler can schedule ACL's exact build quite differently from a generic one, so search
        # with it where layers can share it. For qasymm8 it holds M, N and K, so none can.
        self.is_exact = np.array([layer.data_type.is_float for layer in space.layers])
        self.families = space.families(self.is_exact & self.capabilities.builds)
        self.catch_up()

    @property
    def has_measured(self) -> bool:
        """In this run."""
        return self._answers > 0

    @property
    def build_s(self) -> float:
        """For one build, with as many at a time as the runner manages."""
        assumed_s = ASSUMED_BUILD_S if self.capabilities.builds else 0.0
        return (self._build_s + assumed_s) / (self._builds + 1)

    @property
    def overhead_s(self) -> float:
        """For one request, beside its builds and launches."""
        return max(self._overhead_s / max(self._answers, 1), 1e-5)

    def is_built(self) -> Flags:
        """For each family."""
        return np.bincount(self.families, self.known.tried) > 0

    def catch_up(self) -> None:
        past = self.session.past[self._recorded :]
        self._recorded += len(past)
        for observation in past:
            self.known.record(observation)

    def full(self, candidate: int) -> Request:
        experiment = self.space.experiment(candidate)
        build = Build.EXACT if self.is_exact[self.space.layer_of[candidate]] else Build.GENERIC
        return Request(experiment, Purpose.FULL, self.session.timing, build)

    def first_look(self, candidate: int, log_time: float) -> Request:
        """One launch, unless the candidate is expected to be so quick that this saves nothing."""
        full = self.full(candidate)
        if not self.capabilities.screens or _launch_s(full, log_time) < CHEAP_FULL_S:
            return full
        pins = self.known.guide(int(self.space.layer_of[candidate]))
        timing = Timing(self.session.timing.mode, iterations=1)
        return Request(full.experiment, Purpose.SCREENING, timing, full.build, pins)

    def seconds(self, requests: Sequence[Request], log_times: Iterable[float]) -> Floats:
        """What each is expected to take. A build is charged to the first that needs it."""
        pairs = zip(requests, log_times, strict=True)
        launches = np.nan_to_num([_launch_s(*pair) for pair in pairs])
        return np.asarray(self.overhead_s + launches + self.build_s * self.new_builds(requests))

    def new_builds(self, requests: Sequence[Request]) -> Floats:
        """1 for each request that needs a build which none before it needs."""
        firsts: dict[Hashable, int] = {None: -1}
        keys = enumerate(map(self.session.build_key, requests))
        return np.array([firsts.setdefault(key, place) == place for place, key in keys], float)

    def measure(self, requests: Sequence[Request], deadline: float) -> None:
        """Requests come most important first, and each layer's are measured in that order."""
        started, built_s = time.monotonic(), self.session.build_seconds
        if not requests or started >= deadline:
            return
        if (
            deadline < inf and self.capabilities.builds
        ):  # everything is built before anything is timed
            requests = self._buildable(requests, BUILDING_SHARE * (deadline - started))
        built = self.is_built().sum()
        # Moving to another shape costs milliseconds.
        requests = sorted(requests, key=lambda r: (r.experiment.shape, r.experiment.data_type))
        limit = None if deadline == inf else deadline
        drive([work := self.session.round(requests, deadline=limit)], show_progress=True)
        answers = work.observations
        self.catch_up()
        wall_s, build_s = time.monotonic() - started, self.session.build_seconds - built_s
        device_s = sum(answer.device_us for answer in answers) / 1e6
        # Counting families, cached or not, makes builds cheap where the cache is warm.
        if builds := int(self.is_built().sum() - built):
            self._builds += builds
            self._build_s += build_s
        self._answers += len(answers)
        self._overhead_s += max(wall_s - build_s - device_s, 0)
        log.debug(
            "%d requests in %.2f s: %d builds %.2f s, kernels %.2f s",
            *(len(answers), wall_s, builds, build_s, device_s),
        )

    def _buildable(self, requests: Sequence[Request], seconds: float) -> list[Request]:
        keys = [*map(self.session.build_key, requests)]
        new = [key for key in dict.fromkeys(keys) if key is not None]
        allowed = {None, *new[: 1 + int(seconds / self.build_s)]}
        return [request for request, key in zip(requests, keys, strict=True) if key in allowed]


def _launch_s(request: Request, log_time: float) -> float:
    launches = request_work(request) / shape_work(request.experiment.shape)
    return float(launches * np.exp(log_time) / 1e6)
