"""The entry point: finds the command, and turns our errors into messages and exit statuses."""

import gc
import io
import logging
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from gemm_tuner.cli.help import COMMAND_GROUPS, Commands, PlainCommand
from gemm_tuner.problem.errors import InputError, TunerError

COMMANDS = [name for group in COMMAND_GROUPS.values() for name in group]


def _print_version(wanted: bool) -> None:
    if wanted:
        from gemm_tuner.runners.opencl.versions import version_lines

        print(*version_lines(), sep="\n")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Show the versions of gemm-tuner, its kernels and the drivers.",
        ),
    ] = False,
) -> None:
    """Tune a network's GEMMs for a Mali GPU, and write the files that Arm Compute Library (ACL)
    loads. Start with: gemm-tuner tune -g MODEL
    """


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        cls=Commands,
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,  # importing rich would double the time to print help
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"gemm_tuner.cli.{name}")
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name)
        else:
            settings: dict[str, Any] = {"cls": PlainCommand, **getattr(module, "SETTINGS", {})}
            app.command(name, **settings)(module.command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # CSV must not depend on the locale, and a path keeps its bytes, so that it can be pasted.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    log = logging.getLogger("gemm_tuner")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        build_app(sys.argv[1:])(prog_name="gemm-tuner")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (TunerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # or leaving would spend a tenth of a second collecting the libraries' objects
