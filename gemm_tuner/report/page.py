"""Writes a run as one HTML file that needs no network."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from gemm_tuner.acl.targets import parse_target
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.files.writing import replace_file, require_writable
from gemm_tuner.heuristic.model import MODEL_FILE, Model, load_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import CONFIG_FIELDS
from gemm_tuner.report import formats
from gemm_tuner.report.heat_map import LEVELS
from gemm_tuner.report.next_steps import loading
from gemm_tuner.report.section import Section, section
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.results.gains import Gains, gains
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.sources import DatedObservation, Sources, listed_paths, load_runs
from gemm_tuner.results.table import Results


class _Saved(NamedTuple):
    model: Model
    folders: tuple[Path, Path]  # its own, and the source: either may hold what was exported


def report(
    sources: Results | Sources,
    path: str | Path,
    *,
    models: Iterable[Model | str | Path] = (),
    baseline: str | Path | None = None,
    target: str | None = None,
    acl_version: str | None = None,
) -> Path:
    """One section for each kind of GPU, driver and runner. Returns the path.

    A section draws the trees of its own model among `models` or in its folder, else a quick fit.
    `baseline` is an old .mlgo file, which counts where ACL's defaults were not measured.
    """
    path = Path(path)
    # Else a slip such as `-o timings.csv` would replace the user's data.
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(expected("the report's path", "a file ending in .html", path))
    version = AclVersion.parse(acl_version)
    target = target and parse_target(target, version)
    known = [each if isinstance(each, Model) else load_model(each) for each in models]
    if isinstance(sources, Results):
        paths, runs = [], [(sources, list[DatedObservation]())]
    else:
        paths = listed_paths(sources)
        runs = load_runs(paths)
    require_writable(path.parent)

    if {_kind(each) for each in known} - {_kind(results) for results, _ in runs}:
        allowed = "one trained on the sources' device, driver and settings"
        raise InputError(expected("--model", allowed, "another"))
    saved = list(_saved_models(paths))
    sections = []
    all_gains = _gains([results for results, _ in runs], baseline, target, acl_version)
    for (results, recorded), gain in zip(runs, all_gains, strict=True):
        own = [each for each in saved if _kind(each.model) == _kind(results)]
        candidates = [*known, *(each.model for each in own)]
        given = next((each for each in candidates if _kind(each) == _kind(results)), None)
        model = given or _quick_model(results, gain)
        # Among several devices' sources, only a saved model tells which is whose.
        own_paths = paths if len(runs) == 1 else []
        folders = [*own_paths, *(folder for each in own for folder in each.folders)]
        how_to_load = loading(own_paths, folders, model, target, acl_version)
        timeline = Timeline(recorded)
        sections.append(section(results, gain, model, timeline, how_to_load, quick=not given))
    replace_file(path, _render(sections).encode(errors="replace"))
    return path


def _gains(
    tables: list[Results], baseline: str | Path | None, target: str | None, version: str | None
) -> list[Gains]:
    """An old file need fit only one of the devices. Each section names its own baseline."""
    found, refusals = [], []
    for results in tables:
        try:
            found.append(gains(results, baseline, target=target, acl_version=version))
        except InputError as error:
            refusals.append(error)
            found.append(gains(results))
    if len(refusals) == len(tables):
        raise refusals[0]
    return found


def _kind(measured: Model | Results) -> Provenance:
    return Provenance.of(measured.setup, measured.timing)


def _saved_models(paths: list[Path]) -> Iterator[_Saved]:
    """What `tune` left in its folders. The journal is the truth, so the page can do without."""
    for path in paths:
        for file in (path / MODEL_FILE, *sorted(path.glob(f"*/{MODEL_FILE}"))):
            with suppress(InputError):
                yield _Saved(load_model(file), (file.parent, path))


def _quick_model(results: Results, gain: Gains) -> Model:
    if gain.layers.empty:
        return Model(results.setup, results.timing, {})
    return train(results, evaluate=False, quick=True).model


def _render(sections: list[Section]) -> str:
    environment = Environment(
        loader=PackageLoader("gemm_tuner.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=formats.duration, counted=formats.counted)
    page = environment.get_template("page.html")
    return page.render(sections=sections, levels=LEVELS, config_fields=CONFIG_FIELDS)
