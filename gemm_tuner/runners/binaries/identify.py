"""What GPU a board has. ACL's programs tell only its CL_DEVICE_VERSION."""

import logging
import re
from collections import defaultdict

from msgspec.structs import replace

from gemm_tuner.acl.programs import program_for
from gemm_tuner.acl.result_json import parse_result
from gemm_tuner.problem.device import FP16, IMAGE_FROM_BUFFER, UNKNOWN_GPU, USED_EXTENSIONS, Device
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import Status, Timing
from gemm_tuner.runners.binaries.board import Board

log = logging.getLogger(__name__)

_PROBE_LIMIT_S = 120
_IMAGE_SIDES = (65536, 16384, 8192, 2048)  # pixels; OpenCL guarantees the last
_CLINFO_LINE = re.compile(r"^\[(\S*/\d+)\] +CL_(?:DEVICE_)?(\w+) +(.*?) *$", re.MULTILINE)


def identify(board: Board) -> Device:
    version = _device_version(board)
    if device := from_clinfo(board.shell.output("clinfo --raw"), version):
        return device
    device = from_system(
        version,
        kernel=board.shell.output("cat /sys/class/misc/mali0/device/gpuinfo 2>/dev/null"),
        android=board.shell.output("dumpsys SurfaceFlinger 2>/dev/null | grep GLES:"),
        chip=board.shell.output(
            "{ getprop ro.board.platform || tr '\\0' ' ' </proc/device-tree/compatible; } "
            "2>/dev/null"
        ),
    )
    log.debug("%s has no clinfo for this device, so its features are tried out", board.link.name)
    return _with_tried_features(board, device)


def _probe(data_type: DataType, *, blocks: int = 1, h0: int = 1, image: int = 0) -> Experiment:
    config = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 1, 4, 4, h0, 1, 1, image)
    return Experiment(Shape(1, 4 * blocks, 4), config, data_type)


def _device_version(board: Board) -> str:
    """Also proves that the programs start and that the driver builds a kernel."""
    probe = _probe(DataType.F32)
    run = board.run(probe, Timing(), _PROBE_LIMIT_S)
    failure = f"{program_for(probe)} does not work on {board.link.name}"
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


def from_clinfo(listing: str, version: str) -> Device | None:
    """The first device with this version, since ACL takes a platform's first too."""
    devices: dict[str, dict[str, str]] = defaultdict(dict)
    for device, name, value in _CLINFO_LINE.findall(listing):
        devices[device][name] = value
    info = next((info for info in devices.values() if info.get("VERSION") == version.strip()), {})
    if "NAME" not in info:
        return None

    def number(name: str) -> int:
        return int(info[name]) if info.get(name, "").isdecimal() else 0

    extensions = info.get("EXTENSIONS", "").split()
    return Device(
        info["NAME"],
        driver=info.get("DRIVER_VERSION", ""),
        version=version,
        is_gpu="GPU" in info.get("TYPE", ""),
        compute_units=number("MAX_COMPUTE_UNITS"),
        extensions=tuple(name for name in USED_EXTENSIONS if name in extensions),
        image_max_width=number("IMAGE2D_MAX_WIDTH"),
        image_max_height=number("IMAGE2D_MAX_HEIGHT"),
        image_pitch_alignment=number("IMAGE_PITCH_ALIGNMENT"),
    )


def from_system(version: str, *, kernel: str, android: str, chip: str) -> Device:
    """From Mali's kernel driver (`Mali-G52 2 cores r1p0 0x7402`) and from Android's GLES line."""
    by_kernel = re.search(r"(Mali-\S+)? (\d+) cores", kernel)
    # The GLES name comes from the library that also gives ACL its name, so it goes first.
    by_android = re.search(r"GLES: ARM, ([^,]+),", android)
    name = by_android[1] if by_android else by_kernel and by_kernel[1]
    if not re.search(r" v1\.[a-z]\d+p\d+", version):  # the programs use another vendor's device
        name = by_kernel = None
    elif name == "Mali-G610" and not by_android and " v1.g6p0-" in version:
        name = "Mali-LODX"  # this driver is older than the model's name
    # The chip keeps unnamed GPUs apart that share a driver.
    unknown = " of ".join([UNKNOWN_GPU, *chip.split()[-1:]])
    cores = int(by_kernel[2]) if by_kernel else 0
    return Device(name or unknown, version=version, compute_units=cores)


def _with_tried_features(board: Board, device: Device) -> Device:
    """The image limits found are lower bounds. What ACL refuses costs no build."""

    def accepts(data_type: DataType, **sizes: int) -> bool:
        run = board.run(_probe(data_type, **sizes), Timing(iterations=2), _PROBE_LIMIT_S)
        return not run.status and parse_result(run.result).observation.status is Status.OK

    if accepts(DataType.F16):
        device = replace(device, extensions=(FP16,))
    # Each block of 4×4 elements is four pixels wide, and h0 of them share a row.
    width = next((s for s in _IMAGE_SIDES if accepts(DataType.F32, h0=s // 4, image=1)), 0)
    if not width:
        return device
    return replace(
        device,
        extensions=(*device.extensions, IMAGE_FROM_BUFFER),
        image_max_width=width,
        image_max_height=next(
            (s for s in _IMAGE_SIDES if accepts(DataType.F32, blocks=s, image=1)), 0
        ),
        image_pitch_alignment=1,  # only whether it is 0 matters, where ACL lays out the image
    )
