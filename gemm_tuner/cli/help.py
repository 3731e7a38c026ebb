"""Lays out --help. Typer groups commands and options only with rich, which is slow to import."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar

from typer.core import TyperArgument, TyperCommand, TyperGroup

# Each is a module of this package with a function, or a Typer group, named `command`.
COMMAND_GROUPS = {
    "The main job": {
        "tune": "Make a network's GEMMs faster, and write the files for ACL.",
        "verify": "Time your program with and without the files.",
    },
    "Before tuning": {
        "devices": "List the OpenCL devices.",
        "shapes": "List a model's GEMMs.",
    },
    "Tuning files": {
        "query": "Show what ACL would run for each shape.",
        "confirm": "Check that ACL obeyed a file.",
        "train": "Fit a decision tree to measurements.",
        "export": "Write or merge the files for ACL.",
    },
    "Measuring by hand": {
        "sweep": "Time every config on every shape, in place of Arm's script.",
        "profile": "Time and verify single operations.",
    },
    "Reading measurements": {
        "report": "Draw a run as one HTML page.",
        "results": "Print each experiment as CSV.",
        "compare": "Compare two runs, or two .mlgo files.",
        "stats": "Show where the kernel time went.",
    },
}


class Commands(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, commands in COMMAND_GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:7}", text) for name, text in commands.items()])
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """They stand above the options."""


class PlainCommand(TyperCommand):
    """Shows an argument by its metavar alone. Newer Typers add braces and Python's types."""

    titles: ClassVar[Mapping[str, str]] = {}  # of groups of options, by the first one's name

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        title = "Options"
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                groups["Arguments"].append((str(parameter.metavar), parameter.help or ""))
            else:
                title = self.titles.get(str(parameter.name), title)
                groups[title] += filter(None, [parameter.get_help_record(ctx)])
        for title in sorted(groups, key=lambda title: title != "Arguments"):
            with formatter.section(title):
                formatter.write_dl(groups[title])
