"""The runner for our own kernels. The driver itself lives in child processes."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from math import inf
from typing import TYPE_CHECKING

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType, Experiment
from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup, Status
from gemm_tuner.problem.memory import memory_reason
from gemm_tuner.problem.rules import unsupported_reason
from gemm_tuner.runners.base import LOOKAHEAD, Building, Capabilities, Runner, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.heat import Thermostat
from gemm_tuner.runners.opencl.advice import no_device_advice
from gemm_tuner.runners.opencl.builders import BUILD_LIMIT_S, Builders, Failure, most_builders
from gemm_tuner.runners.opencl.child import Child
from gemm_tuner.runners.opencl.context import HOST, Context
from gemm_tuner.runners.opencl.inventory import (
    list_devices,
    open_machine,
    select_devices,
)
from gemm_tuner.runners.opencl.kernels import KernelChooser, timed_source_digest, utility_spec
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.window import in_the_link

if TYPE_CHECKING:
    from gemm_tuner.runners.boards.links import Link

log = logging.getLogger(__name__)

SENSING_S = 2.0  # between two looks at the sensors, which take a phone a tenth of a second


class OpenClRunner(Runner):
    def __init__(
        self, context: Context, choice: RunnerChoice, spares: Iterable[Child] = ()
    ) -> None:
        """`spares` are processes that have been started to be builders. It closes the machine."""
        (number, device, floors_multiply, address), machine = context.chosen, context.machine
        lookahead = LOOKAHEAD + in_the_link(address.route.round_trip_s if address else 0)
        self.capabilities = Capabilities(builds=True, lookahead=lookahead)
        source = timed_source_digest()
        if DataType.QASYMM8 in choice.data_types and not floors_multiply:
            source += " with the qasymm8 rounding of an --acl-version before v24.11.1"
        self.setup = Setup("opencl", device, source, f"{machine.name}:{number}")
        self.context, self.machine = context, machine
        self.chooser = KernelChooser(device, floors_multiply)
        self._builders = Builders(context, choice)
        self._builders.hire(spares)
        self._reasons: dict[Experiment, str | None] = {}
        self._stop = threading.Event()
        self._disconnects = Disconnects()
        self._has_measured = False
        # Only then are the board's sensors the device's own.
        is_on_chip = device.shares_host_memory and (device.is_gpu or address)
        self._thermostat = Thermostat(device.name, machine.output) if is_on_chip else None
        self._sensed_at = -inf

    def ready(self) -> Condition:
        if self.context.is_stopped:
            self.context.close()
            self.context.is_stopped = False
            self._stop.clear()
        while True:
            try:
                self.machine.take_turn(self.context.chosen.number, self._stop)
                if self._has_measured:  # `profile` holds large arrays of its own there
                    self.context.close_if_grown()
                self.context.open()
                return self._wait_until_cool()
            except RunnerLost:
                self.context.close()
                self.machine.reconnect(self._stop)
                self._builders.make_up_for_losses()

    def _wait_until_cool(self) -> Condition:
        if not self._thermostat or time.monotonic() < self._sensed_at + SENSING_S:
            return Condition()
        condition = self._thermostat.wait_until_cool(self._stop)
        self._sensed_at = time.monotonic()
        return condition

    def rest(self) -> None:
        self.machine.end_turn()

    def build_key(self, request: Request) -> Hashable | None:
        specs = tuple(self.chooser.timed(request.experiment, request.build).values())
        return specs if self.unbuilt(specs) else None

    def unbuilt(self, specs: Iterable[KernelSpec]) -> list[KernelSpec]:
        return self._builders.unbuilt(specs)

    def build_ahead(self, requests: Sequence[Request]) -> None:
        self._builders.order(self._needed(requests))

    def building(self) -> Building:
        return self._builders.state()

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        self.build(self._needed(requests), progress)

    def _needed(self, requests: Sequence[Request]) -> list[KernelSpec]:
        supported = (request for request in requests if not self.refusal(request.experiment))
        needed = (self.chooser.needed(request.experiment, request.build) for request in supported)
        return list(dict.fromkeys(spec for specs in needed for spec in specs))

    def build(self, specs: list[KernelSpec], progress: Callable[[int, int], None]) -> None:
        """Builds what the cache lacks, then loads it all, so that measuring waits for nothing."""
        self._builders.build(specs, progress)
        usable = [spec for spec in specs if spec not in self._builders.failures]
        complaints = list(self.context.stream(f"{HOST}:load", usable, limit_s=BUILD_LIMIT_S))
        for spec, complaint in zip(usable, complaints, strict=True):
            if complaint:
                self._builders.blame(spec, complaint)

    def build_failure(self, *specs: KernelSpec) -> Failure | None:
        """The first among these kernels."""
        return next(filter(None, map(self._builders.failures.get, specs)), None)

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        refusals = [self._failure(request) for request in requests]
        runnable = [r for r, refusal in zip(requests, refusals, strict=True) if not refusal]
        answers = self.context.stream(f"{HOST}:measure", runnable)
        if self.machine.route:
            answers = self._disconnects.watch(answers, runnable, self.capabilities.lookahead)
        self._has_measured = True
        for index, (request, refusal) in enumerate(zip(requests, refusals, strict=True), 1):
            observation = Observation.failed(request, *refusal) if refusal else next(answers)
            if index == len(requests):
                next(answers, None)  # reads the end of the call, even if our caller stops here
            yield observation

    def refusal(self, experiment: Experiment) -> str | None:
        """Remembered from `prepare`, since the device would idle while `measure` worked it out."""
        device = self.setup.device
        if experiment not in self._reasons:
            reason = unsupported_reason(experiment, device) or memory_reason(experiment, device)
            self._reasons[experiment] = reason
        return self._reasons[experiment]

    def _failure(self, request: Request) -> Failure | None:
        if reason := self.refusal(request.experiment):
            return Status.UNSUPPORTED, reason
        if not self._builders.failures:
            return None
        return self.build_failure(*self.chooser.needed(request.experiment, request.build))

    def kill(self) -> None:
        self._stop.set()
        self.context.kill()

    def renew(self) -> None:
        if not self._builders.swap_main():
            self.kill()

    def close(self) -> None:
        self._stop.set()
        self._builders.close()
        self.machine.close()

    def fault(self) -> str | None:
        """Why the device is of no use. A driver can list one, and yet build or time nothing."""
        probe = utility_spec("fill.cl", 4)
        try:
            self.context.open()
            self._builders.build([probe], lambda *_: None)
            if failure := self.build_failure(probe):
                return f"it cannot build a kernel: {failure[1]}"
            (fault,) = self.context.stream(f"{HOST}:try_out", probe, limit_s=BUILD_LIMIT_S)
        except TunerError as error:
            return str(error)
        return fault and str(fault)


def open_devices(choice: RunnerChoice) -> list[Runner]:
    """On each board, or else here: the devices that `choice` names, or the best that works."""
    if not choice.via:
        return open_on(None, choice)
    from gemm_tuner.runners.boards.opening import open_each

    return open_each(choice.via, lambda link: open_on(link, choice))


def open_on(link: "Link | None", choice: RunnerChoice) -> list[Runner]:
    runners: list[Runner] = []
    faults = []
    with ExitStack() as on_failure:
        child = on_failure.enter_context(closing(Child(is_for_agent=bool(link))))
        machine = on_failure.enter_context(closing(open_machine(link)))
        # Python takes as long to start as a context to open, so the builders' processes start now.
        early = most_builders(choice, machine) if choice.builds_early else 0
        started = (Child(is_for_agent=bool(link)) for _ in range(early * (early > 1)))
        spares = [on_failure.enter_context(closing(each)) for each in started]
        listing = list_devices(child, machine)
        numbers, wants_each = select_devices([each.device for each in listing.devices], choice)
        for number in numbers:
            chosen = listing.devices[number]._replace(
                floors_multiply=choice.gpu.version.floors_multiply
            )
            if number == numbers[0]:
                runner = OpenClRunner(Context(chosen, child, machine), choice, spares)
            else:
                runner = OpenClRunner(Context(chosen, None, machine.another()), choice)
            on_failure.callback(runner.close)
            if not (fault := runner.fault()):
                runners.append(runner)
                if wants_each:
                    continue
                break
            runner.close()
            faults.append(f"device {number}, {chosen.device.name}: {fault}")
            if wants_each:
                raise TunerError(faults[-1])
            log.warning("Skipping the device %s", faults[-1][:300])
        if not runners:
            problem = "no OpenCL device works" + (f" on {link.name}" if link else "")
            raise TunerError("\n".join([problem, *faults, *no_device_advice(machine, listing)]))
        on_failure.pop_all()
    return runners
