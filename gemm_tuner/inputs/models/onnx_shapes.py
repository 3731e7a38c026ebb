"""The shape of every tensor in an ONNX graph, for given sizes of its inputs.

ONNX's own pass stops wherever a shape is computed by the graph itself, as in most transformers.
So we go node by node: ONNX infers each output's type, and evaluates the small ones.
"""

import logging
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from gemm_tuner.inputs.models.onnx_file import MAX_VALUE_BYTES

log = logging.getLogger(__name__)

_MAX_VALUE_ELEMENTS = MAX_VALUE_BYTES // 8
_MAX_EVALUATED_ELEMENTS = 64  # graphs compute their shapes in tensors smaller than this
# Ends of the names of ONNX Runtime's own operators, which ONNX has no rules for, whose result is
# like their first input.
_KEEP_SHAPE = ("Gelu", "LayerNormalization", "RotaryEmbedding")


@dataclass(frozen=True)
class Tensor:
    element: int = TensorProto.UNDEFINED
    shape: tuple[int | None, ...] | None = None
    constant: bool = False  # it does not depend on the values of the model's inputs
    value: NDArray[Any] | None = None  # of small constants
    producer: NodeProto | None = None
    blocker: str = ""  # where the shape was lost, if it was

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The shape, if all of it is known."""
        if self.shape is None or None in self.shape:
            return None
        return tuple(size for size in self.shape if size is not None)


Scope = MutableMapping[str, Tensor]


class Seen(NamedTuple):
    """What samples, and a run on them, showed of the main graph's tensors."""

    shapes: Mapping[str, Sequence[int]] = {}
    conditions: Mapping[str, bool] = {}


def attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def dim_names(info: onnx.ValueInfoProto) -> list[str | int]:
    """Each axis's size, or its name. An axis with neither is called TENSOR:AXIS."""
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (dim.dim_param.strip(" ?") or f"{info.name}:{axis}")
        for axis, dim in enumerate(info.type.tensor_type.shape.dim)
    ]


class ShapeInference:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._opsets = {
            "" if opset.domain == "ai.onnx" else opset.domain: opset.version
            for opset in model.opset_import
        }
        self._answers: dict[object, list[Tensor]] = {}  # networks repeat their blocks

    def graphs(self, sizes: Mapping[str, int], seen: Seen) -> Iterator[tuple[GraphProto, Scope]]:
        """The graphs that can run, each with the tensors that it sees. The main one comes last."""
        return self._walk(self._model.graph, {}, sizes, seen)

    def _walk(
        self, graph: GraphProto, scope: Scope, sizes: Mapping[str, int], seen: Seen
    ) -> Iterator[tuple[GraphProto, Scope]]:
        scope.update({x.name: _as_seen(x.name, _declared(x, sizes), seen) for x in graph.input})
        scope.update({tensor.name: _initializer(tensor) for tensor in graph.initializer})
        hints = {info.name: info for info in (*graph.value_info, *graph.output)}
        for node in graph.node:
            inputs = [scope.get(name, Tensor()) if name else None for name in node.input]
            branches = []
            for body in _bodies(node, inputs, seen):
                inner = ChainMap({}, scope)
                yield from self._walk(body, inner, sizes, seen)
                branches.append([inner.get(info.name, Tensor()) for info in body.output])
            results = _after(node, branches) if branches else self._outputs(node, inputs)
            for name, tensor in zip(node.output, chain(results, repeat(Tensor())), strict=False):
                if tensor.sizes is None and name in hints:
                    tensor = replace(_declared(hints[name], sizes), constant=tensor.constant)
                tensor = _as_seen(name, tensor, seen)
                if tensor.sizes is None:
                    lost = (each.blocker for each in inputs if each and each.blocker)
                    tensor = replace(
                        tensor, blocker=next(lost, f"{node.op_type} {node.name or name!r}")
                    )
                scope[name] = replace(tensor, producer=node)
        yield graph, scope

    def _outputs(self, node: NodeProto, inputs: list[Tensor | None]) -> list[Tensor]:
        if node.op_type == "Constant":
            return [_constant(node)]
        if node.op_type in ("Shape", "Size") and inputs[0] and inputs[0].sizes is not None:
            given = attributes(node)
            sizes = inputs[0].sizes[given.get("start") : given.get("end")]
            return [_known(np.array(sizes if node.op_type == "Shape" else prod(sizes), np.int64))]
        key = (
            *(node.domain, node.op_type, tuple(map(bool, node.output))),
            *(attribute.SerializeToString() for attribute in node.attribute),
            *(t and (t.element, t.shape, t.constant, _bytes(t.value)) for t in inputs),
        )
        if key not in self._answers:
            self._answers[key] = self._infer(node, inputs)
        return self._answers[key]

    def _infer(self, node: NodeProto, inputs: list[Tensor | None]) -> list[Tensor]:
        given = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if tensor}
        values = {name: t.value for name, t in given.items() if t.value is not None}
        constant = all(t.constant for t in given.values()) and "Random" not in node.op_type
        is_standard = onnx.defs.has(node.op_type, self._opsets[node.domain], node.domain)
        if not is_standard and node.op_type.endswith(_KEEP_SHAPE) and inputs[0]:
            return [Tensor(inputs[0].element, inputs[0].shape, constant)]
        outputs = [Tensor(constant=constant)] * len(node.output)
        try:
            types = self._types(node, given, values)
            outputs = [_typed(types.get(name, TypeProto()), constant) for name in node.output]
            if constant and len(values) == len(given) and all(map(_is_small, outputs)):
                outputs = [_known(np.asarray(value)) for value in self._evaluate(node, values)]
        except Exception as error:  # ONNX raises many kinds; any just leaves less known
            log.debug("%s %r: %s", node.op_type, node.name, error)
        return outputs

    def _types(
        self, node: NodeProto, given: dict[str, Tensor], values: dict[str, NDArray[Any]]
    ) -> dict[str, TypeProto]:
        schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
        return onnx.shape_inference.infer_node_outputs(
            schema,
            node,
            {name: helper.make_tensor_type_proto(t.element, t.shape) for name, t in given.items()},
            {name: numpy_helper.from_array(value) for name, value in values.items()},
            opset_imports=list(self._model.opset_import),
        )

    def _evaluate(self, node: NodeProto, values: dict[str, NDArray[Any]]) -> Any:
        from onnx.reference import ReferenceEvaluator  # slow to import, and CNNs seldom need it

        # A node outside a graph would be run by the rules of the newest opset.
        ends = ([onnx.ValueInfoProto(name=name) for name in side] for side in (values, node.output))
        graph = helper.make_graph([node], "node", next(ends), next(ends))
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(graph, opsets=self._opsets).run(None, values)


def _as_seen(name: str, tensor: Tensor, seen: Seen) -> Tensor:
    return replace(tensor, shape=tuple(seen.shapes[name])) if name in seen.shapes else tensor


def _bodies(node: NodeProto, inputs: list[Tensor | None], seen: Seen) -> list[GraphProto]:
    bodies = {each.name: each.g for each in node.attribute if each.HasField("g")}
    if node.op_type == "If" and inputs[0]:
        condition = seen.conditions.get(node.input[0], inputs[0].value)
        if condition is not None:
            return [bodies["then_branch" if np.any(condition) else "else_branch"]]
    return list(bodies.values())


def _is_small(tensor: Tensor) -> bool:
    return tensor.sizes is not None and prod(tensor.sizes) <= _MAX_EVALUATED_ELEMENTS


def _after(node: NodeProto, branches: list[list[Tensor]]) -> list[Tensor]:
    """What is known of the results of a node that has graphs inside it."""
    if node.op_type != "If":
        return []
    if len(branches) == 1:
        return branches[0]
    return [
        Tensor(a.element, a.shape if a.shape == b.shape else None)
        for a, b in zip(*branches, strict=True)
    ]


def _declared(info: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> Tensor:
    kind = info.type.tensor_type
    shape = tuple(sizes.get(dim) if isinstance(dim, str) else dim for dim in dim_names(info))
    return Tensor(kind.elem_type, shape if kind.HasField("shape") else None)


def _typed(kind: TypeProto, constant: bool) -> Tensor:
    return replace(_declared(onnx.ValueInfoProto(type=kind), {}), constant=constant)


def _initializer(tensor: TensorProto) -> Tensor:
    has_data = any(field.name.endswith("_data") for field, _ in tensor.ListFields())
    in_file = tensor.data_location != TensorProto.EXTERNAL and (has_data or 0 in tensor.dims)
    if in_file and prod(tensor.dims) <= _MAX_VALUE_ELEMENTS:
        return _known(numpy_helper.to_array(tensor))
    return Tensor(tensor.data_type, tuple(tensor.dims), constant=True)


def _constant(node: NodeProto) -> Tensor:
    ((name, value),) = attributes(node).items()
    if isinstance(value, TensorProto):
        return _initializer(value)
    if name.startswith(("value_int", "value_float")):
        return _known(np.array(value, np.int64 if "int" in name else np.float32))
    return Tensor(constant=True)


def _known(value: NDArray[Any]) -> Tensor:
    return Tensor(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape, True, value)


def _bytes(value: NDArray[Any] | None) -> bytes | None:
    return None if value is None else value.tobytes()
