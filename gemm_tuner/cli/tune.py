"""`gemm-tuner tune`"""

from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli import options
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
        help="Candidate configs instead of the shipped ones. May be repeated.",
    ),
]
BudgetOption = Annotated[
    str | None,
    typer.Option(
        "--budget",
        metavar="TIME|SHARE",
        help="Such as 10m, or 5% of the experiments. [default: until more is unlikely to gain 1%]",
    ),
]
SeedOption = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="For the search's random choices.")
]


def command(
    shapes: Annotated[list[str] | None, options.SHAPES] = None,
    app: Annotated[str | None, options.APP] = None,
    metric: options.MetricOption = None,
    timeout: options.TimeoutOption = DEFAULT_TIMEOUT_S,
    output: options.OutputOption = Path("out"),
    data_type: options.DataTypeOption = None,
    dim: options.DimOption = None,
    sample: options.InputOption = None,
    matmul: options.MatmulOption = False,
    fast_math: options.FastMathOption = False,
    configs: ConfigsOption = None,
    budget: BudgetOption = None,
    seed: SeedOption = 0,
    target: options.TargetOption = None,
    acl_version: options.AclVersionOption = None,
    cover: options.CoverOption = Cover.MEASURED,
    replace: options.ReplaceOption = False,
    mode: options.ModeOption = TunerMode.RAPID,
    iterations: options.IterationsOption = 5,
    lws: options.LwsOption = None,
    device: options.DeviceOption = None,
    jobs: options.JobsOption = "auto",
    parallel: options.ParallelOption = Parallel.AUTO,
    binaries: options.BinariesOption = None,
    via: options.ViaOption = None,
    scheduler: options.SchedulerOption = None,
    replay: options.ReplayOption = None,
    retry_failed: options.RetryFailedOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Find each shape's best config, and write the files that ACL loads and a report."""
    if not shapes and app is None:
        raise InputError("give -g with a model or shapes, or --app with your program")
    Budget.parse(budget)  # a bad one is refused before the slow imports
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
    from gemm_tuner.tune.run import tune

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
        seed=seed,
        cover=cover,
        replace=replace,
        choice=choice,
        timing=timing,
        retry_failed=retry_failed,
    )
    print(tuning)
    if tuning.interrupted:
        raise KeyboardInterrupt
    if any(each.effort.stop is Stop.LOST for each in tuning.devices):
        raise typer.Exit(1)
