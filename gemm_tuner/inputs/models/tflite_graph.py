"""One subgraph of a TFLite file: its tensors, its nodes, and what flows between them."""

from collections import defaultdict
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema

from gemm_tuner.inputs.models.operations import Sizes

_OPERATORS: dict[int, str] = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}
# The inputs whose values decide the size of an operator's result.
_SIZE_INPUTS = {
    **dict.fromkeys(("WHERE", "UNIQUE", "FILL"), (0,)),
    **dict.fromkeys(("RESHAPE", "TILE", "BROADCAST_TO", "TOPK_V2"), (1,)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    "SLICE": (2,),
    "STRIDED_SLICE": (1, 2, 3),
    "RANGE": (0, 1, 2),
}


class Node(NamedTuple):
    kind: str
    inputs: list[int]
    outputs: list[int]
    operator: Any

    def input(self, place: int) -> int:
        """-1 for one that is left out."""
        return self.inputs[place] if place < len(self.inputs) else -1

    @property
    def options(self) -> Any:
        operator = self.operator
        return schema.BuiltinOptionsCreator(
            operator.BuiltinOptionsType(), operator.BuiltinOptions()
        )


def read_graphs(model: Any) -> list["Graph"]:
    kinds = [_kind(model.OperatorCodes(i)) for i in range(model.OperatorCodesLength())]
    return [Graph(model, model.Subgraphs(i), kinds) for i in range(model.SubgraphsLength())]


class Graph:
    def __init__(self, model: Any, graph: Any, kinds: list[str]) -> None:
        self._model, self.tensor = model, graph.Tensors
        self.inputs, self._outputs = vector(graph.InputsAsNumpy()), vector(graph.OutputsAsNumpy())
        self.nodes = [_node(graph.Operators(i), kinds) for i in range(graph.OperatorsLength())]
        self.producers = {index: node for node in self.nodes for index in node.outputs}
        self._readers = defaultdict(list)
        self.varying = set(self.inputs)
        for node in self.nodes:
            for index in node.inputs if node.kind != "SHAPE" else ():
                self._readers[index].append(node)
            if node.kind == "READ_VARIABLE" or self.varying.intersection(node.inputs):
                self.varying.update(node.outputs)
        self.blockers = self._blockers()

    def _blockers(self) -> dict[int, str]:
        """The tensors whose sizes depend on data, each with the operator where that begins."""
        from_data, blockers = set(self.inputs), dict[int, str]()
        for node in self.nodes:
            blocker = next((blockers[index] for index in node.inputs if index in blockers), "")
            if blocker or (node.kind != "SHAPE" and from_data.intersection(node.inputs)):
                from_data.update(node.outputs)
            if not blocker and from_data.intersection(
                map(node.input, _SIZE_INPUTS.get(node.kind, ()))
            ):
                blocker = f"{node.kind} {self.name(node.outputs[0])!r}"
            if blocker:
                blockers |= {
                    index: blocker for index in node.outputs if -1 in self.signature(index)
                }
        return blockers

    def shape(self, index: int) -> Sizes:
        return tuple(vector(self.tensor(index).ShapeAsNumpy()))

    def signature(self, index: int) -> list[int]:
        """The shape with -1 for each size that is open, or nothing if none is."""
        return vector(self.tensor(index).ShapeSignatureAsNumpy())

    def name(self, index: int) -> str:
        """A converter joins the names of all that it fused; the first is enough."""
        name: bytes = self.tensor(index).Name() or b"tensor %d" % index
        return name.decode(errors="replace").partition(";")[0]

    def content(self, index: int) -> bytes:
        """Of a constant. Other tensors have none."""
        return bytes(vector(self._model.Buffers(self.tensor(index).Buffer()).DataAsNumpy()))

    def only_reader(self, index: int) -> Node | None:
        readers = self._readers[index]
        return readers[0] if len(readers) == 1 and index not in self._outputs else None


def vector(array: Any) -> list[int]:
    return [] if isinstance(array, int) else array.tolist()  # flatbuffers gives 0 for an absent one


def _kind(code: Any) -> str:
    """Older files keep the code in a field of one byte."""
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == schema.BuiltinOperator.CUSTOM:
        return str(code.CustomCode().decode(errors="replace"))
    return _OPERATORS.get(number, "")


def _node(operator: Any, kinds: list[str]) -> Node:
    inputs, outputs = vector(operator.InputsAsNumpy()), vector(operator.OutputsAsNumpy())
    return Node(kinds[operator.OpcodeIndex()], inputs, outputs, operator)
