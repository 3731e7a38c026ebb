"""`gemm-tuner verify`"""

from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli import options
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.program.limits import DEFAULT_TIMEOUT_S


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds heuristics.mlgo and acl_tuner.csv.")
    ],
    app: Annotated[str, options.APP],
    via: Annotated[
        str | None,
        typer.Option("--via", metavar="BOARD", help="Run it on adb[:SERIAL] or ssh://[USER@]HOST."),
    ] = None,
    metric: options.MetricOption = None,
    timeout: options.TimeoutOption = DEFAULT_TIMEOUT_S,
    dim: options.DimOption = None,
    acl_version: options.AclVersionOption = None,
    verbose: options.VerboseOption = False,
) -> None:
    """Time your program with and without the files, and fail if it is slower or ignores them."""
    dims = options.parse_dims(dim)
    from gemm_tuner.program.verify import verify

    verification = verify(
        folder, app, via=via, metric=metric, timeout_s=timeout, dims=dims, acl_version=acl_version
    )
    print(verification)
    if verification.problem:
        raise TunerError(verification.problem)
