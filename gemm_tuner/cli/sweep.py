import logging
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli import options
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import DataType, Strategy
from gemm_tuner.problem.measurement import Build, TunerMode
from gemm_tuner.runners.choice import Parallel

log = logging.getLogger(__name__)

SETTINGS = {"add_help_option": False}  # ours depends on -s and -d, wherever they stand

StrategyOption = Annotated[
    Strategy | None,
    typer.Option("-s", "--strategy", case_sensitive=False, help="[default: the configs' own]"),
]
ConfigsOption = Annotated[
    Path | None,
    typer.Option(
        "-c", "--configs", metavar="CONFIGS", help="A CSV of configs. [default: the shipped ones]"
    ),
]
FirstOption = Annotated[
    int, typer.Option("-i", "--first", metavar="ID", min=0, help="The first experiment's id.")
]
CountOption = Annotated[
    str, typer.Option("-n", "--count", metavar="N|all", help="How many experiments.")
]
ShardOption = Annotated[
    str | None,
    typer.Option(
        "--shard",
        metavar="I/N",
        help="Split the shapes into N parts of equal cost, and measure part I.",
    ),
]
ExtensionOption = Annotated[
    str,
    typer.Option(
        "-t",
        "--extension",
        metavar="EXT",
        help="For the result files in Arm's format. Give none to write no such files.",
    ),
]
BuildOption = Annotated[
    Build,
    typer.Option(
        "--build",
        case_sensitive=False,
        help="exact compiles each kernel just as ACL does, which takes many more builds.",
    ),
]
HelpOption = Annotated[
    bool, typer.Option("-h", "--help", help="Show this, and with -s that strategy's config format.")
]


def _parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if not match:
        raise InputError(expected("--shard", "I/N with I from 1 to N, such as 2/4", repr(text)))
    return int(match[1]), int(match[2])


def _print_help(context: typer.Context, strategy: Strategy | None, data_type: DataType) -> None:
    print(context.get_help())
    if strategy:
        from gemm_tuner.inputs.configs import config_format_help

        print(f"\n{config_format_help(strategy, data_type)}")


def command(
    context: typer.Context,
    strategy: StrategyOption = None,
    shapes: options.ShapesOption = [],  # noqa: B006 (-h needs none)
    configs: ConfigsOption = None,
    data_type: options.DataTypeOption = None,
    output: options.OutputOption = Path("out"),
    first: FirstOption = 0,
    count: CountOption = "all",
    shard: ShardOption = None,
    extension: ExtensionOption = "mlgo_benchmark",
    mode: options.ModeOption = TunerMode.RAPID,
    iterations: options.IterationsOption = 5,
    lws: options.LwsOption = None,
    build: BuildOption = Build.GENERIC,
    dim: options.DimOption = None,
    sample: options.InputOption = None,
    matmul: options.MatmulOption = False,
    fast_math: options.FastMathOption = False,
    retry_failed: options.RetryFailedOption = False,
    device: options.DeviceOption = None,
    jobs: options.JobsOption = "auto",
    parallel: options.ParallelOption = Parallel.AUTO,
    binaries: options.BinariesOption = None,
    via: options.ViaOption = None,
    scheduler: options.SchedulerOption = None,
    replay: options.ReplayOption = None,
    target: options.TargetOption = None,
    acl_version: options.AclVersionOption = None,
    list_only: options.ListOption = False,
    dry: options.DryRunOption = False,
    trace: options.TraceOption = None,
    verbose: options.VerboseOption = False,
    show_help: HelpOption = False,
) -> None:
    """Measure every experiment in a range, in place of Arm's cl_gemm_benchmark.sh.

    An experiment's id is shape index × number of configs + config index. Running again into the
    same folder resumes.

    \b
    Example:
      gemm-tuner sweep -s reshaped_rhs_only -g shapes.csv -c configs.csv -o out
    """
    if show_help:
        _print_help(context, strategy, data_type or DataType.F32)
        return
    if not shapes:
        context.fail("Missing option '-g' / '--shapes'. See 'gemm-tuner sweep -h'.")
    options.require_one_mode(list_only, dry, trace)
    timing = options.parse_timing(mode, iterations, lws)
    choice = options.parse_choice(
        device=device,
        jobs=jobs,
        parallel=parallel,
        binaries=binaries,
        via=via,
        scheduler=scheduler,
        replay=replay,
        target=target,
        acl_version=acl_version,
    )
    how_many, share = options.parse_count("-n", count, "all"), _parse_shard(shard)
    dims = options.parse_dims(dim)

    from gemm_tuner.sweep.plan import plan_sweep

    plan = plan_sweep(
        shapes,
        configs,
        strategy=strategy,
        data_type=data_type,
        dims=dims,
        matmul=matmul,
        fast_math=fast_math,
        inputs=options.parse_inputs(sample),
        target=target,
        acl_version=acl_version,
        first=first,
        count=how_many,
        shard=share,
        build=build,
    )
    if list_only:
        from gemm_tuner.files.csv_output import write_csv
        from gemm_tuner.sweep.preview import list_experiments

        write_csv(list_experiments(plan), sys.stdout)
    elif dry:
        from gemm_tuner.sweep.preview import dry_run

        runs = dry_run(plan, output, choice=choice, timing=timing, retry_failed=retry_failed)
        print(plan.describe(), *runs, sep="\n")
    else:
        from gemm_tuner.sweep.run import sweep

        summaries = sweep(
            plan,
            output,
            choice=choice,
            timing=timing,
            extension=None if extension.lower() == "none" else extension,
            retry_failed=retry_failed,
            trace=trace,
        )
        log.info("%s", "\n".join(map(str, summaries)))
        if any(each.has_only_failures for each in summaries):
            raise TunerError("every experiment that the device supports has failed")
