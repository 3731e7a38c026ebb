"""Spells out the operators that ONNX Runtime's quantiser and optimiser add, in standard ones."""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto, helper

_DOMAIN = "com.microsoft"
_OWN_ATTRIBUTES = ("activation", "channels_last", "opset")  # by the start of their names


def standardise(graph: GraphProto) -> None:
    if any(node.domain == _DOMAIN for node in graph.node):
        nodes = [part for node in graph.node for part in _spelled_out(node)]
        del graph.node[:]
        graph.node.extend(nodes)


def _spelled_out(node: NodeProto) -> list[NodeProto]:
    inputs, kind = list(node.input), node.op_type
    flags = {each.name for each in node.attribute if each.i}
    if node.domain != _DOMAIN or "channels_last" in flags:
        return [node]
    # A quantised operand is three inputs: its data, its scale and its zero point.
    if kind == "QGemm":
        return _quantised(node, "Gemm", inputs[:6], inputs[7:], bias=inputs[6:7])
    if kind == "QLinearConcat":
        return _quantised(node, "Concat", inputs[2:], inputs[:2])
    if kind.startswith("QLinear"):
        end = 6 if kind in ("QLinearAdd", "QLinearMul") else 3
        return _quantised(node, kind.removeprefix("QLinear"), inputs[:end], inputs[end:])
    if kind in ("FusedConv", "FusedGemm"):
        inner = f"{node.output[0]} unfused"
        activation = helper.make_node("Relu", [inner], node.output)  # any is timed as this one
        return [_renamed(node, kind.removeprefix("Fused"), inputs[:3], inner), activation]
    if kind == "FusedMatMul" and not flags:
        return [helper.make_node("MatMul", inputs, node.output, node.name)]
    return [node]


def _quantised(
    node: NodeProto, kind: str, operands: list[str], scaling: list[str], bias: Sequence[str] = ()
) -> list[NodeProto]:
    result = node.output[0]
    triples = [operands[start : start + 3] for start in range(0, len(operands), 3)]
    triples += [[name, operands[1]] for name in bias if name]
    nodes = [
        helper.make_node("DequantizeLinear", triple, [f"{result} operand {index}"])
        for index, triple in enumerate(triples)
    ]
    inner = f"{result} unscaled" if any(scaling) else result
    nodes.append(_renamed(node, kind, [each.output[0] for each in nodes], inner))
    if any(scaling):
        nodes.append(helper.make_node("QuantizeLinear", [inner, *scaling], [result]))
    return nodes


def _renamed(node: NodeProto, kind: str, inputs: list[str], output: str) -> NodeProto:
    renamed = helper.make_node(kind, inputs, [output], node.name)
    renamed.attribute.extend(a for a in node.attribute if not a.name.startswith(_OWN_ATTRIBUTES))
    return renamed
