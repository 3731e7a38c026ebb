"""The convolutions and matrix products of an ONNX model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, checker, helper, inliner

from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.lstm import Lstm
from gemm_tuner.inputs.models.onnx_contrib import standardise
from gemm_tuner.inputs.models.onnx_file import load_without_weights
from gemm_tuner.inputs.models.onnx_shapes import (
    Scope,
    Seen,
    ShapeInference,
    Tensor,
    attributes,
    dim_names,
)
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
from gemm_tuner.inputs.models.samples import Arrays, ModelInput, require_all
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Shape


class _Places(NamedTuple):
    """Among an operator's inputs. The scale and the zero point are the weights'."""

    weights: int = 1
    scale: int | None = None
    zero_point: int | None = None
    bias: int | None = None


_INPUTS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm"), _Places(bias=2)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), _Places(zero_point=3)),
    "MatMul": _Places(),
    "QLinearConv": _Places(3, 4, 5, bias=8),
    "QLinearMatMul": _Places(3, 4, 5),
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
        self.inputs = {x.name: _model_input(x) for x in graph.input if x.name not in weights}
        axes = (axis for each in self.inputs.values() for axis in each.axes or ())
        self.dims = self.needed_dims = list(dict.fromkeys(x for x in axes if isinstance(x, str)))
        self._path, self._inference = path, ShapeInference(model)

    def operations(
        self, sizes: Sequence[Mapping[str, int]], samples: Arrays
    ) -> list[list[Operation]]:
        return [self._operations(each, samples) for each in sizes]

    def _operations(self, sizes: Mapping[str, int], samples: Arrays) -> list[Operation]:
        given = Seen({name: sample.shape for name, sample in samples.items()})
        graphs = [_Graph(*each) for each in self._inference.graphs(sizes, given)]
        found = [operation for graph in graphs for operation in graph.operations()]
        reasons = (each.reason for each in found if isinstance(each, LeftOut))
        is_open = len(graphs) > 1 or any(x.startswith(operations.UNKNOWN_SIZES) for x in reasons)
        if not (samples and is_open):
            return found
        require_all(self._path, samples, self.inputs)
        from gemm_tuner.inputs.models.onnx_run import run_on  # slow to import

        seen = run_on(self._path, samples, *graphs[-1].open_questions())
        seen = seen._replace(shapes={**given.shapes, **seen.shapes})
        graphs = [_Graph(*each) for each in self._inference.graphs(sizes, seen)]
        return [operation for graph in graphs for operation in graph.operations()]


open_model = OnnxModel


def _model_input(info: ValueInfoProto) -> ModelInput:
    kind = info.type.tensor_type
    element = helper.tensor_dtype_to_np_dtype(kind.elem_type) if kind.elem_type else None
    return ModelInput(dim_names(info) if kind.HasField("shape") else None, element)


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
                yield from self._recurrent(node, name)
            elif any(part in node.op_type for part in _OTHER_PRODUCTS):
                yield LeftOut(name, operations.unknown_operator(node.op_type))

    def open_questions(self) -> tuple[list[str], list[str]]:
        """The tensors of unknown shape, and the conditions of the branches."""
        nodes = self._graph.node
        products = (x for x in nodes if x.op_type in _INPUTS or x.op_type.endswith(_RECURRENT))
        operands = {name for node in products for name in (*node.input, *node.output)}
        tensors = [  # another value of unknown type might be a sequence, which has no shape
            name
            for name, tensor in self._scope.items()
            if name and tensor.sizes is None and (tensor.element or name in operands)
        ]
        return tensors, [node.input[0] for node in nodes if node.op_type == "If"]

    def _input(self, node: NodeProto, index: int | None) -> Tensor | None:
        if index is None or index >= len(node.input) or not node.input[index]:
            return None
        return self._scope.get(node.input[index], Tensor())

    def _operation(self, node: NodeProto, name: str) -> Operation:
        source = self._input(node, 0) or Tensor()
        weights = self._input(node, _INPUTS[node.op_type].weights) or Tensor()
        result = self._scope[node.output[0]]
        if source.sizes is None or weights.sizes is None or result.sizes is None:
            return _unknown(name, source, weights, result)
        if result.constant:
            return LeftOut(
                name, "it multiplies two constants, which is done once and not in each run", None, 0
            )
        traits = {"name": name, **self._numbers(node, source, weights)}
        is_convolution = "Conv" in node.op_type
        channel_axis = 1 - len(result.sizes) if is_convolution else -1
        traits |= self._fused(node, result.sizes, channel_axis, traits["data_type"])
        if is_convolution:
            found = _convolution(node, source.sizes, weights.sizes, result.sizes, traits)
            return (
                found.after_padding(self._zeros_added(source))
                if isinstance(found, Convolution) and not found.transposed
                else found
            )
        return _product(node, source.sizes, weights.sizes, result.sizes, traits)

    def _zeros_added(self, source: Tensor) -> list[Sequence[int]]:
        """Before and after each NHWC axis, by a Pad that has no other reader."""
        pad, rank = source.producer, len(source.shape or ())
        if not (pad and pad.op_type == "Pad" and self._only_reader(pad)):
            return []
        given = attributes(pad)  # before opset 11 the next two were attributes
        defaults = given.get("pads"), given.get("value", 0), range(rank)
        inputs = (self._input(pad, place) for place in (1, 2, 3))
        pads, fill, axes = (x.value if x else y for x, y in zip(inputs, defaults, strict=True))
        is_known = pads is not None and axes is not None and fill is not None
        if not is_known or np.any(fill) or given.get("mode", b"constant") != b"constant":
            return []
        zeros = np.zeros((rank, 2), int)
        zeros[np.array(axes)] = np.array(pads).reshape(2, -1).T
        batch, channels, *image = zeros.tolist()
        return [batch, *[(0, 0), *image][-2:], channels]

    def _recurrent(self, node: NodeProto, name: str) -> Iterable[Operation]:
        source, weights, state = (self._input(node, place) or Tensor() for place in range(3))
        if source.sizes is None or weights.sizes is None or state.sizes is None:
            return [_unknown(name, source, weights, state)]
        if node.op_type != "LSTM":
            work = prod(source.sizes[:2]) * (prod(weights.sizes) + prod(state.sizes))
            return [LeftOut(name, operations.RECURRENT, multiply_adds=work)]
        given, (steps, batch, inputs) = attributes(node), source.sizes
        if given.get("layout"):
            steps, batch = batch, steps
        directions, _, cells = state.sizes  # a converter makes one layer of each direction
        data_type = _DATA_TYPES.get(weights.element)
        sizes = steps * directions, batch, inputs, cells, cells
        return Lstm(name, data_type, *sizes, not given.get("input_forget")).products()

    def _numbers(self, node: NodeProto, source: Tensor, weights: Tensor) -> dict[str, Any]:
        """A float operator between DequantizeLinear nodes stands for a quantised one."""
        element, places = source.element or weights.element, _INPUTS[node.op_type]
        scale, zero_point = self._input(node, places.scale), self._input(node, places.zero_point)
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
            "per_channel": any(prod(x.sizes or ()) > 1 for x in (scale, zero_point) if x),
            "constant_weights": weights.constant,
        }

    def _fused(
        self, node: NodeProto, result: Sizes, channel_axis: int, kind: DataType | None
    ) -> dict[str, bool]:
        """Converters fold a following bias or batch normalisation into the layer."""
        bias = self._input(node, _INPUTS[node.op_type].bias) is not None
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


def _unknown(name: str, *tensors: Tensor) -> LeftOut:
    blocker = next((each.blocker for each in tensors if each.blocker), "the graph's inputs")
    return LeftOut(name, f"{operations.UNKNOWN_SIZES} {blocker}")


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
        work = prod(source if node.op_type == "ConvTranspose" else result) * prod(weights[1:])
        return LeftOut(traits["name"], operations.DIRECT, multiply_adds=work)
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
