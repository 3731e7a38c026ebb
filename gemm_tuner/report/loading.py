"""What the page says about getting the tuning files into ACL."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from gemm_tuner.acl.loading import MLGO_FILE, loading_lines
from gemm_tuner.acl.targets import UNASSIGNED, resolve_target
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError


@dataclass(frozen=True)
class Loading:
    folder: Path | None  # where the files are, if they have been exported
    export_commands: str
    target: str
    warning: str
    snippets: list[tuple[str, str]]  # a heading and its code


def loading(
    paths: Sequence[Path], device: Device, target: str | None, acl_version: str | None
) -> Loading:
    warning = ""
    try:
        target = resolve_target(device, target, acl_version)
    except InputError as error:
        target, warning = "", str(error)
    if target == UNASSIGNED:
        warning = (
            f"These times are not from a known Mali, so the trees are filed under “{UNASSIGNED}”, "
            "which no GPU answers to. Tune on the board, or name a GPU with --target."
        )
    sources = shlex.join(map(str, paths)) or "SOURCE"
    return Loading(
        next((path for path in paths if (path / MLGO_FILE).is_file()), None),
        f"gemm-tuner train {sources} -o model.json\ngemm-tuner export model.json -o .",
        target,
        warning,
        _snippets(),
    )


def _snippets() -> list[tuple[str, str]]:
    code: dict[str, list[str]] = {}
    for line in loading_lines():
        if line.startswith(" "):
            code[next(reversed(code))].append(line)
        else:
            code[line.removesuffix(":")] = []
    return [(heading, dedent("\n".join(lines))) for heading, lines in code.items()]
