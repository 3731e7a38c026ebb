"""gemm-tuner devices"""

import logging
from typing import Annotated

import typer

from gemm_tuner.problem.errors import TunerError

ViaOption = Annotated[
    str | None,
    typer.Option(
        "--via", metavar="BOARD", help="Those of adb[:SERIAL] or ssh://[USER@]HOST[:PORT]."
    ),
]


def command(via: ViaOption = None) -> None:
    """List the OpenCL devices, their limits and their names in ACL."""
    from gemm_tuner.runners.devices import devices

    inventory = devices(via)
    for device in inventory.devices:
        print(device)
    if not inventory.any_works:
        raise TunerError(" ".join(["no OpenCL device works.", *inventory.advice]))
    for line in inventory.advice:
        logging.getLogger(__name__).warning("%s", line)
