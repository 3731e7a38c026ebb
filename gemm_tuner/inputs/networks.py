"""Which network each layer belongs to, among several inputs and over several runs."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gemm_tuner.files.text_files import readable
from gemm_tuner.inputs.tuner_twins import merge_twins
from gemm_tuner.problem.experiment import Layer, layer_key

_SCENARIO = re.compile(r" \S+=\d.*")


class Origin(Struct, frozen=True, omit_defaults=True):
    """What a network is named after, where the user did not name it."""

    file: str  # absolute, or a shipped network's name
    scenario: str = ""  # the values of its dynamic dimensions, such as `seq=128`
    is_counted: bool = True  # a tuner CSV does not tell how often a layer runs


class Networks(NamedTuple):
    layers: Sequence[Layer]
    origins: Mapping[str, Origin] = {}  # by `Layer.network`


def file_of(path: Path) -> str:
    """Links stay as they are, since their targets may have no telling names."""
    return readable(os.path.abspath(path))  # noqa: PTH100


def of_scenarios(
    file: str, scenarios: Mapping[str, Sequence[Layer]], is_counted: bool = True
) -> Networks:
    """Scenarios are alternatives, so each is a network of its own."""
    names = {scenario: _name(PurePath(file).stem, scenario) for scenario in scenarios}
    layers = [replace(x, network=names[each]) for each in scenarios for x in scenarios[each]]
    return Networks(layers, {names[each]: Origin(file, each, is_counted) for each in scenarios})


def of_list(file: str, layers: Sequence[Layer]) -> Networks:
    """The user's names for networks stay, unless they only repeat the file's."""
    own = {"", PurePath(file).stem} & {layer.network for layer in layers}
    return Networks(layers, dict.fromkeys(own, Origin(file)))


def joined(parts: Sequence[Networks]) -> Networks:
    """The inputs of one run. Every row stays, but for a tuner CSV's that another input counts."""
    parts = _named_apart(parts) if len(parts) > 1 else parts
    origins = {name: origin for part in parts for name, origin in part.origins.items()}
    return _without_doubles(Networks([x for part in parts for x in part.layers], origins))


def latest(runs: Sequence[Networks]) -> Networks:
    """A later run replaces what an earlier one said of a layer, so resuming doubles no count."""
    uses: dict[object, list[Layer]] = {}
    origins: dict[str, Origin] = {}
    runs = list(_moves_followed(runs))
    are_alike = len({pair for run in runs for pair in run.origins.items()}) == 1
    for run in runs if are_alike else _named_apart(runs):
        noted: dict[object, list[Layer]] = defaultdict(list)
        for layer in run.layers:
            noted[layer_key(layer), layer.network].append(layer)
        uses |= noted
        origins.update(run.origins)
    return _without_doubles(Networks([x for group in uses.values() for x in group], origins))


def total_counts(layers: Iterable[Layer]) -> Counter[object]:
    """By `layer_key`. Networks add up, but a model's scenarios are alternatives."""
    counts: Counter[tuple[object, str]] = Counter()
    for layer in layers:
        counts[layer_key(layer), layer.network] += layer.count
    most: Counter[tuple[object, str]] = Counter()
    for (key, network), count in counts.items():
        use = key, model_of(network)
        most[use] = max(most[use], count)
    totals: Counter[object] = Counter()
    for (key, _), count in most.items():
        totals[key] += count
    return totals


def model_of(network: str) -> str:
    """The name without its scenario."""
    return _SCENARIO.sub("", network)


def _name(label: str, scenario: str) -> str:
    return f"{label} {scenario}".strip()


def _named_apart(parts: Sequence[Networks]) -> list[Networks]:
    labels = _labels({origin.file for part in parts for origin in part.origins.values()})

    def renamed(part: Networks) -> Networks:
        names = {old: _name(labels[o.file], o.scenario) for old, o in part.origins.items()}
        layers = [replace(x, network=names.get(x.network, x.network)) for x in part.layers]
        return Networks(layers, {names[old]: origin for old, origin in part.origins.items()})

    return [renamed(part) for part in parts]


def _labels(files: Iterable[str]) -> dict[str, str]:
    """Each file's stem, with its suffix or as many of its folders as tell it from its namesakes."""
    namesakes = defaultdict(list)
    for file in files:
        namesakes[PurePath(file).stem].append(file)
    labels: dict[str, str] = {}
    for group in namesakes.values():
        forms = zip_longest(*map(_forms, group), fillvalue="")
        distinct = (names for names in forms if len(set(names) - {""}) == len(group))
        labels.update(zip(group, next(distinct, group), strict=True))
    return labels


def _forms(file: str) -> Iterator[str]:
    path = PurePath(file)
    for folder in path.parents:
        yield str(path.relative_to(folder).with_name(path.stem))
        yield str(path.relative_to(folder))


def _moves_followed(runs: Iterable[Networks]) -> Iterator[Networks]:
    """A file with the name and the layers of an earlier run's is that one, moved or copied."""
    earlier: dict[object, str] = {}
    for run in runs:
        contents = defaultdict(set)
        for layer in run.layers:
            if origin := run.origins.get(layer.network):
                contents[origin.file].add((layer_key(layer), layer.count, origin.scenario))
        marks = {file: (PurePath(file).stem, frozenset(rows)) for file, rows in contents.items()}
        files = {file: file for file in marks}
        for file, mark in marks.items():
            if file not in earlier.values() and earlier.get(mark, file) not in files.values():
                files[file] = earlier[mark]
        earlier = {mark: files[file] for file, mark in marks.items()} | earlier
        origins = {n: replace(o, file=files.get(o.file, o.file)) for n, o in run.origins.items()}
        yield Networks(run.layers, origins)


def _without_doubles(networks: Networks) -> Networks:
    uncounted = {name for name, origin in networks.origins.items() if not origin.is_counted}
    return networks._replace(layers=merge_twins(networks.layers, uncounted))
