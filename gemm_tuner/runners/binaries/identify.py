"""What GPU a board has. ACL's programs tell only its CL_DEVICE_VERSION, so the agent asks."""

import logging
from contextlib import closing

from msgspec.structs import replace

from gemm_tuner.acl.programs import program_for
from gemm_tuner.acl.result_json import parse_result
from gemm_tuner.problem.device import UNKNOWN_GPU, Device
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import Status, Timing
from gemm_tuner.runners.agent.install import install_agent
from gemm_tuner.runners.binaries.board import ProgramBoard
from gemm_tuner.runners.opencl.agent_library import connect, find_library
from gemm_tuner.runners.opencl.description import describe

log = logging.getLogger(__name__)

_PROBE_LIMIT_S = 120
_PROBE = Experiment(
    Shape(1, 4, 4),
    Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 1, 4, 4, 1, 1, 1, 0),
    DataType.F32,
)


def identify(board: ProgramBoard) -> Device:
    """The first device with the programs' version, since ACL takes a platform's first too."""
    version = _device_version(board)
    try:
        devices, tried = _listed(board)
    except TunerError as error:
        devices, tried = [], [str(error)]
    for device in devices:
        if device.version == version.strip():
            return replace(device, version=version)
    log.warning(
        "%s does not tell its GPU's name or features. %s", board.link.name, "; ".join(tried)
    )
    return Device(UNKNOWN_GPU, version=version)


def _listed(board: ProgramBoard) -> tuple[list[Device], list[str]]:
    with closing(connect(install_agent(board.link, board.shell))) as connection:
        connection.limit_s = _PROBE_LIMIT_S
        library, tried = find_library(connection)
    return list(map(describe, library.infos if library else ())), tried


def _device_version(board: ProgramBoard) -> str:
    """Also proves that the programs start and that the driver builds a kernel."""
    run = board.run(_PROBE, Timing(), _PROBE_LIMIT_S)
    failure = f"{program_for(_PROBE)} does not work on {board.link.name}"
    try:
        setup, _, observation = parse_result(run.result)
    except InputError:
        raise TunerError(
            f"{failure} (exit status {run.status}). It must be built for that board, with "
            f"benchmark_examples=1, and find its libraries and an OpenCL driver.\n{run.console}"
        ) from None
    if observation.status in (Status.BUILD_FAILED, Status.RUN_FAILED):
        raise TunerError(f"{failure}: {observation.reason}")
    return setup.device.version
