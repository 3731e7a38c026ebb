"""`gemm-tuner tune`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from gemm_tuner.cli import options
from gemm_tuner.cli.help import PlainCommand
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.journal.effort import Stop
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.measurement import TunerMode
from gemm_tuner.program.limits import DEFAULT_TIMEOUT_S
from gemm_tuner.runners.choice import Parallel
from gemm_tuner.search.budget import Budget

ConfigsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "-c",
        "--configs",
        metavar="CONFIGS",
        help="A CSV of configs to try instead of the shipped ones. May be repeated.",
    ),
]
BudgetOption = Annotated[
    str | None,
    typer.Option(
        "--budget",
        metavar="TIME|SHARE",
        help="Stop after a time such as 10m, or a share of the candidates such as 5%. "
        "[default: when more is unlikely to gain 1%]",
    ),
]
PriorOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--prior",
        metavar="SOURCE",
        help="Earlier results, a .mlgo file or model.json, to guide the search. May be repeated.",
    ),
]
ColdOption = Annotated[
    bool, typer.Option("--cold", help="Do not start from what earlier runs learned on this GPU.")
]
SeedOption = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="Seeds the search's random choices.")
]


class _Command(PlainCommand):
    titles = {  # noqa: RUF012
        "shapes": "Main options",
        "target": "The files for ACL",
        "data_type": "Reading a model",
        "metric": "With --app",
        "configs": "The search",
        "jobs": "Building and running kernels",
        "verbose": "Other options",
    }

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True
        if (extra := super().parse_args(ctx, args)) and not ctx.resilient_parsing:
            raise InputError(
                f"{extra[0]}: expected an option. Put -g before each model or shapes file, "
                "and quotes around the command of --app"
            )
        return extra


SETTINGS = {"cls": _Command}


def command(
    shapes: Annotated[list[str] | None, options.SHAPES] = None,
    app: Annotated[str | None, options.APP] = None,
    output: options.OutputOption = Path("out"),
    budget: BudgetOption = None,
    via: options.ViaOption = None,
    device: options.DeviceOption = None,
    target: options.TargetOption = None,
    acl_version: options.AclVersionOption = None,
    cover: options.CoverOption = Cover.MEASURED,
    replace: options.ReplaceOption = False,
    data_type: options.DataTypeOption = None,
    dim: options.DimOption = None,
    sample: options.InputOption = None,
    matmul: options.MatmulOption = False,
    fast_math: options.FastMathOption = False,
    metric: options.MetricOption = None,
    timeout: options.TimeoutOption = DEFAULT_TIMEOUT_S,
    configs: ConfigsOption = None,
    prior: PriorOption = None,
    cold: ColdOption = False,
    seed: SeedOption = 0,
    mode: options.ModeOption = TunerMode.RAPID,
    iterations: options.IterationsOption = 5,
    lws: options.LwsOption = None,
    retry_failed: options.RetryFailedOption = False,
    jobs: options.JobsOption = "auto",
    parallel: options.ParallelOption = Parallel.AUTO,
    binaries: options.BinariesOption = None,
    scheduler: options.SchedulerOption = None,
    replay: options.ReplayOption = None,
    verbose: options.VerboseOption = False,
) -> None:
    """Find each GEMM's fastest config, and write the files that ACL loads and a report.

    Running again into the same folder carries on.

    \b
    Examples:
      gemm-tuner tune -g model.tflite
      gemm-tuner tune --via adb --app './ExecuteNetwork -c GpuAcc -m model.tflite'
    """
    if not shapes and app is None:
        raise InputError("give -g with a model or shapes, or --app with your program")
    limit = Budget.parse(budget)  # a bad one is refused before the slow imports
    dims, timing = options.parse_dims(dim), options.parse_timing(mode, iterations, lws)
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
    from gemm_tuner.cli.live import Live
    from gemm_tuner.tune.run import tune

    with Live(limit.seconds, app is not None) as live:
        tuning = tune(
            shapes or (),
            output,
            app=app,
            metric=metric,
            timeout_s=timeout,
            data_type=data_type,
            dims=dims,
            matmul=matmul,
            fast_math=fast_math,
            inputs=options.parse_inputs(sample),
            configs=configs,
            budget=budget,
            prior=prior or (),
            cold=cold,
            seed=seed,
            cover=cover,
            replace=replace,
            choice=choice,
            timing=timing,
            retry_failed=retry_failed,
        )
    if verbose:
        notes = (f"Note: {note}" for export in tuning.exports for note in export.notes)
        print(*tuning.devices, *notes, sep="\n", end="\n\n")
    print(tuning.summary(live.room))
    if tuning.interrupted:
        raise KeyboardInterrupt
    if any(each.effort.stop is Stop.LOST for each in tuning.devices):
        raise typer.Exit(1)
