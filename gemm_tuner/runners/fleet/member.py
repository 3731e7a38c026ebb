"""A runner that lives on a Dask worker."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup
from gemm_tuner.runners.base import Runner, RunnerLost
from gemm_tuner.runners.binaries.runner import ProgramRunner
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.fleet.line import Line
from gemm_tuner.runners.fleet.tenancy import Call
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.runner import OpenClRunner


class Member(Runner):
    def __init__(
        self, line: Line, number: int, setup: Setup, choice: RunnerChoice, disconnects: Disconnects
    ) -> None:
        """`disconnects` is the fleet's, since a board that reboots returns as a new member."""
        self.setup = setup
        self.capabilities = (ProgramRunner if choice.binaries else OpenClRunner).capabilities
        self.line = line
        self._number = number
        self._disconnects = disconnects
        # The search asks for thousands of build keys, so they are worked out at this end.
        self._chooser = KernelChooser(setup.device, choice.gpu.version.floors_multiply)
        self._prepared: set[Hashable] = set()

    def ready(self) -> Condition:
        condition: Condition = self.line.result(Call(self.line.tenant, "ready", self._number))
        return condition

    def build_key(self, request: Request) -> Hashable | None:
        if not self.capabilities.builds:
            return None
        key = tuple(self._chooser.timed(request.experiment, request.build).values())
        return None if key in self._prepared else key

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        for counts in self.line.stream(Call(self.line.tenant, "prepare", self._number, requests)):
            progress(*counts)
        self._prepared.update(map(self.build_key, requests))

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        answers = self.line.stream(Call(self.line.tenant, "measure", self._number, requests))
        unanswered = len(requests)
        try:
            for request in requests:
                try:
                    observation = next(answers)
                except RunnerLost as error:
                    raise self._disconnects.explain(error, request.experiment) from None
                self._disconnects.finished(request.experiment)
                unanswered -= 1
                yield observation
        except GeneratorExit:
            if unanswered:  # or the worker would go on with work that nobody wants
                self.kill()
            raise

    def kill(self) -> None:
        self.line.tell(Call(self.line.tenant, "kill", self._number))

    def close(self) -> None:
        """The roster ends the tenancy, which all of a worker's members share."""
