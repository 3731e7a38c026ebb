"""The convolutions and matrix products of an ONNX model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, checker, inliner

from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.onnx_file import load_without_weights
from gemm_tuner.inputs.models.onnx_runtime import standardise
from gemm_tuner.inputs.models.onnx_shapes import Inference, Scope, Tensor, attributes, dim_names
from gemm_tuner.inputs.models.operations import (
    Convolution,
    FullyConnected,
    Image,
    LeftOut,
    MatMul,
    Operation,
    Padding,
    Size,
    Sizes,
    same_padding,
)
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Shape

# Where each operator has its weights, their zero point and its bias, among its inputs.
_INPUTS: dict[str, tuple[int, int | None, int | None]] = {
    "Conv": (1, None, 2),
    "ConvTranspose": (1, None, 2),
    "ConvInteger": (1, 3, None),
    "QLinearConv": (3, 5, 8),
    "Gemm": (1, None, 2),
    "MatMul": (1, None, None),
    "MatMulInteger": (1, 3, None),
    "QLinearMatMul": (3, 5, None),
}
_DATA_TYPES: dict[int, DataType] = {
    TensorProto.FLOAT: DataType.F32,
    TensorProto.FLOAT16: DataType.F16,
    TensorProto.UINT8: DataType.QASYMM8,
    TensorProto.INT8: DataType.QASYMM8,
}
# What Arm NN fuses into the layer before. A quantised layer takes only the clamps.
_CLAMPS = {"Relu", "Clip"}
_ACTIVATIONS = _CLAMPS | {"Sigmoid", "Tanh", "LeakyRelu", "Elu", "HardSwish", "Gelu", "Softplus"}
_RECURRENT = ("LSTM", "GRU", "RNN")
_OTHER_PRODUCTS = ("Conv", "Gemm", "MatMul", "Attention", "Einsum", "MoE")  # parts of names


class OnnxModel:
    def __init__(self, path: Path) -> None:
        model = load_without_weights(path)
        try:
            model = inliner.inline_local_functions(model) if model.functions else model
        except (RuntimeError, checker.ValidationError) as error:
            given = f"ones that cannot be inlined ({str(error).rpartition(': ')[2]})"
            raise InputError(expected(str(path), "well-formed functions", given)) from None
        standardise(graph := model.graph)
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [info for info in graph.input if info.name not in weights]
        names = (dim for info in inputs for dim in dim_names(info) if isinstance(dim, str))
        self.dims = self.needed_dims = list(dict.fromkeys(names))
        self._inference = Inference(model)

    def operations(self, sizes: Mapping[str, int]) -> Iterator[Operation]:
        for graph, scope in self._inference.graphs(sizes):
            yield from _Graph(graph, scope).operations()


open_model = OnnxModel


class _Graph:
    def __init__(self, graph: GraphProto, scope: Scope) -> None:
        self._graph, self._scope = graph, scope
        self._outputs = {info.name for info in graph.output}
        self._readers = defaultdict(list)
        for node in graph.node:
            for name in node.input if node.op_type != "Shape" else ():
                self._readers[name].append(node)

    def operations(self) -> Iterator[Operation]:
        for node in self._graph.node:
            name = node.name or "".join(node.output[:1])
            if node.op_type in _INPUTS:
                yield self._operation(node, name)
            elif node.op_type.endswith(_RECURRENT):
                yield LeftOut(name, operations.RECURRENT)
            elif any(part in node.op_type for part in _OTHER_PRODUCTS):
                yield LeftOut(name, operations.unknown_operator(node.op_type))

    def _input(self, node: NodeProto, index: int | None) -> Tensor | None:
        if index is None or index >= len(node.input) or not node.input[index]:
            return None
        return self._scope.get(node.input[index], Tensor())

    def _operation(self, node: NodeProto, name: str) -> Operation:
        source = self._input(node, 0) or Tensor()
        weights = self._input(node, _INPUTS[node.op_type][0]) or Tensor()
        result = self._scope[node.output[0]]
        if source.sizes is None or weights.sizes is None or result.sizes is None:
            blocker = source.blocker or weights.blocker or result.blocker or "the graph's inputs"
            return LeftOut(name, f"{operations.UNKNOWN_SIZES} {blocker}")
        if result.constant:
            return LeftOut(name, "it multiplies constants, which a converter does once")
        traits = {"name": name, **self._numbers(node, source, weights)}
        is_convolution = "Conv" in node.op_type
        channel_axis = 1 - len(result.sizes) if is_convolution else -1
        traits |= self._fused(node, result.sizes, channel_axis, traits["data_type"])
        if is_convolution:
            return _convolution(node, source.sizes, weights.sizes, result.sizes, traits)
        return _product(node, source.sizes, weights.sizes, result.sizes, traits)

    def _numbers(self, node: NodeProto, source: Tensor, weights: Tensor) -> dict[str, Any]:
        """A float operator between DequantizeLinear nodes stands for a quantised one."""
        element, zero_point = source.element, self._input(node, _INPUTS[node.op_type][1])
        scale = None
        left, right = source.producer, weights.producer
        while right and right.op_type in ("Transpose", "Identity"):
            right = (self._input(right, 0) or Tensor()).producer
        if left and right and left.op_type == right.op_type == "DequantizeLinear":
            element = (self._input(left, 0) or source).element
            scale, zero_point = self._input(right, 1), self._input(right, 2)
        return {
            "data_type": _DATA_TYPES.get(element),
            "signed": element == TensorProto.INT8,
            "weight_offset": zero_point is not None and not _is_zero(zero_point),
            "per_channel": scale is not None and prod(scale.sizes or ()) > 1,
            "constant_weights": weights.constant,
        }

    def _fused(
        self, node: NodeProto, result: Sizes, channel_axis: int, kind: DataType | None
    ) -> dict[str, bool]:
        """Converters fold a following bias or batch normalisation into the layer."""
        bias = self._input(node, _INPUTS[node.op_type][2]) is not None
        follower = self._only_reader(node)
        while follower and self._is_folded(follower, result, channel_axis):
            bias |= follower.op_type in ("Add", "BatchNormalization")
            follower = self._only_reader(follower)
        fusable = _CLAMPS if kind is DataType.QASYMM8 else _ACTIVATIONS
        return {"bias": bias, "activation": follower is not None and follower.op_type in fusable}

    def _only_reader(self, node: NodeProto) -> NodeProto | None:
        readers = self._readers[node.output[0]]
        return readers[0] if len(readers) == 1 and node.output[0] not in self._outputs else None

    def _is_folded(self, node: NodeProto, result: Sizes, channel_axis: int) -> bool:
        if node.op_type != "Add":
            return node.op_type in ("BatchNormalization", "Identity")
        terms = (self._scope.get(name, Tensor()) for name in node.input)
        sizes = next((term.sizes for term in terms if term.constant), None) or ()
        has_axis = min(len(sizes), len(result)) >= -channel_axis
        return has_axis and prod(sizes) == sizes[channel_axis] == result[channel_axis]


def _is_zero(zero_point: Tensor) -> bool:
    if zero_point.value is None:  # dropped with the weights, or computed as the model runs
        return zero_point.constant and zero_point.element == TensorProto.INT8
    return not zero_point.value.any()


def _convolution(
    node: NodeProto,
    source: Sizes,
    weights: Sizes,
    result: Sizes,
    traits: dict[str, Any],
) -> Operation:
    if len(source) > 4:
        return LeftOut(traits["name"], operations.DIRECT)
    given = attributes(node)

    def size(values: Any) -> Size:  # a 1-D convolution is one over an image of one line
        return Size(*(1, 1, *values)[-2:])

    before, after = Image(*size(source[2:]), source[1]), Image(*size(result[2:]), result[1])
    kernel, stride = size(weights[2:]), size(given.get("strides", ()))
    pads = given.get("pads", (0, 0))
    padding = Padding(*pads) if len(pads) == 4 else Padding(left=pads[0], right=pads[1])
    if given.get("auto_pad", b"").startswith(b"SAME"):
        padding = same_padding(before, after, kernel, stride)
    return Convolution(
        source=before,
        result=after,
        kernel=kernel,
        batch=source[0],
        stride=stride,
        dilation=size(given.get("dilations", ())),
        padding=padding,
        groups=given.get("group", 1),
        transposed=node.op_type == "ConvTranspose",
        **traits,
    )


def _product(
    node: NodeProto,
    left: Sizes,
    right: Sizes,
    result: Sizes,
    traits: dict[str, Any],
) -> Operation:
    k = left[0] if attributes(node).get("transA") else left[-1]
    n = result[-1] if len(right) > 1 else 1
    if node.op_type == "Gemm" or (traits["constant_weights"] and prod(right[:-2]) == 1):
        return FullyConnected(rows=prod(result) // max(n, 1), inputs=k, outputs=n, **traits)
    m = left[-2] if len(left) > 1 else 1
    batches = prod(np.broadcast_shapes(left[:-2], right[:-2]))
    return MatMul(shape=Shape(m, n, k, batches), **traits)
