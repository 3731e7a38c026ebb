"""A tuner CSV with the kernel times of the same program, which give counts and shares."""

import logging
import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gemm_tuner.acl.launches.armnn import PROFILE_START, parse_armnn_output
from gemm_tuner.acl.launches.benchmark_json import parse_graph_json
from gemm_tuner.acl.launches.layers import launched_layers
from gemm_tuner.acl.launches.times import Inference
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.tuner_csv.table import is_tuner_csv, read_tuner_table
from gemm_tuner.files.text_files import decode, read_limited
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Layer

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 64 << 20
_START = re.compile(r'\s*\{\s*"|(?:.*\n)*?(Info|Warning): ')  # JSON, or Arm NN's log


class Timed(NamedTuple):
    tuner_csv: Path
    kernel_times: Path


def with_times(sources: list[Any]) -> list[Any]:
    """Joins each file of kernel times to the tuner CSV beside it."""
    paths = {at: Path(x) for at, x in enumerate(sources) if isinstance(x, str | PathLike)}
    kept = dict(enumerate(sources))
    for at in [at for at, path in paths.items() if is_kernel_times(path)]:
        free = (x for x in (at - 1, at + 1) if x in paths and not isinstance(kept.get(x), Timed))
        if (partner := next((x for x in free if is_tuner_csv(paths[x])), None)) is None:
            allowed = "the tuner CSV of the same program just before these kernel times"
            raise InputError(expected(str(paths[at]), allowed, "none"))
        kept[partner] = Timed(paths[partner], Path(kept.pop(at)))
    return list(kept.values())


def is_kernel_times(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_START.match(decode(file.read(4096))))


def read_timed_layers(tuner_path: Path, times_path: Path) -> list[Layer]:
    table, inference = read_tuner_table(tuner_path), _read_inference(times_path)
    launched, gemms = launched_layers(table, inference), len(inference.gemms())
    found = sum(each.layer.count for each in launched)
    if not found or 2 * found < gemms:
        allowed = f"the kernel times of the run that {tuner_path} describes"
        given = f"{gemms} GEMM launches, of which {found} have a row there"
        raise InputError(expected(str(times_path), allowed, given))
    if found < gemms:
        log.warning(
            "%s: left out %d GEMM launches that the tuner CSV lacks", times_path, gemms - found
        )
    if unseen := sum(bool(parse_gemm_key(key)) for key in table.rows) - len(launched):
        log.warning("%s: left out %d GEMMs that the timed run did not launch", tuner_path, unseen)
    if guesses := sum(each.is_guess for each in launched):
        message = "%s: the launches of %d layers look alike, so their counts are estimates"
        log.info(message, times_path, guesses)
    parts = inference.breakdown()
    log.info(
        "%s: of %.3f ms in kernels, tunable GEMMs take %.0f%%, "
        "GEMM-like kernels that cannot be tuned %.0f%%, and other kernels %.0f%%",
        *(times_path, sum(parts) / 1e3, *(100 * part / sum(parts) for part in parts)),
    )
    return [each.layer for each in launched]


def _read_inference(path: Path) -> Inference:
    text = decode(read_limited(path, MAX_FILE_BYTES))
    is_graph = text.lstrip().startswith("{") and not PROFILE_START.search(text)
    try:
        inference = parse_graph_json(text) if is_graph else parse_armnn_output(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not sum(inference.breakdown()):
        allowed = (
            "kernel times: the --json-file of a run with --instruments=opencl_timer_us, "
            "or what ExecuteNetwork prints with -e"
        )
        raise InputError(expected(str(path), allowed, "none"))
    return inference
