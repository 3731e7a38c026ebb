"""The options that commands share, and their parsing. Defaults stand in each command."""

import logging
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.acl.versions import NEWEST
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.inputs.shipped import shipped_networks
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import DRIVER_LWS, Timing, TunerMode
from gemm_tuner.runners.choice import Parallel, RunnerChoice

MAX_ITERATIONS = 10_000
MAX_JOBS = 1024


def _show_reasoning(wanted: bool) -> bool:
    if wanted:
        logging.getLogger("gemm_tuner").setLevel(logging.DEBUG)
    return wanted


def complete_shapes(incomplete: str) -> list[str]:
    """A shell offers files by itself only when it is offered nothing else."""
    names = [name for name in shipped_networks() if name.startswith(incomplete)]
    return names and names + sorted(map(str, Path().glob(f"{incomplete}*")))


def _complete_target(incomplete: str) -> list[str]:
    from gemm_tuner.acl.targets import known_targets

    return [name for name in known_targets(NEWEST) if name.startswith(incomplete)]


SourcesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE...",
        help="Our output folders, folders of ACL's result files, or CSVs of timings.",
    ),
]
SHAPES = typer.Option(
    "-g",
    "--shapes",
    metavar="SHAPES",
    autocompletion=complete_shapes,
    help="A CSV of M,N,K,B rows, an ONNX or TFLite model, ACL's tuner CSV, or a shipped "
    "network's name. May be repeated.",
)
ShapesOption = Annotated[list[str], SHAPES]
DataTypeOption = Annotated[
    DataType | None,
    typer.Option(
        "-d", "--type", case_sensitive=False, help="Data type. [default: the input's own, else f32]"
    ),
]
DimOption = Annotated[
    list[str] | None,
    typer.Option(
        "--dim",
        metavar="NAME=SIZES",
        help="A model's dynamic dimension, such as batch=1,8 or seq=1..512.",
    ),
]
MatmulOption = Annotated[
    bool,
    typer.Option(
        "--matmul",
        help="Also tune MatMul layers, such as attention's, if you run them with CLGEMM.",
    ),
]
FastMathOption = Annotated[
    bool,
    typer.Option(
        "--fast-math", help="You run the model with fast math, so more convolutions use Winograd."
    ),
]
InputOption = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="NAME=FILE.npy",
        help="A sample of a model's input, for the sizes that depend on data. May be repeated.",
    ),
]
OutputOption = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Output folder.")]
ModeOption = Annotated[
    TunerMode,
    typer.Option(
        "-m", "--mode", case_sensitive=False, help="How many local sizes to try, as in ACL's tuner."
    ),
]
IterationsOption = Annotated[
    int,
    typer.Option(
        "--iterations",
        metavar="N",
        min=1,
        max=MAX_ITERATIONS,
        help="For each experiment. The first finds the best local size, and the rest time it.",
    ),
]
LwsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--lws",
        metavar="SIZES",
        help="Local sizes to try instead of the mode's, such as 8x2,32x4x1,driver.",
    ),
]
JobsOption = Annotated[
    str,
    typer.Option("-j", "--jobs", metavar="N|auto", help="Processes that build kernels."),
]
ParallelOption = Annotated[
    Parallel,
    typer.Option("--parallel", case_sensitive=False, help="Whether to build in parallel."),
]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="A number from `gemm-tuner devices`, part of a name, or all. [default: the best one]",
    ),
]
BinariesOption = Annotated[
    Path | None,
    typer.Option(
        "-e", "--binaries", metavar="DIR", help="Run ACL's benchmark programs from this folder."
    ),
]
ViaOption = Annotated[
    list[str] | None,
    typer.Option(
        "--via",
        metavar="BOARD",
        help="Measure on adb[:SERIAL] or ssh://[USER@]HOST[:PORT]. May be repeated.",
    ),
]
APP = typer.Option(
    "--app",
    metavar="CMD",
    help="Your program: ExecuteNetwork or a benchmark_graph_* with its own options, "
    "or any command with {mlgo} and {tuner} for the files' paths.",
)
MetricOption = Annotated[
    str | None,
    typer.Option(
        "--metric",
        metavar="REGEX",
        help="Finds the time in your own command's output. [default: the wall clock]",
    ),
]
TimeoutOption = Annotated[
    int,
    typer.Option(
        "--timeout", metavar="SECONDS", help="The most that one run of the program may take."
    ),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Spread the work over a Dask cluster."),
]
ReplayOption = Annotated[
    Path | None,
    typer.Option(
        "--replay", metavar="TABLE", help="Take times from a CSV of timings instead of a device."
    ),
]
RetryFailedOption = Annotated[
    bool, typer.Option("--retry-failed", help="Try the experiments that failed before again.")
]
TargetOption = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="NAME",
        autocompletion=_complete_target,
        help="The GPU that the files are for, such as g610 or Mali-G610.",
    ),
]
AclVersionOption = Annotated[
    str | None,
    typer.Option("--acl-version", metavar="V", help=f"Your ACL release. [default: {NEWEST}]"),
]
CoverOption = Annotated[
    Cover,
    typer.Option(
        "--cover",
        case_sensitive=False,
        help="Which shapes the file changes: the measured ones, similar ones too, or all.",
    ),
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Start the tuning files afresh instead of adding to them.")
]
ListOption = Annotated[
    bool, typer.Option("--list", help="Print the ids, shapes and configs as CSV, with no device.")
]
DryRunOption = Annotated[
    bool,
    typer.Option("--dry-run", help="Count the valid experiments, and estimate memory and time."),
]
TraceOption = Annotated[
    Path | None,
    typer.Option("--trace", metavar="FILE", help="Write a timeline that Perfetto opens."),
]
VerboseOption = Annotated[
    bool,
    typer.Option("-v", "--verbose", callback=_show_reasoning, help="Show every step and detail."),
]


def parse_count(option: str, text: str, word: str, most: int = 10**12) -> int | None:
    """A positive whole number, or None for the one word that the option also takes."""
    text = text.strip()
    if text.lower() == word:
        return None
    if not re.fullmatch(r"[0-9]{1,13}", text) or not 1 <= int(text) <= most:
        raise InputError(expected(option, f"{word} or a number from 1 to {most:,}", repr(text)))
    return int(text)


def require_one_mode(list_only: bool, dry: bool, trace: Path | None) -> None:
    if list_only + dry + bool(trace) > 1:
        raise InputError("--list, --dry-run and --trace exclude each other")


def parse_dims(texts: list[str] | None) -> dict[str, list[int | range]]:
    dims: dict[str, list[int | range]] = {}
    for text in texts or ():
        name, _, words = text.rpartition("=")
        sizes = list(map(_dim_sizes, words.split(",")))
        if not name or not all(sizes):
            allowed = "a name and sizes, such as batch=1,8,128, seq=1..512 or height=32..640:32"
            raise InputError(expected("--dim", allowed, repr(text)))
        dims.setdefault(name, []).extend(x[0] if len(x) == 1 else x for x in sizes)
    return dims


def _dim_sizes(word: str) -> range:
    """Empty if the word is neither a size nor FIRST..LAST[:STEP]."""
    match = re.fullmatch(r"([0-9]{1,10})(?:\.\.([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?", word)
    if not match:
        return range(0)
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))


def parse_inputs(texts: list[str] | None) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for text in texts or ():
        name, _, file = text.partition("=")
        if not (name and file) or name in inputs:
            allowed = "one file for each input, such as tokens=tokens.npy"
            raise InputError(expected("--input", allowed, repr(text)))
        inputs[name] = os.path.expanduser(file)  # noqa: PTH111 (a shell leaves ~ after the =)
    return inputs


def _local_size(text: str) -> Size3:
    if text in ("driver", "0", "0x0", "0x0x0"):
        return DRIVER_LWS
    if not re.fullmatch(r"[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){1,2}", text):
        raise InputError(expected("--lws", "sizes such as 8x2, 32x4x1 or driver", repr(text)))
    x, y, z, *_ = *map(int, text.split("x")), 1
    return x, y, z


def parse_timing(mode: TunerMode, iterations: int, lws: list[str] | None) -> Timing:
    words = [word for text in lws or () for word in re.split(r"[,;\s]+", text.strip().lower())]
    return Timing(mode, iterations, tuple(dict.fromkeys(map(_local_size, words))))


def parse_choice(
    *,
    device: str | None = None,
    jobs: str = "auto",
    parallel: Parallel = Parallel.AUTO,
    binaries: Path | None = None,
    via: list[str] | None = None,
    scheduler: str | None = None,
    replay: Path | None = None,
    target: str | None = None,
    acl_version: str | None = None,
) -> RunnerChoice:
    return RunnerChoice(
        device=device,
        jobs=parse_count("-j", jobs, "auto", MAX_JOBS),
        parallel=parallel,
        binaries=binaries,
        via=tuple(via or ()),
        scheduler=scheduler,
        replay=replay,
        target=target,
        acl_version=acl_version,
    )
