"""What the page says about getting the tuning files into ACL."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from gemm_tuner.acl.defaults import runs_mmul
from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.targets import UNASSIGNED, Gpu, is_mali, resolve_target
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.export.load_lines import load_lines
from gemm_tuner.export.tuner_rows import needs_acl_tuner
from gemm_tuner.heuristic.model import Model
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.report.formats import counted


@dataclass(frozen=True)
class NextSteps:
    folder: Path | None  # where the files are, if they have been exported
    export_commands: str
    snippets: list[tuple[str, str]]  # a heading and its code
    target: str  # empty if no GPU answers to the trees
    warning: str


def loading(
    sources: Sequence[Path],
    folders: Sequence[Path],
    model: Model,
    target: str | None,
    acl_version: str | None,
) -> NextSteps:
    """`folders` are the places where this model's files may have been exported."""
    folder = next((each for each in folders if (each / MLGO_FILE).is_file()), None)
    device = model.setup.device
    try:
        exported = {key.target for key in read_mlgo(folder / MLGO_FILE)} if folder else set()
        name = exported.pop() if len(exported) == 1 else resolve_target(device, target, acl_version)
        gpu = Gpu(name, AclVersion.parse(acl_version), device)
        warning, tuner_on = _warning(gpu, model), needs_acl_tuner(model, gpu)
    except InputError as error:  # the times are worth showing all the same
        name, warning, tuner_on = UNASSIGNED, str(error), True
    named = shlex.join(map(str, sources)) or "SOURCE"
    options = {"--target": target, "--acl-version": acl_version}
    given = "".join(f" {flag} {shlex.quote(value)}" for flag, value in options.items() if value)
    commands = f"gemm-tuner train {named} -o model.json\ngemm-tuner export model.json{given} -o ."
    return NextSteps(
        folder, commands, _snippets(tuner_on), "" if name == UNASSIGNED else name, warning
    )


def _warning(gpu: Gpu, model: Model) -> str:
    if gpu.target == UNASSIGNED:
        return (
            f"No Mali is named, so the trees are filed under “{UNASSIGNED}”, which ACL never asks "
            "for. Tune on the board, or export with --target."
        )
    if model.setup.runner == "opencl" and not is_mali(model.setup.device):
        return "These times are not from that GPU, so its best configs may be others."
    on_matrix_unit = sum(
        runs_mmul(Layer(winner.shape, data_type, winner.variant), gpu)
        for data_type, heuristic in model.heuristics.items()
        for winner in heuristic.winners
    )
    if not on_matrix_unit:
        return ""
    return (
        f"On this GPU, ACL keeps its own MMUL kernel for {counted(on_matrix_unit, 'shape')}. "
        "The gains shown for those will not be reached."
    )


def _snippets(tuner_on: bool) -> list[tuple[str, str]]:
    code: dict[str, list[str]] = {}
    for line in load_lines(tuner_on=tuner_on):
        if line.startswith(" "):
            code[next(reversed(code))].append(line)
        else:
            code[line.removesuffix(":")] = []
    return [(heading, dedent("\n".join(lines))) for heading, lines in code.items()]
