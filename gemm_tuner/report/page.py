"""Writes a run as one HTML file that needs no network."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.files.names import MODEL_FILE
from gemm_tuner.files.screen import counted
from gemm_tuner.files.writing import replace_file, require_writable
from gemm_tuner.heuristic.model import Model, load_model
from gemm_tuner.heuristic.train import fit
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.report.formats import duration
from gemm_tuner.report.origin import origins
from gemm_tuner.report.section import Section, section
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.report.verdict import judge
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.ranking import Ranking, rank
from gemm_tuner.results.sources import Sources, listed_paths, load_runs
from gemm_tuner.results.table import Results


class _Saved(NamedTuple):
    model: Model
    folders: tuple[Path, Path]  # its own, and the source: either may hold what was exported


def report(
    sources: Sources,
    path: str | Path,
    *,
    models: Iterable[Model | str | Path] = (),
    baseline: str | Path | None = None,
    target: str | None = None,
    acl_version: str | None = None,
) -> Path:
    """One section for each kind of GPU, driver and runner. Returns the path.

    A section draws the trees of its own model among `models` or in its folder, else fits them.
    `baseline` is an old .mlgo file, to state the gain against instead of ACL's own choices.
    """
    path = Path(path)
    # Else a slip such as `-o timings.csv` would replace the user's data.
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(expected("the report's path", "a file ending in .html", path))
    choice = GpuChoice.parse(target, acl_version)
    known = [each if isinstance(each, Model) else load_model(each) for each in models]
    paths, runs = listed_paths(sources), load_runs(sources)
    require_writable(path.parent)

    if {_kind(each) for each in known} - {_kind(results) for results, _ in runs}:
        allowed = "one trained on the sources' device, driver and settings"
        raise InputError(expected("--model", allowed, "another"))
    saved = list(_saved_models(paths))
    sections, refusals = [], []
    tables = [results for results, _ in runs]
    for (results, recorded), origin in zip(runs, origins(tables, paths, choice), strict=True):
        ranking = rank(results, choice)
        own = [each for each in saved if _kind(each.model) == _kind(results)]
        offered = [*known, *(each.model for each in own)]
        given = next((each for each in offered if _kind(each) == _kind(results)), None)
        model = given or _fitted_model(ranking)
        folders = [*origin.sources, *(folder for each in own for folder in each.folders)]
        folder = next((each for each in folders if (each / MLGO_FILE).is_file()), None)
        try:
            verdict = judge(ranking, model, folder, choice, baseline)
        except InputError as error:  # an old file need fit only one of the devices
            refusals.append(error)
            verdict = judge(ranking, model, folder, choice)
        sections.append(section(verdict, model, Timeline(recorded), origin))
    if len(refusals) == len(runs):
        raise refusals[0]
    return write_page(sections, path)


def _kind(measured: Model | Results) -> Provenance:
    return Provenance.of(measured.setup, measured.timing)


def _saved_models(paths: list[Path]) -> Iterator[_Saved]:
    """What `tune` left in its folders. The journal is the truth, so the page can do without."""
    for path in paths:
        for file in (path / MODEL_FILE, *sorted(path.glob(f"*/{MODEL_FILE}"))):
            with suppress(InputError):
                yield _Saved(load_model(file), (file.parent, path))


def _fitted_model(ranking: Ranking) -> Model:
    if not any(each.rows for each in ranking.by_type):
        return Model(ranking.results.setup, ranking.results.timing, {})
    return fit(ranking).model


def write_page(sections: list[Section], path: Path) -> Path:
    environment = Environment(
        loader=PackageLoader("gemm_tuner.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a template runs once, so folding its constants costs more than it saves
    )
    environment.filters.update(duration=duration, counted=counted, sentence=_sentence)
    text = environment.get_template("page.html").render(sections=sections)
    replace_file(path, text.encode(errors="replace"))
    return path


def _sentence(phrase: str) -> list[str]:
    """One of the terminal's phrases, in parts. Every other part is a command or an option."""
    sentence = f"{phrase[:1].upper()}{phrase[1:]}.".replace("`", "")
    return re.split(r"(gemm-tuner \w+|--via [\w:/]+|--\w+)", sentence)
