"""The commands and code with which the page's reader takes the verdict's next step."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.targets import UNASSIGNED
from gemm_tuner.acl.versions import NEWEST
from gemm_tuner.export.load_lines import recipes
from gemm_tuner.files.names import MODEL_FILE
from gemm_tuner.report.origin import SectionOrigin
from gemm_tuner.report.verdict import NextStep, Verdict

_WITH_FILES = (
    NextStep.NAME_GPU,
    NextStep.TUNE_ON_BOARD,
    NextStep.EXPORT,
    NextStep.LOAD,
    NextStep.SHIP,
)


class Instructions(NamedTuple):
    snippets: Sequence[tuple[str, str]] = ()  # that load the files, each under its heading
    target: str = ""  # ACL's name for the GPU that will use them
    commands: str = ""  # that export them
    assumed_target: str = ""  # the commands' --target, if it is only an example


def instructions(verdict: Verdict, origin: SectionOrigin) -> Instructions:
    if verdict.step not in _WITH_FILES or not verdict.layers["is_claimed"].any():
        return Instructions()
    gpu = verdict.gpu
    snippets = [(each.heading, each.code) for each in recipes([gpu.target] * gpu.is_renamed)]
    steps = Instructions(snippets, "" if gpu.target == UNASSIGNED else gpu.target)
    assumed = verdict.ranking.gpu.target if verdict.step is NextStep.NAME_GPU else ""
    if (verdict.folder and not assumed) or not (origin.sources and origin.is_alone):
        return steps
    choice = origin.choice.or_else(verdict.ranking.results.gpu)
    options = ["--target", target] if (target := assumed or choice.option) else []
    options += ["--acl-version", str(choice.version)] * (choice.version != NEWEST)
    folder = "exported" + f"-{origin.number}" * (origin.number > 1)
    commands = (
        ["gemm-tuner", "train", *map(_argument, origin.sources), "-o", f"{folder}/{MODEL_FILE}"],
        ["gemm-tuner", "export", f"{folder}/{MODEL_FILE}", *options, "-o", folder],
    )
    return steps._replace(commands="\n".join(map(shlex.join, commands)), assumed_target=assumed)


def _argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
