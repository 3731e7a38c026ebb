"""What ACL would run for each layer, given a .mlgo file."""

import logging
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gemm_tuner.acl.mlgo.ask import ask, explain_paths
from gemm_tuner.acl.mlgo.trees import KINDS, Mlgo
from gemm_tuner.acl.operators import NATIVE, Answers, Decider, Decision, deciding_trees, decision
from gemm_tuner.acl.targets import FIFTH_GEN, Gpu, known_targets
from gemm_tuner.acl.tuner_csv import is_tuner_csv
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.files.cells import text
from gemm_tuner.files.limits import MAX_LINES
from gemm_tuner.files.sheet import Sheet
from gemm_tuner.inputs.layers import LayerSource, read_layers
from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Strategy

log = logging.getLogger(__name__)

Layers = LayerSource | Iterable[LayerSource]


def query(
    path: str | Path,
    layers: Layers,
    target: str | None = None,
    raw: bool = False,
    *,
    explain: bool = False,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    matmul: bool = False,
    acl_version: str | None = None,
) -> pd.DataFrame:
    """One row for each layer: what ACL would run, or with `raw` the four trees' own answers.

    Without a `target`, it comes from the `target` column of a shapes CSV, from a tuner CSV's keys,
    or from the .mlgo file if that knows only one GPU. `explain` adds the column `path`.
    """
    version, file = AclVersion.parse(acl_version), TuningFile(path)
    mlgo = file.trees
    found = read_layers(layers, data_type, dims, matmul=matmul)
    named = [target] * len(found) if target else _named_targets(layers, found)
    resolved = {name: file.target_named(name, version) for name in dict.fromkeys(named)}
    targets = [resolved[name] for name in named]
    gpus = [Gpu(name, version) for name in targets]
    answers = ask(mlgo, targets, found)
    frame = pd.DataFrame([layer.shape for layer in found], columns=Shape._fields)
    frame.insert(0, "target", targets)
    frame.insert(1, "data_type", [str(layer.data_type) for layer in found])
    if raw:
        frame[list(Answers._fields)] = list(map(_raw_cells, answers))
    else:
        outcomes = list(map(_with_default, map(decision, answers, found, gpus), found, gpus))
        frame["variant"] = [str(layer.variant) for layer in found]
        frame = frame.join(_outcome_columns(outcomes))
        _warn_of_unused_trees(mlgo, path, gpus, found)
        if failing := sum(each.decided_by is Decider.ERROR for each in outcomes):
            log.warning("%s makes ACL fail on %d of these layers: see `note`", path, failing)
    if explain:
        every_tree = [set(KINDS.values())] * len(found)
        shown = every_tree if raw else list(map(deciding_trees, answers, found, gpus))
        frame["path"] = explain_paths(mlgo, targets, found, shown)
    return frame


def _warn_of_unused_trees(
    mlgo: Mlgo, path: str | Path, gpus: list[Gpu], layers: list[Layer]
) -> None:
    for gpu in dict.fromkeys(gpus):
        if gpu.target not in (*known_targets(gpu.version), FIFTH_GEN):
            log.warning("ACL %s calls no GPU %r, so it never asks for it", gpu.version, gpu.target)
        asked = {x.data_type for x, each in zip(layers, gpus, strict=True) if each == gpu}
        held = {key.data_type for key in mlgo if key.target == gpu.target}
        if held and (missing := ", ".join(sorted(asked - held))):
            log.warning("%s has no %s tree for %r", path, missing, gpu.target)


def _named_targets(sources: Layers, layers: list[Layer]) -> list[str]:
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
    configs = map(answers.config, Strategy)
    return [
        str(answers.strategy or ""),
        *(" ".join(map(str, config.fields)) if config else "" for config in configs),
    ]


def _with_default(result: Decision, layer: Layer, gpu: Gpu) -> Decision:
    """Where ACL decides, adds what it runs if that is known, and else says that it is not."""
    if result.decided_by is not Decider.ACL or (result.note and not result.strategy):
        return result
    key = parse_gemm_key(layer.tuner_key)
    seen = layer.default_config if not key or key.target == gpu.target else None
    config, note = None, "ACL takes a config from its built-in tables, which we do not reproduce"
    if result.strategy is NATIVE and layer.data_type.is_float:
        config, note = Config(NATIVE, 1, 1, 1), "float native has no tables, and runs 1×1×1"
    elif seen and result.strategy in (None, seen.strategy):
        config, note = seen, "ACL's own choice, as its tuner CSV records it"
    strategy = config.strategy if config else result.strategy
    return Decision(Decider.ACL, config, strategy, "; ".join(filter(None, (result.note, note))))


def _outcome_columns(outcomes: list[Decision]) -> pd.DataFrame:
    fields = Config._fields[1:]
    rows = [each.config[1:] if each.config else [None] * len(fields) for each in outcomes]
    frame = pd.DataFrame(rows, columns=fields, dtype="Int64")
    frame.insert(0, "decided_by", [str(each.decided_by) for each in outcomes])
    frame.insert(1, "strategy", [str(each.strategy or "") for each in outcomes])
    frame["note"] = [each.note for each in outcomes]
    return frame
