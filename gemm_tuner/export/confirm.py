"""Whether ACL used a .mlgo file, judged by the tuner CSV of a run that loaded it."""

import logging
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from gemm_tuner.acl.file_names import TUNER_FILE
from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.operators import Decision, decision
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuner_csv.layers import Reading, read_readings
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.export.diagnosis import name_problem
from gemm_tuner.inputs.models.dims import BATCH, Dims, combinations, refuse_unknown
from gemm_tuner.problem.experiment import Shape, layer_key

log = logging.getLogger(__name__)

_COLUMNS = [*Shape._fields, "data_type", "variant", "verdict", "ran", "file", "note", "key"]


class LayerVerdict(StrEnum):
    TAKEN = "taken"
    IGNORED = "ignored"
    LEFT_TO_ACL = "left_to_acl"
    MIXED = "mixed"  # the CSV also has this layer with the file's config, from another run


@dataclass(frozen=True, repr=False)
class Confirmation:
    layers: pd.DataFrame  # one row for each GEMM key
    problem: str  # empty if ACL ran the file's config wherever the file gives one

    def __repr__(self) -> str:
        return f"<Confirmation: {self}>"

    def __str__(self) -> str:
        counts = self.layers["verdict"].value_counts()
        parts = (f"{counts[v]} {v.replace('_', ' ')}" for v in LayerVerdict if v in counts)
        return f"{len(self.layers)} layers: {', '.join(parts).replace('acl', 'ACL')}"


def confirm(
    mlgo_path: str | Path,
    tuner_path: str | Path,
    *,
    dims: Dims | None = None,
    acl_version: str | None = None,
) -> Confirmation:
    """Compares the config in each GEMM key with what the file gives that layer.

    `dims` may give the `batch` of NHWC convolutions, which most of their keys leave out.
    """
    version, mlgo = AclVersion.parse(acl_version), read_mlgo(mlgo_path)
    if version.is_unread:
        log.warning("%s", version.caveat)
    refuse_unknown(dims or {}, [BATCH])
    batches = combinations(Path(tuner_path), dims or {}, known=[BATCH], needed=[])
    readings = [x for each in batches for x in read_readings(tuner_path, each.get(BATCH))]
    readings += [each._replace(layer=other) for each in readings for other in each.others]
    given = Path(mlgo_path).resolve()
    if Path(tuner_path).resolve() == (given if given.is_dir() else given.parent) / TUNER_FILE:
        log.warning("%s may be the one that we exported. Give a new CSV that ACL wrote", TUNER_FILE)
    answers = ask(mlgo, [each.target for each in readings], [each.layer for each in readings])
    judged: dict[str, tuple[Reading, Decision]] = {}
    for reading, answer in zip(readings, answers, strict=True):
        key = reading.layer.tuner_key
        unrecorded = replace(reading.layer, default_config=None)  # that may be the file's config
        result = decision(answer, unrecorded, Gpu(reading.target, version))
        # Where a key fits several layers, the file's own config in it tells which.
        if key not in judged or (_is_taken(reading, result) and not _is_taken(*judged[key])):
            judged[key] = reading, result
    taken = {_identity(pair[0]) for pair in judged.values() if _is_taken(*pair)}
    rows = [_row(*pair, _identity(pair[0]) in taken) for pair in judged.values()]
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    problem = name_problem(mlgo, judged) or _problem(frame["verdict"].tolist())
    return Confirmation(frame, problem)


def _is_taken(reading: Reading, result: Decision) -> bool:
    return result.config == reading.layer.default_config


def _identity(reading: Reading) -> object:
    return reading.target, layer_key(reading.layer)


def _row(reading: Reading, result: Decision, taken_in_some_run: bool) -> list[object]:
    layer = reading.layer
    if result.config is None:
        verdict = LayerVerdict.LEFT_TO_ACL
    elif _is_taken(reading, result):
        verdict = LayerVerdict.TAKEN
    else:
        verdict = LayerVerdict.MIXED if taken_in_some_run else LayerVerdict.IGNORED
    notes = [result.note] if result.note else []
    if verdict is LayerVerdict.IGNORED and result.config and result.config.export_image:
        notes.append("ACL refuses an image that the device cannot make")
    if verdict is not LayerVerdict.TAKEN:
        notes += (f"assumed {assumption}" for assumption in reading.assumptions)
    texts = layer.data_type, layer.variant, verdict, layer.default_config, result.config or ""
    return [*layer.shape, *map(str, texts), "; ".join(notes), layer.tuner_key]


def _problem(verdicts: list[str]) -> str:
    if ignored := verdicts.count(LayerVerdict.IGNORED):
        return (
            f"ACL ignored the file for {ignored} of {len(verdicts)} layers. "
            "Was this very file loaded, and before they were configured?"
        )
    if LayerVerdict.MIXED in verdicts:
        return "the CSV has rows from several runs. Let ACL write a new one, loading no older CSV"
    if LayerVerdict.TAKEN not in verdicts:
        return "the file gives none of these layers a config, so nothing shows that ACL loaded it"
    return ""
