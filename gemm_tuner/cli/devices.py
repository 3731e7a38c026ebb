"""gemm-tuner devices"""

import logging

from gemm_tuner.problem.errors import TunerError


def command() -> None:
    """List the OpenCL devices, their limits and their names in ACL."""
    from gemm_tuner.runners.devices import devices

    inventory = devices()
    for device in inventory.devices:
        print(device)
    if not inventory.any_works:
        raise TunerError(" ".join(["no OpenCL device works.", *inventory.advice]))
    for line in inventory.advice:
        logging.getLogger(__name__).warning("%s", line)
