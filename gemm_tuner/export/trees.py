"""The trees for each GPU and data type, and the proof that ACL will obey them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gemm_tuner.acl.features import feature_matrix
from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.trees import KINDS, Mlgo, TreeKey, Value
from gemm_tuner.acl.mlgo.write import Fork
from gemm_tuner.acl.operators import Decider, Decision, acls_choice, decision
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export.answers import Wish, answer_tree, answers_to_run
from gemm_tuner.export.forks import AnswerTree, answers_for, project
from gemm_tuner.export.summary import NotExported
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.routing import routing_tree
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType, Layer
from gemm_tuner.problem.rules import clamp


@dataclass(frozen=True)
class TreeSet:
    """What one model says of one data type."""

    model: Model
    gpu: Gpu
    data_type: DataType
    wishes: Sequence[Wish]  # the model's winners in order, then its other layers
    plan: AnswerTree

    @property
    def device(self) -> Device:
        return self.model.setup.device

    @property
    def heuristic(self) -> Heuristic:
        return self.model.heuristics[self.data_type]

    def trees(self) -> dict[TreeKey, Fork[Value] | Value]:
        """Without the config trees that always decline. The type tree shows that we were here."""
        declining = answers_to_run(None, self.data_type)
        return {
            TreeKey(self.gpu.target, self.data_type, kind): tree
            for index, (kind, strategy) in enumerate(KINDS.items())
            if (tree := project(self.plan, index)) != declining[index] or not strategy
        }

    def planned(self) -> list[Decision]:
        """What each wish's layer is meant to run."""
        features = feature_matrix([wish.layer.shape for wish in self.wishes]).tolist()
        return [
            decision(answers_for(self.plan, row), wish.layer, self.gpu)
            for wish, row in zip(self.wishes, features, strict=True)
        ]

    def read_back(self, mlgo: Mlgo) -> list[Decision]:
        """What each wish's layer runs under the parsed file, which must be what was planned."""
        layers = [wish.layer for wish in self.wishes]
        parsed = ask(mlgo, [self.gpu.target] * len(layers), layers)
        results = []
        for layer, planned, answers in zip(layers, self.planned(), parsed, strict=True):
            results.append(result := decision(answers, layer, self.gpu))
            if result != planned or result.decided_by is Decider.ERROR:
                raise TunerError(
                    f"the new file failed its check on {layer.shape} {self.data_type} "
                    f"({result.note or result.config}), so nothing was written"
                )
        return results

    def left_out(self, results: Sequence[Decision]) -> Iterator[NotExported]:
        for wish, result in zip(self.wishes, results, strict=True):
            if wish.config and not wish.is_met(result):
                experiment = wish.layer.run_with(wish.config)
                yield NotExported(self.gpu.target, experiment, self._why_unmet(wish, result))

    def _why_unmet(self, wish: Wish, result: Decision) -> str:
        if result.note:
            return result.note
        acls = acls_choice(wish.layer, self.gpu)
        if wish.layer.variant.signed and wish.config and acls and acls[0] != wish.config[0]:
            return f"signed layers ask no type tree, and ACL runs {acls.strategy} on this GPU"
        return "another layer has the same shape, and one leaf cannot serve both"


def tree_set_for(model: Model, gpu: Gpu, data_type: DataType, cover: Cover) -> TreeSet:
    layers = {(x.shape, x.variant): x for x in reversed(model.layers) if x.data_type is data_type}
    wishes = []
    for winner in model.heuristics[data_type].winners:
        plain = Layer(winner.shape, data_type, winner.variant)
        layer = layers.pop((winner.shape, winner.variant), plain)
        wishes.append(Wish(layer, clamp(winner.config, winner.shape), winner.time_us))
    wishes += (Wish(layer, None) for layer in layers.values())
    plan = answer_tree(routing_tree(model, data_type, cover), data_type, gpu, wishes)
    return TreeSet(model, gpu, data_type, wishes, plan)
