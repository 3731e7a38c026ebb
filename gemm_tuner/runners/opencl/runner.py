"""The runner for our own kernels. The driver itself lives in child processes."""

import logging
import socket
import subprocess
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType, Experiment
from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup, Status
from gemm_tuner.problem.memory import memory_reason
from gemm_tuner.problem.rules import unsupported_reason
from gemm_tuner.runners.base import Building, Capabilities, Runner
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.heat import Thermostat
from gemm_tuner.runners.opencl.builders import BUILD_LIMIT_S, Builders, Failure, most_builders
from gemm_tuner.runners.opencl.child import Child
from gemm_tuner.runners.opencl.context import HOST, ChosenDevice, Context
from gemm_tuner.runners.opencl.inventory import list_devices, no_device_advice, select_devices
from gemm_tuner.runners.opencl.kernels import KernelChooser, timed_source_digest, utility_spec
from gemm_tuner.runners.opencl.source import KernelSpec

log = logging.getLogger(__name__)


class OpenClRunner(Runner):
    capabilities = Capabilities(builds=True)

    def __init__(
        self, context: Context, choice: RunnerChoice, spares: Iterable[Child] = ()
    ) -> None:
        """`spares` are processes that have been started to be builders."""
        number, device, floors_multiply = context.chosen
        source = timed_source_digest()
        if DataType.QASYMM8 in choice.data_types and not floors_multiply:
            source += " with the qasymm8 rounding of an --acl-version before v24.11.1"
        self.setup = Setup("opencl", device, source, f"{socket.gethostname()}:{number}")
        self.context = context
        self.chooser = KernelChooser(device, floors_multiply)
        self._builders = Builders(context, choice)
        self._builders.hire(spares)
        self._reasons: dict[Experiment, str | None] = {}
        self._stop = threading.Event()
        is_on_chip = device.is_gpu and device.shares_host_memory  # the board's sensors are its own
        self._thermostat = Thermostat(device.name, subprocess.getoutput) if is_on_chip else None

    def ready(self) -> Condition:
        if self.context.is_stopped:
            self.context.close()
            self.context.is_stopped = False
            self._stop.clear()
        self.context.open()
        return self._thermostat.wait_until_cool(self._stop) if self._thermostat else Condition()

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
        self._builders.close()

    def fault(self) -> str | None:
        """Why the device is of no use. A driver can list one, and yet build or time nothing."""
        probe = utility_spec("fill.cl", 4)
        try:
            self.ready()
            self._builders.build([probe], lambda *_: None)
            if failure := self.build_failure(probe):
                return f"it cannot build a kernel: {failure[1]}"
            (fault,) = self.context.stream(f"{HOST}:try_out", probe, limit_s=BUILD_LIMIT_S)
        except TunerError as error:
            return str(error)
        return fault and str(fault)


def open_devices(choice: RunnerChoice) -> list[Runner]:
    """The devices that `choice` names, or else the best one that works."""
    floors_multiply = choice.gpu.version.floors_multiply
    child: Child | None = Child()
    # Python takes as long to start as a context to open, so the builders' processes start now.
    early = most_builders(choice) if choice.builds_early else 0
    spares = [Child() for _ in range(early * (early > 1))]
    runners: list[OpenClRunner] = []
    faults = []
    try:
        devices = list_devices(child)
        numbers, wants_each = select_devices(devices, choice)
        for number in numbers:
            context, child = (
                Context(ChosenDevice(number, devices[number], floors_multiply), child),
                None,
            )
            runners.append(OpenClRunner(context, choice, spares))
            spares = []
            if fault := runners[-1].fault():
                runners.pop().close()
                faults.append(f"device {number}, {devices[number].name}: {fault}")
                if wants_each:
                    raise TunerError(faults[-1])
                log.warning("Skipping the device %s", faults[-1][:300])
            if runners and not wants_each:
                break
        if not runners:
            raise TunerError("\n".join(["no OpenCL device works", *faults, *no_device_advice()]))
    except BaseException:
        for opened in filter(None, (child, *spares, *runners)):
            opened.close()
        raise
    return list(runners)
