"""What the page says about getting the tuning files into ACL."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from gemm_tuner.acl.defaults import runs_mmul
from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.targets import UNASSIGNED, Gpu, GpuChoice, is_mali
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.acl.versions import NEWEST
from gemm_tuner.export.load_lines import load_lines, needs_renaming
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


def next_steps(
    sources: Sequence[Path], folders: Sequence[Path], model: Model, choice: GpuChoice
) -> NextSteps:
    """`folders` are the places where this model's files may have been exported."""
    folder = next((each for each in folders if (each / MLGO_FILE).is_file()), None)
    try:
        exported = TuningFile(folder / MLGO_FILE).sole_target if folder else None
        named = choice._replace(target=exported) if exported else choice
        gpu = named.resolve(model.setup.device)
        name, warning = gpu.target, f"{_warning(gpu, model)} {gpu.version.caveat}".strip()
        renamed = [name] * needs_renaming(gpu, model.layers)
    except InputError as error:  # the times are worth showing all the same
        name, warning, renamed = UNASSIGNED, str(error), []
    given = f" --target {shlex.quote(choice.option)}" if choice.option else ""
    given += f" --acl-version {choice.version}" if choice.version != NEWEST else ""
    trained = shlex.join(map(str, sources)) or "SOURCE"
    commands = f"gemm-tuner train {trained} -o model.json\ngemm-tuner export model.json{given} -o ."
    return NextSteps(
        folder, commands, _snippets(renamed), "" if name == UNASSIGNED else name, warning
    )


def _warning(gpu: Gpu, model: Model) -> str:
    if gpu.target == UNASSIGNED:
        return (
            f"No Mali is named, so the trees are filed under “{UNASSIGNED}”, which ACL never asks "
            "for. Tune on the board, or export with --target."
        )
    if model.setup.device.is_described and not is_mali(model.setup.device):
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


def _snippets(renamed: Sequence[str]) -> list[tuple[str, str]]:
    code: dict[str, list[str]] = {}
    for line in load_lines(renamed=renamed):
        if line.startswith(" "):
            code[next(reversed(code))].append(line)
        else:
            code[line.removesuffix(":")] = []
    return [(heading, dedent("\n".join(lines))) for heading, lines in code.items()]
