"""What the page says about getting the tuning files into ACL."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from gemm_tuner.acl.loading import MLGO_FILE, loading_lines
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.operators import runs_mmul
from gemm_tuner.acl.targets import UNASSIGNED, Gpu, resolve_target
from gemm_tuner.heuristic.model import Model
from gemm_tuner.problem.acl_version import AclVersion
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.report.formats import counted


@dataclass(frozen=True)
class Loading:
    folder: Path | None  # where the files are, if they have been exported
    export_commands: str
    snippets: list[tuple[str, str]]  # a heading and its code
    targets: list[str]
    warning: str


def loading(
    paths: Sequence[Path], model: Model, target: str | None, acl_version: str | None
) -> Loading:
    folder = next((path for path in paths if (path / MLGO_FILE).is_file()), None)
    try:
        if folder and not target:
            targets = sorted({key.target for key in read_mlgo(folder / MLGO_FILE)})
        else:
            targets = [resolve_target(model.setup.device, target, acl_version)]
        warning = _warning(targets, model, AclVersion.parse(acl_version))
    except InputError as error:  # the times are worth showing all the same
        targets, warning = [], str(error)
    sources = shlex.join(map(str, paths)) or "SOURCE"
    commands = f"gemm-tuner train {sources} -o model.json\ngemm-tuner export model.json -o ."
    targets = [name for name in targets if name != UNASSIGNED]
    return Loading(folder, commands, _snippets(), targets, warning)


def _warning(targets: list[str], model: Model, version: AclVersion) -> str:
    if targets == [UNASSIGNED]:
        return (
            f"No Mali is named, so the trees are filed under “{UNASSIGNED}”, which ACL never asks "
            "for. Tune on the board, or name its GPU with --target."
        )
    gpus = [Gpu(name, version, model.setup.device) for name in targets]
    on_matrix_unit = sum(
        any(runs_mmul(Layer(winner.shape, data_type, winner.variant), gpu) for gpu in gpus)
        for data_type, heuristic in model.heuristics.items()
        for winner in heuristic.winners
    )
    if not on_matrix_unit:
        return ""
    return (
        f"On this GPU, ACL keeps its own MMUL kernel for {counted(on_matrix_unit, 'shape')}. "
        "The gains shown for those will not be reached."
    )


def _snippets() -> list[tuple[str, str]]:
    code: dict[str, list[str]] = {}
    for line in loading_lines():
        if line.startswith(" "):
            code[next(reversed(code))].append(line)
        else:
            code[line.removesuffix(":")] = []
    return [(heading, dedent("\n".join(lines))) for heading, lines in code.items()]
