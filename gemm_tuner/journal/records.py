"""The journal's lines. Changing their meaning, or a struct in them, needs a new version."""

from typing import Literal

from msgspec import Raw, Struct

from gemm_tuner.acl.launches.times import Inference
from gemm_tuner.inputs.models.reach import Reach
from gemm_tuner.inputs.networks import Origin
from gemm_tuner.journal.effort import Effort
from gemm_tuner.journal.program_runs import Entry, PairedRuns, Raced
from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.problem.measurement import Condition, Observation, Setup, Timing, TunerMode

VERSION = 2  # every line of version 1 is also a line of version 2


class Line(Struct, frozen=True, kw_only=True, tag_field="kind", gc=False):
    version: Literal[1, 2] = 2


class Process(Struct, frozen=True):
    """Enough to tell later whether the writer is still alive, or its machine has restarted."""

    host: str
    pid: int
    started_at: float
    booted_at: float


class Run(Line, frozen=True, tag="run"):
    """One process, measuring on one board, at one speed."""

    run: int
    at: float
    setup: Setup
    timing: Timing
    process: Process
    reference_us: float | None  # the reference kernel's time, where the runner can run it


class ObservationLine(Line, frozen=True, tag="observed"):
    run: int
    at: float
    observation: Observation


class Started(Line, frozen=True, tag="started"):
    """Reaches the disk before a batch starts, in case the batch takes the machine down."""

    run: int
    alone: bool  # a suspect's own try
    experiments: Raw  # decoded only if the batch never ended


class Ended(Line, frozen=True, tag="ended"):
    """The run's last batch left nothing to suspect."""

    run: int


class Drifted(Line, frozen=True, tag="drifted"):
    """The device changed speed during the run's last `count` good observations."""

    run: int
    count: int
    dropped: bool  # they are void, and are measured again


class Sensed(Line, frozen=True, tag="condition"):
    run: int
    at: float
    condition: Condition


class Retry(Line, frozen=True, tag="retry"):
    """An earlier failure is void once its experiment has been measured after this line."""


class Disowned(Line, frozen=True, tag="disowned"):
    """This run's own line was lost, and later runs may be of another kind. It is void."""

    run: int


class Layers(Line, frozen=True, tag="layers"):
    layers: tuple[Layer, ...]
    origins: dict[str, Origin] = {}  # by network


class Planned(Line, frozen=True, tag="plan"):
    """A sweep's whole id space, whatever part of it this folder holds."""

    layers: tuple[Layer, ...]
    configs: tuple[Config, ...]


class Searched(Line, frozen=True, tag="searched"):
    """What `tune` searched against, and for which layers little was left to gain."""

    target: str | None
    acl_version: str
    layers: tuple[Layer, ...]
    settled: tuple[bool, ...]
    refused: dict[str, tuple[Layer, ...]] = {}  # the layers that it could not tune, by reason
    reach: tuple[Reach, ...] = ()


class Stopped(Line, frozen=True, tag="stopped"):
    """How the last search ended. One that was killed has no such line."""

    effort: Effort


class ProgramRun(Line, frozen=True, tag="program"):
    """One run of the user's program. With ACL's tuner on it has rows, else times."""

    key: str  # a digest of the program, its two files and every run before it
    at: float
    mode: TunerMode
    seconds: float
    rows: dict[str, tuple[int, ...]]
    inference: Inference | None
    failure: str = ""


class Entered(Line, frozen=True, tag="entered"):
    """The finalists that a program's finals began with, likeliest first."""

    program: str  # a digest
    entries: tuple[Entry, ...]


class Verified(Line, frozen=True, tag="verified"):
    """How `tune --app` ended. What it chose counts only if the files were written."""

    program: str
    runs: PairedRuns
    is_written: bool
    raced: tuple[Raced, ...]
    tuner_keys: tuple[str, ...]  # of the kernels that the program launches with the files


class Refused(Line, frozen=True, tag="refused"):
    """The program's runs so far showed that it cannot be tuned. Once mended, it runs afresh."""

    program: str


ProgramLine = ProgramRun | Entered | Verified | Refused


class Profiled(Line, frozen=True, tag="profiled"):
    """One row of `profile`. Only `stats` reads it: it is no evidence for tuning."""

    at: float
    setup: Setup
    operation: str
    problem: str
    kernel: str
    observation: Observation


Record = (
    Run
    | ObservationLine
    | Started
    | Ended
    | Drifted
    | Sensed
    | Retry
    | Disowned
    | Layers
    | Planned
    | Searched
    | Stopped
    | ProgramLine
    | Profiled
)
