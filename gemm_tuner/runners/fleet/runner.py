"""A runner that lives on a Dask worker."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup
from gemm_tuner.runners.base import ASSUMED_BUILD_S, Building, Capabilities, Runner
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.fleet.worker import Worker
from gemm_tuner.runners.opencl.kernels import KernelChooser


@dataclass(eq=False, kw_only=True)
class FleetRunner(Runner):
    worker: Worker
    number: int  # among the worker's runners
    setup: Setup
    capabilities: Capabilities
    chooser: KernelChooser  # the search asks for thousands of build keys, so not of the worker
    disconnects: Disconnects  # the fleet's, since a board that reboots returns as a new runner
    _prepared: set[Hashable] = field(default_factory=set, init=False)
    _build_s: float = field(default=ASSUMED_BUILD_S, init=False)  # with all its builders at work

    def building(self) -> Building:
        return Building(self._build_s * self.capabilities.builds)

    def ready(self) -> Condition:
        condition: Condition = next(self.worker.stream("ready", self.number))
        return condition

    def rest(self) -> None:
        self.worker.tell("rest", self.number)

    def build_key(self, request: Request) -> Hashable | None:
        if not self.capabilities.builds:
            return None
        key = tuple(self.chooser.timed(request.experiment, request.build).values())
        return None if key in self._prepared else key

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        started, before = time.monotonic(), len(self._prepared)
        # Dask pickles a tuple whole, but a list item by item.
        for counts in self.worker.stream("prepare", self.number, tuple(requests)):
            progress(*counts)
        self._prepared.update(filter(None, map(self.build_key, requests)))
        if builds := len(self._prepared) - before:
            self._build_s = (time.monotonic() - started) / builds

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        answers = self.worker.stream("measure", self.number, tuple(requests))
        watched = self.disconnects.watch(answers, requests)
        for answered, observation in enumerate(islice(watched, len(requests)), 1):
            try:
                yield observation
            except GeneratorExit:
                if answered < len(requests):  # or the worker would go on with unwanted work
                    self.kill()
                raise

    def kill(self) -> None:
        self.worker.tell("kill", self.number)
