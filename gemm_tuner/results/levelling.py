"""Puts a shape's times on one scale, where boards or speeds differed while it was measured."""

from collections.abc import Container

from msgspec.structs import replace

from gemm_tuner.journal.reading import Journal
from gemm_tuner.journal.records import Run
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.measurement import Observation, Purpose, Status


def drift_threshold(device: Device) -> float:
    """The least ratio of reference times that is a change of speed. A CPU has other work too."""
    return 1.1 if device.is_gpu else 1.6


def _factor(run: Run, standard: Run) -> float:
    if not (run.reference_us and standard.reference_us):
        return 1.0
    factor = standard.reference_us / run.reference_us
    threshold = drift_threshold(run.setup.device)
    # On one board a small difference is the reference's own noise, which scaling would only add.
    is_noise = run.setup.board == standard.setup.board and 1 / threshold < factor < threshold
    return 1.0 if is_noise else factor


class Leveller:
    """Each shape keeps the speed of the run that first timed it."""

    def __init__(self) -> None:
        self.standards: dict[Shape, Run] = {}
        self.scaled_shapes: set[Shape] = set()

    def level(self, observation: Observation, run: Run) -> Observation:
        if observation.status is not Status.OK:
            return observation
        standard = self.standards.setdefault(observation.experiment.shape, run)
        if standard is run or (factor := _factor(run, standard)) == 1.0:
            return observation
        self.scaled_shapes.add(observation.experiment.shape)
        launches = tuple(
            replace(
                launch,
                samples_us=tuple(sample * factor for sample in launch.samples_us),
                untuned_us=launch.untuned_us and launch.untuned_us * factor,
            )
            for launch in observation.launches
        )
        return replace(observation, launches=launches)


def levelled(journal: Journal, runs: Container[int], leveller: Leveller) -> list[Observation]:
    """What these runs measured, without the drift checks."""
    level, known, drift = leveller.level, journal.runs, Purpose.DRIFT
    return [
        level(line.observation, known[line.run])
        for line in journal.observed
        if line.run in runs and line.observation.purpose is not drift
    ]
