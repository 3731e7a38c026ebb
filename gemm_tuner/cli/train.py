"""The `train` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import SourcesArgument, VerboseOption
from gemm_tuner.files.names import MODEL_FILE
from gemm_tuner.files.writing import require_writable
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import TunerMode

log = logging.getLogger(__name__)


def command(
    sources: SourcesArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL.json", help="The model to write.")
    ] = Path(MODEL_FILE),
    mode: Annotated[
        TunerMode | None,
        typer.Option(
            "-m",
            "--mode",
            case_sensitive=False,
            help="Give off if you run ACL without its tuner: configs then rank untuned.",
        ),
    ] = None,
    depth: Annotated[
        int, typer.Option("--depth", metavar="N", min=1, help="Levels of the tree to print.")
    ] = 4,
    keep_caveats: Annotated[
        bool,
        typer.Option("--keep-caveats", help="Also use times that ACL's operators will not match."),
    ] = False,
    verbose: VerboseOption = False,
) -> None:
    """Fit a decision tree to measurements, and cross-validate it."""
    # Else a slip such as `-o out/journal.jsonl` would replace the user's measurements.
    if output.is_dir() or (output.is_file() and output.suffix.lower() != ".json"):
        raise InputError(expected("-o", "a new file, or a .json file to replace", output))
    if output.resolve() in map(Path.resolve, sources):
        raise InputError(expected("-o", "a file that is not among the sources", output))
    require_writable(output.parent)

    from gemm_tuner.heuristic.model import save_model
    from gemm_tuner.heuristic.text import training_lines
    from gemm_tuner.heuristic.train import train

    training = train(sources, mode=mode, keep_caveats=keep_caveats)
    save_model(training.model, output)
    for note in training.notes:
        log.info("%s", note)
    print("\n".join(training_lines(training, depth)), end="")
    log.info("Wrote %s. `gemm-tuner export` turns it into ACL's files.", output)
