"""A case is one problem run by one kernel: a row of the output."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from msgspec.structs import asdict

from gemm_tuner.acl.versions import NEWEST, AclVersion
from gemm_tuner.problem.experiment import Choice, Config, DataType, Experiment, Variant
from gemm_tuner.problem.geometry import Size3, size_text
from gemm_tuner.problem.measurement import DRIVER_LWS, Launch, Observation, Request, Timing
from gemm_tuner.profile.catalogue import SPARSE_GROUP, NamedKernel
from gemm_tuner.profile.problems import Gemm, Problem


class Inputs(Choice):
    INTEGERS = "integers"
    UNIFORM = "uniform"
    GAUSSIAN = "gaussian"
    SEQUENTIAL = "sequential"
    IDENTITY = "identity"


class Format(Choice):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class Settings(NamedTuple):
    """What all cases of a run share."""

    data_type: DataType = DataType.F32
    inputs: Inputs = Inputs.INTEGERS
    seed: int = 0
    timing: Timing = Timing()
    clblast: bool = True
    version: AclVersion = NEWEST  # decides qasymm8's rounding


def scales(problem: Problem) -> tuple[float, float] | None:
    """Alpha and beta, if they change the product."""
    return (
        (problem.alpha, problem.beta) if isinstance(problem, Gemm) and problem.is_scaled else None
    )


def lws_text(lws: Size3) -> str:
    return "driver" if lws == DRIVER_LWS else size_text(lws)


class Case(NamedTuple):
    problem: Problem
    kernel: NamedKernel
    settings: Settings

    @property
    def experiment(self) -> Experiment:
        """The GEMM that does the work. A sparse kernel stores its tiles as this native one does."""
        shape, config = self.problem.shape, self.kernel.config
        if self.kernel.is_sparse:
            config = Config(config.strategy, config.m0, n0=4, k0=SPARSE_GROUP)
        variant = Variant(shared_rhs=self.problem.rhs.batches < shape.b)
        return Experiment(shape, config, self.settings.data_type, variant)

    @property
    def request(self) -> "CaseRequest":
        return CaseRequest(self.experiment, timing=self.settings.timing, case=self)

    def command(self, place: Mapping[str, object], lws: Size3 | None = None) -> str:
        """Runs this case again, with the same inputs and, if it is known, the same local size.

        `place` has the options that name the device.
        """
        settings = self.settings
        sizes = ",".join(map(lws_text, [lws] if lws else settings.timing.local_sizes))
        options = {
            "--kernels": self.kernel,
            "-d": settings.data_type,
            "--inputs": settings.inputs,
            "--seed": settings.seed,
            "-m": settings.timing.mode,
            "--lws": sizes or None,
            "--acl-version": None if settings.version == NEWEST else settings.version,
            **place,
        }
        words = [str(word) for pair in options.items() if pair[1] is not None for word in pair]
        problem = self.problem.operation, *self.problem.options()
        return shlex.join(("gemm-tuner", "profile", *problem, *words))


class Peak(NamedTuple):
    """The most that our simplest kernels get out of a device."""

    gflops: float
    gb_s: float


class CaseRequest(Request, frozen=True, kw_only=True):
    case: Case

    def __str__(self) -> str:
        problem, kernel, _ = self.case
        return f"{problem.operation} {problem} {kernel}"


class CaseObservation(Observation, frozen=True):
    """Its launches are the ones that the sweep would time."""

    lowering: tuple[Launch, ...] = ()  # im2col or transpositions, which a problem's cases share
    compression: tuple[Launch, ...] = ()  # of a sparse LHS
    error_share: float | None = None  # the worst error as a share of its bound, where there is one
    agrees_with_clblast: bool | None = None
    clblast_us: float | None = None
    details: str = ""  # of a wrong result

    @classmethod
    def of(cls, observation: Observation, **more: Any) -> Self:
        return cls(**asdict(observation) | more)
