"""Lays the verdicts of `tune` out for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from itertools import chain

import pandas as pd

from gemm_tuner.export.summary import ExportSummary
from gemm_tuner.files.screen import WIDTH, Passage, clipped, counted, fitted, width_of, wrapped
from gemm_tuner.files.text_table import text_table
from gemm_tuner.inputs.networks import model_of
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.report.formats import duration, speedup_text
from gemm_tuner.report.verdict import Finding, NextStep, Verdict
from gemm_tuner.results.table import SHAPE_COLUMNS

BEST_LAYERS, FEW_NETWORKS, FEW_REASONS = 5, 5, 2
_DEVICE_LINES, _CLOSING_LINES = 4, 7  # the most that cannot be left out, with one warning


class Rank(IntEnum):
    """What a full screen loses last comes first."""

    WARNING = auto()
    BASIS = auto()
    NETWORK = auto()
    CLAIMS = auto()
    PROGRAM = auto()
    REASON = auto()
    LAYER = auto()
    REACH = auto()
    GAP = auto()


_GAP = Passage("", Rank.GAP)


def summary(
    verdicts: Sequence[Verdict], exports: Sequence[ExportSummary], written: str, height: int
) -> str:
    """`written` tells of the files."""
    passages: list[Passage] = []
    shown = verdicts[: (height - _CLOSING_LINES) // _DEVICE_LINES]
    for verdict in shown:
        passages += _gain(verdict, is_alone=len(verdicts) == 1)
        passages.append(_GAP)
    if len(verdicts) == 1:
        passages += (*_layers(verdicts[0]), _GAP)
    elif more := len(verdicts) - len(shown):
        passages.append(Passage(f"And {counted(more, 'more device')}."))
    warnings = dict.fromkeys(chain(*(x.warnings for x in verdicts), *(x.warnings for x in exports)))
    passages += (Passage(wrapped(f"Warning: {each}", 2), Rank.WARNING) for each in warnings)
    step = min((verdict.step for verdict in verdicts), key=_urgency)
    how = f" as {guide.name} shows" if (guide := exports[0].guide_path) else ""
    action = step.replace("load the files", f"load the files{how}")
    return fitted([*passages, Passage(written), Passage(wrapped(f"Next: {action}."))], height)


def details(verdict: Verdict) -> str:
    """What the summary has no room for."""
    layers = verdict.layers
    columns = _columns(layers) | {"Variant": [*layers["variant"]], "Reason": [*layers["reason"]]}
    networks = (f"{name}: {verdict.gain_text(x)}" for name, x in verdict.gains.networks.items())
    notes = (f"Note: {note}" for note in verdict.ranking.results.notes)
    return "\n".join([verdict.device, _table(columns), *networks, *notes])


def _urgency(step: NextStep) -> tuple[bool, int]:
    return step is NextStep.KEEP, list(NextStep).index(step)


def _gain(verdict: Verdict, is_alone: bool) -> Iterator[Passage]:
    yield Passage(_device(verdict))
    if is_alone:
        yield _GAP
    if verdict.provisional:
        yield Passage(f"{verdict.provisional}.")
    interval = f" (95% interval {verdict.interval})" * bool(verdict.interval)
    yield Passage(wrapped(f"{verdict.headline}{interval}."))
    if verdict.basis:
        yield Passage(wrapped(f"{verdict.basis}.", 2), Rank.BASIS)
    if program := verdict.program:
        yield Passage(program.table, Rank.PROGRAM)
        yield Passage(wrapped(f"{program.uptake_text}.", 2), Rank.PROGRAM)
    elif rows := _networks(verdict):
        for line in text_table(rows, margin=2).splitlines():
            yield Passage(line, Rank.NETWORK)


def _device(verdict: Verdict) -> str:
    if not (effort := verdict.ranking.results.course.effort):
        return clipped(verdict.device, WIDTH)
    verb = "Timed" if effort.is_live else "Replayed"
    work = f"{verb} {effort.measured:,} of {effort.candidates:,} candidates"
    return clipped(f"{work} in {effort.seconds:.1f} s on {verdict.device}", WIDTH)


def _networks(verdict: Verdict) -> list[tuple[str, str]]:
    """Each by itself where they are few, else each model's sizes together, else all together."""
    networks, groups = verdict.gains.networks, defaultdict(list)
    for name, gain in networks.items():
        groups[name if len(networks) <= FEW_NETWORKS else model_of(name)].append(gain)
    noun = "size"
    if len(groups) > FEW_NETWORKS:
        groups, noun = defaultdict(list, {"By network": [*networks.values()]}), "network"
    rows = []
    for name, gains in groups.items():
        text = verdict.gain_text(gains[0])
        if len(gains) > 1:
            known = sum(gain.compared > 0 for gain in gains)
            share = f"{known:,} of " * (known < len(gains)) + counted(len(gains), noun)
            if partial := sum(gain.is_partial for gain in gains):
                share += f", {partial:,} compared only in part"
            text = f"{verdict.range_of(gains)}, over {share}" if known else text
        rows.append((clipped(name, WIDTH // 2, keeps_end=True), text))
    return rows


def _layers(verdict: Verdict) -> Iterator[Passage]:
    layers = verdict.layers
    saving = layers[layers["saved_us"] > 0]
    best = saving.nlargest(BEST_LAYERS, "saved_us")
    yield Passage(f"{verdict.claims}.", Rank.CLAIMS)
    if len(best) and verdict.finding is Finding.FASTER:
        columns = _columns(best)
        if names := columns.pop("Layer", None):
            room = WIDTH - 2 - max(map(width_of, _table(columns).splitlines()))
            columns = {"Layer": [clipped(x, max(room, 5), keeps_end=True) for x in names]} | columns
        heading, first, *others = (clipped(x, WIDTH) for x in _table(columns).splitlines())
        caption = "These save most:\n" * (len(best) < len(saving))
        yield from (Passage(x, Rank.LAYER) for x in (f"{caption}{heading}\n{first}", *others))
    reasons = layers.loc[~layers["is_claimed"], "reason"].str.partition(";")
    for reason, count in reasons[0].value_counts()[:FEW_REASONS].items() if len(reasons) else ():
        yield Passage(wrapped(f"{count:,} left to ACL: {reason}.", 2), Rank.REASON)
    if len(reaches := verdict.ranking.results.course.reach) == 1 and not reaches[0].is_little:
        yield Passage(wrapped(f"{reaches[0]}.", 2), Rank.REACH)


def _columns(layers: pd.DataFrame) -> dict[str, list[str]]:
    gains = zip(layers["speedup"], layers["beyond_noise"], strict=True)
    columns = {
        "Layer": layers["name"].tolist(),
        "M,N,K,B": [str(Shape(*sizes)) for sizes in layers[SHAPE_COLUMNS].to_numpy().tolist()],
        "Type": layers["data_type"].tolist(),
        "Saved": [duration(x) if x > 0 else "" for x in layers["saved_us"]],
        "Gain": [speedup_text(x) if is_clear else "" for x, is_clear in gains],
        "Best config": ["" if pd.isna(x) is True else str(x) for x in layers["config"]],
    }
    if not any(columns["Layer"]):
        del columns["Layer"]
    if len(set(columns["Type"])) == 1:
        del columns["Type"]
    return columns


def _table(columns: dict[str, list[str]]) -> str:
    right = [number for number, name in enumerate(columns) if name in ("Saved", "Gain")]
    return text_table([[*columns], *zip(*columns.values(), strict=True)], right, margin=2)
