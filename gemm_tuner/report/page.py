"""Writes a run as one HTML file that needs no network."""

from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gemm_tuner.acl.targets import parse_target
from gemm_tuner.files import replace_file, require_writable
from gemm_tuner.heuristic.baseline import gains
from gemm_tuner.heuristic.model import Model, load_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.acl_version import AclVersion
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.report import formats
from gemm_tuner.report.heat_map import LEVELS
from gemm_tuner.report.loading import loading
from gemm_tuner.report.section import Section, section
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.results.kind import Kind
from gemm_tuner.results.sources import Sources, load_observations, load_results
from gemm_tuner.results.table import Results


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

    A section draws the trees of its own model among `models`, else trees fitted for the purpose.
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
        paths, tables, recorded = [], [sources], []
    else:
        paths = list(map(Path, [sources] if isinstance(sources, str | Path) else sources))
        tables, recorded = load_results(paths), load_observations(paths)
    require_writable(path.parent)

    sections = []
    for results in tables:
        device = results.setup.device
        timeline = Timeline([each for each in recorded if each.setup.device == device])
        gain = gains(results, baseline, target=target, acl_version=acl_version)
        how_to_load = loading(paths, device, target, acl_version)
        model = _model_of(results, known) if len(gain.layers) else None
        sections.append(section(results, gain, model, timeline, how_to_load))
    replace_file(path, _render(sections))
    return path


def _model_of(results: Results, known: list[Model]) -> Model:
    kind = Kind.of(results.setup, results.timing)
    own = (model for model in known if Kind.of(model.setup, model.timing) == kind)
    return next(own, None) or train(results, evaluate=False, quick=True).model


def _render(sections: list[Section]) -> str:
    environment = Environment(
        loader=PackageLoader("gemm_tuner.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=formats.duration, counted=formats.counted)
    return environment.get_template("page.html").render(sections=sections, levels=LEVELS)
