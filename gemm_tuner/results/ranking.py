"""One table with its winners decided, which every later step shares."""

from dataclasses import dataclass

import pandas as pd

from gemm_tuner.acl.targets import Gpu, GpuChoice
from gemm_tuner.problem.geometry import Role, size_text
from gemm_tuner.results.evidence import baseline_gpu, evidence_of
from gemm_tuner.results.raced import without_doubles
from gemm_tuner.results.sources import Sources, load_one
from gemm_tuner.results.table import Results
from gemm_tuner.results.winners import Winners, decide, ties_of

_EXTRA_COLUMNS = ["name", "config", "ties", "kept_default"]


@dataclass(frozen=True)
class Ranking:
    results: Results
    gpu: Gpu  # whose own choices are the baseline
    by_type: list[Winners]  # one for each data type that has rows


def rank(sources: Ranking | Sources, choice: GpuChoice | None = None) -> Ranking:
    """What `choice` leaves open is as `tune` was told."""
    if isinstance(sources, Ranking):
        return sources
    results = without_doubles(load_one(sources))
    gpu = baseline_gpu((choice or results.gpu).or_else(results.gpu), results.setup.device)
    return Ranking(results, gpu, list(map(decide, evidence_of(results, gpu))))


def winners(sources: Ranking | Sources) -> pd.DataFrame:
    """Each layer's chosen row of the results' `frame`, with four more columns.

    They are `name`, `config` (a Config), `ties` (a tuple of the other Configs within noise,
    fastest first) and `kept_default` (ACL's own choice was not beaten beyond noise). Layers with
    one shape share a leaf, so they get the config that suits them best together. A layer has no row
    if that config was not measured on it, or if nothing that ACL obeys ran.
    """
    ranking = rank(sources)
    if not ranking.by_type:
        frame = ranking.results.frame
        return frame.reindex(columns=[*frame.columns, *_EXTRA_COLUMNS])
    return pd.concat(map(_winner_rows, ranking.by_type), ignore_index=True)


def _winner_rows(chosen: Winners) -> pd.DataFrame:
    evidence = chosen.evidence
    frame = evidence.frame.iloc[list(chosen.rows.values())].reset_index(drop=True)
    raced = [evidence.raced.get(number) for number in chosen.rows]
    if any(raced):
        rows = list(zip(raced, frame["time_us"], frame["gemm_lws"], strict=True))
        frame["time_us"] = [x.time_us if x else time_us for x, time_us, _ in rows]
        frame["gemm_lws"] = [
            size_text(x.local_sizes[Role.GEMM]) if x else lws for x, _, lws in rows
        ]
    extras = []
    for number, row in chosen.rows.items():
        layer = evidence.layers[number]
        ties = tuple(evidence.config_at(x) for x in ties_of(evidence, number, row) if x != row)
        kept_default = bool(row == evidence.default_rows[number])
        extras.append((layer.name, evidence.config_at(row), ties, kept_default))
    return frame.join(pd.DataFrame(extras, columns=_EXTRA_COLUMNS))
