"""The options that all operations of `profile` share, and what they do."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli import options
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType, Strategy
from gemm_tuner.problem.measurement import TunerMode
from gemm_tuner.profile.case import Format, Inputs, Settings
from gemm_tuner.profile.cases import plan_cases
from gemm_tuner.profile.problems import Problem

KernelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--kernels",
        metavar="NAMES",
        help="Names, patterns such as 'native_4x*', or configs as `tune` prints them. "
        "[default: two of each strategy]",
    ),
]
StrategyOption = Annotated[
    Strategy | None,
    typer.Option("-s", "--strategy", case_sensitive=False, help="Only this strategy's kernels."),
]
ConfigsOption = Annotated[
    Path | None,
    typer.Option("-c", "--configs", metavar="CONFIGS", help="Take the kernels from this CSV."),
]
InputsOption = Annotated[
    Inputs, typer.Option(case_sensitive=False, help="Integers and identity are compared exactly.")
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="Seeds the inputs.")]
ClblastOption = Annotated[
    bool, typer.Option(help="Compare with CLBlast, and time it, if it is installed.")
]
FormatOption = Annotated[
    Format | None,
    typer.Option("--format", case_sensitive=False, help="[default: table; csv for --list]"),
]
FolderOption = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--output",
        metavar="DIR",
        help="Journal the launches here, for `stats`. Failures are saved here, or else in the "
        "current folder.",
    ),
]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", metavar="DEVICE", help="A number from `devices`, or part of a name."),
]
ViaOption = Annotated[
    list[str] | None,
    typer.Option(
        "--via", metavar="BOARD", help="Measure on adb[:SERIAL] or ssh://[USER@]HOST[:PORT]."
    ),
]


def run(
    problems: list[Problem],
    data_type: options.DataTypeOption = None,
    kernels: KernelsOption = None,
    strategy: StrategyOption = None,
    configs: ConfigsOption = None,
    inputs: InputsOption = Inputs.INTEGERS,
    seed: SeedOption = 0,
    clblast: ClblastOption = True,
    output: FormatOption = None,
    folder: FolderOption = None,
    mode: options.ModeOption = TunerMode.RAPID,
    iterations: options.IterationsOption = 5,
    lws: options.LwsOption = None,
    device: DeviceOption = None,
    jobs: options.JobsOption = "auto",
    via: ViaOption = None,
    acl_version: options.AclVersionOption = None,
    list_only: options.ListOption = False,
    dry: options.DryRunOption = False,
    trace: options.TraceOption = None,
    verbose: options.VerboseOption = False,
) -> None:
    options.require_one_mode(list_only, dry, trace)
    timing = options.parse_timing(mode, iterations, lws)
    choice = options.parse_choice(device=device, jobs=jobs, via=via, acl_version=acl_version)
    settings = Settings(
        data_type or DataType.F32, inputs, seed, timing, clblast, choice.gpu.version
    )
    cases = plan_cases(problems, settings, kernels or (), configs, strategy)

    from gemm_tuner.profile.display import write_frame

    if list_only:
        from gemm_tuner.profile.rows import list_cases

        write_frame(list_cases(cases), output or Format.CSV, sys.stdout)
    elif dry:
        from gemm_tuner.profile.preview import dry_run

        print(dry_run(cases, choice))
    else:
        from gemm_tuner.profile.run import run_cases

        result = run_cases(cases, choice, folder, trace)
        write_frame(result.frame, output or Format.TABLE, sys.stdout)
        if not result.is_complete:
            raise KeyboardInterrupt
        if result.fault:
            raise TunerError(result.fault)
