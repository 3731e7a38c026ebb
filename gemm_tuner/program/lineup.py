"""The two files that make a program run one chosen config and local size for each layer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gemm_tuner.acl.launches.layers import Launched
from gemm_tuner.acl.mlgo.trees import KINDS, TreeKey
from gemm_tuner.acl.mlgo.write import format_mlgo
from gemm_tuner.acl.operators import Answers, declining
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key, tuner_keys
from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.export.answers import config_under, settle
from gemm_tuner.export.plan import TreePlan, as_acl_sees
from gemm_tuner.export.wishes import Wish
from gemm_tuner.heuristic.model import Winner
from gemm_tuner.journal.program_runs import Entry
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, layer_key
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.program.runs import Files


class Pick(NamedTuple):
    """What one layer runs."""

    config: Config
    lws: Size3  # of the GEMM kernel


Lineup = dict[int, Pick]  # by the layer's number; a layer that is missing runs as in the baseline
Group = tuple[int, ...]  # the layers of one shape and type, which share a leaf


def by_leaf(layers: Sequence[Layer]) -> list[Group]:
    groups: dict[tuple[Shape, DataType], list[int]] = defaultdict(list)
    for number, shape in enumerate(as_acl_sees([layer.shape for layer in layers])):
        groups[shape, layers[number].data_type].append(number)
    return list(map(tuple, groups.values()))


class Field:
    """A program's layers, with their finalists and what they run without our files."""

    def __init__(
        self, launched: Sequence[Launched], baseline: TunerTable, gpu: Gpu, entries: Iterable[Entry]
    ) -> None:
        self.launched, self._baseline, self._gpu = launched, baseline, gpu
        self.layers = [each.layer for each in launched]
        self.acls = {number: self._acls_pick(layer) for number, layer in enumerate(self.layers)}
        self.finalists: dict[Group, list[Lineup]] = {group: [] for group in by_leaf(self.layers)}
        self._sizes: dict[tuple[int, Config], Mapping[Role, Size3]] = {}
        group_of = {layer_key(self.layers[x]): group for group in self.finalists for x in group}
        for entry in entries:
            if group := group_of.get(layer_key(entry[0].experiment)):
                self._enter(group, entry)

    def _acls_pick(self, layer: Layer) -> Pick:
        assert layer.default_config
        x, y, z, *_ = self._baseline.rows[layer.tuner_key]
        return Pick(layer.default_config, (x, y, z))

    def _enter(self, group: Group, entry: Entry) -> None:
        """Only if one leaf gives every layer of the shape its part."""
        finalists, lineup = {layer_key(each.experiment): each for each in entry}, {}
        for number in group:
            if finalist := finalists.get(layer_key(self.layers[number])):
                config, sizes = finalist.experiment.config, finalist.local_sizes
                lineup[number] = Pick(config, sizes.get(Role.GEMM, self.acls[number].lws))
                self._sizes[number, config] = sizes
            else:
                lineup[number] = self.acls[number]
        wishes = self._wishes(group, lineup)
        answers = settle(declining(wishes[0].layer.data_type), wishes)
        if all(config_under(answers, wish) == wish.config for wish in wishes):
            self.finalists[group].append(lineup)

    def _wishes(self, group: Group, lineup: Lineup) -> list[Wish]:
        layers = ((self.layers[x], lineup.get(x, self.acls[x]).config) for x in group)
        return [
            Wish(x, self._gpu, x.default_config, Winner(x.shape, config, 1.0, x.variant))
            for x, config in layers
        ]

    def keys(self, number: int, config: Config) -> dict[Role, str]:
        layer = self.layers[number]
        seen = parse_gemm_key(layer.tuner_key)
        device = Device("", compute_units=seen.cores if seen else 0)
        return tuner_keys(layer.run_with(config), self._gpu.target, device, layer.tuner_key)

    def all_keys(self) -> set[str]:
        """Of the kernels that any finalist launches."""
        return {key for number, config in self._sizes for key in self.keys(number, config).values()}

    def local_sizes(self, number: int, pick: Pick) -> dict[Role, Size3]:
        """A helper kernel that ACL's choice launches too keeps its row, since layers share them."""
        keys, own = self.keys(number, pick.config), self._sizes.get((number, pick.config), {})
        helpers = (role for role in own if role in keys and keys[role] not in self._baseline.rows)
        return {**{role: own[role] for role in helpers}, Role.GEMM: pick.lws}

    def table(self, lineup: Lineup) -> TunerTable:
        table = self._baseline.only(self._baseline.rows)
        for number, pick in lineup.items():
            keys = self.keys(number, pick.config)
            for role, size in self.local_sizes(number, pick).items():
                table.set(keys[role], size)
        return table

    def files(self, lineup: Lineup) -> Files:
        pins: dict[DataType, dict[Shape, Answers]] = defaultdict(dict)
        for group in self.finalists:
            layer = self.layers[group[0]]
            answers = settle(declining(layer.data_type), self._wishes(group, lineup))
            pins[layer.data_type][as_acl_sees([layer.shape])[0]] = answers
        trees = {
            TreeKey(self._gpu.target, data_type, kind): tree
            for data_type, own in pins.items()
            for kind, tree in zip(
                KINDS, TreePlan.empty(data_type).pinning(own).trees(), strict=True
            )
        }
        return Files(format_mlgo(trees, {self._gpu.target: 1}).encode(), self.table(lineup))
