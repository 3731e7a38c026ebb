"""What ACL would run for each layer, with a .mlgo file or with none."""

import logging
from functools import cache
from pathlib import Path

import pandas as pd

from gemm_tuner.acl.mlgo.ask import ask, explain_paths
from gemm_tuner.acl.mlgo.trees import KINDS
from gemm_tuner.acl.operators import (
    Answers,
    Decider,
    Decision,
    config_that_runs,
    deciding_trees,
    decision,
)
from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, Gpu, known_targets, parse_target
from gemm_tuner.acl.tuner_csv import is_tuner_csv
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.files.cells import text
from gemm_tuner.files.limits import MAX_LINES
from gemm_tuner.files.sheet import Sheet
from gemm_tuner.inputs.layers import Inputs, LayerSources
from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.inputs.models.options import ModelOptions, Samples
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape

log = logging.getLogger(__name__)


def query(
    path: str | Path | None,
    layers: LayerSources,
    target: str | None = None,
    raw: bool = False,
    *,
    explain: bool = False,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    matmul: bool = False,
    fast_math: bool = False,
    inputs: Samples | None = None,
    acl_version: str | None = None,
) -> pd.DataFrame:
    """One row for each layer: what ACL would run, or with `raw` the four trees' own answers.

    With None for `path`, these are ACL's own choices. Without a `target`, it comes from the
    `target` column of a shapes CSV, from a tuner CSV's keys, or from the .mlgo file if that knows
    only one GPU. `explain` adds the column `path`.
    """
    if path is None and (raw or explain):
        raise InputError(expected("--raw and --explain", "a .mlgo file to show", "none"))
    version, file = AclVersion.parse(acl_version), None if path is None else TuningFile(path)
    if version.is_unread:
        log.warning("%s", version.caveat)
    mlgo, name_of = (file.trees, file.target_named) if file else ({}, _own_target)
    name_of = cache(name_of)
    given = Inputs(layers, ModelOptions.of(data_type, dims, matmul, fast_math, inputs))
    has_one_gpu = target or (file and file.sole_target)
    reader = Gpu(name_of(target, version) if has_one_gpu else UNASSIGNED, version)
    found = list(given.on(reader).layers)
    named = [target] * len(found) if target else _named_targets(layers, found)
    resolved = {name: name_of(name, version) for name in dict.fromkeys(named)}
    targets = [resolved[name] for name in named]
    gpus = [Gpu(name, version) for name in targets]
    answers = ask(mlgo, targets, found)
    frame = pd.DataFrame([layer.shape for layer in found], columns=Shape._fields)
    frame.insert(0, "target", targets)
    frame.insert(1, "data_type", [str(layer.data_type) for layer in found])
    if raw:
        frame[list(Answers._fields)] = list(map(_raw_cells, answers))
    else:
        outcomes = list(map(_outcome, answers, found, gpus))
        frame["variant"] = [str(layer.variant) for layer in found]
        frame = frame.join(_outcome_columns(outcomes))
        if file:
            _warn_of_unused_trees(file, gpus, found)
    if explain:
        every_tree = [set(KINDS.values())] * len(found)
        shown = every_tree if raw else list(map(deciding_trees, answers, found, gpus))
        frame["path"] = explain_paths(mlgo, targets, found, shown)
    return frame


def require_no_failure(frame: pd.DataFrame, path: str | Path | None) -> None:
    """Of what `query` returns."""
    if "decided_by" in frame and (failing := (frame["decided_by"] == Decider.ERROR).sum()):
        raise TunerError(
            f"{path} makes ACL fail on {failing} of these layers. The `note` column says why"
        )


def _own_target(given: str | None, version: AclVersion) -> str:
    if not given:
        raise InputError(expected("--target", "a GPU's name, such as g610, or a file", "neither"))
    name, is_renamed = parse_target(given, version)
    return FIFTH_GEN if is_renamed else name


def _warn_of_unused_trees(file: TuningFile, gpus: list[Gpu], layers: list[Layer]) -> None:
    for gpu in dict.fromkeys(gpus):
        if gpu.target not in (*known_targets(gpu.version), FIFTH_GEN):
            log.warning(
                "ACL %s knows no GPU named %r, so it ignores that part of the file",
                gpu.version,
                gpu.target,
            )
        asked = {x.data_type for x, each in zip(layers, gpus, strict=True) if each == gpu}
        held = {key.data_type for key in file.trees if key.target == gpu.target}
        if held and (missing := ", ".join(sorted(asked - held))):
            log.warning("%s has no %s tree for %r", file.path, missing, gpu.target)


def _named_targets(sources: LayerSources, layers: list[Layer]) -> list[str]:
    """Each layer's GPU, from the `target` column of a lone shapes file or from its tuner key."""
    source = sources[0] if isinstance(sources, list) and len(sources) == 1 else sources
    path = Path(source if isinstance(source, str | Path) else "")
    if path.suffix.lower() == ".csv" and path.is_file() and not is_tuner_csv(path):
        sheet = Sheet(path, (*Shape._fields, "target"), Shape._fields[:3], MAX_LINES)
        if "target" in sheet.header:
            return sheet.columns({"target": text})[1]["target"]
    keys = (parse_gemm_key(layer.tuner_key) for layer in layers)
    return [key.target if key else "" for key in keys]


def _raw_cells(answers: Answers) -> list[str]:
    _, *configs = answers
    return [
        str(answers.strategy or ""),
        *(" ".join(map(str, config.fields)) if config else "" for config in configs),
    ]


def _outcome(answers: Answers, layer: Layer, gpu: Gpu) -> Decision:
    result = decision(answers, layer, gpu)
    return result._replace(config=config_that_runs(result, layer, gpu))


def _outcome_columns(outcomes: list[Decision]) -> pd.DataFrame:
    fields = Config._fields[1:]
    rows = [each.config[1:] if each.config else [None] * len(fields) for each in outcomes]
    frame = pd.DataFrame(rows, columns=fields, dtype="Int64")
    frame.insert(0, "decided_by", [str(each.decided_by) for each in outcomes])
    frame.insert(1, "strategy", [str(each.strategy or "mmul") for each in outcomes])
    frame["note"] = [each.note for each in outcomes]
    return frame
