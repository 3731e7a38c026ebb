"""The convolutions and matrix products of a TFLite model."""

import logging
import mmap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema
from msgspec.structs import replace

from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.dims import BATCH
from gemm_tuner.inputs.models.operations import (
    Convolution,
    FullyConnected,
    Image,
    LeftOut,
    MatMul,
    Operation,
    Size,
    Sizes,
    same_padding,
)
from gemm_tuner.inputs.models.tflite_resize import resized_shapes
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Shape

log = logging.getLogger(__name__)

_OPERATORS: dict[int, str] = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}
_DATA_TYPES = {
    schema.TensorType.FLOAT32: DataType.F32,
    schema.TensorType.FLOAT16: DataType.F16,
    schema.TensorType.UINT8: DataType.QASYMM8,
    schema.TensorType.INT8: DataType.QASYMM8,
}
# Where each operator has its input, its weights and its bias.
_INPUTS = {
    **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"), (0, 1, 2)),
    "TRANSPOSE_CONV": (2, 1, 3),
}
# What Arm NN fuses into the layer before. A quantised layer takes only the clamps.
_CLAMPS = {"RELU", "RELU6", "RELU_N1_TO_1"}
_ACTIVATIONS = _CLAMPS | {"LOGISTIC", "TANH", "LEAKY_RELU", "ELU", "HARD_SWISH", "GELU"}
_REASONS = {  # by part of the operator's name
    "DEPTHWISE": operations.DEPTHWISE,
    "CONV_3D": operations.DIRECT,
    **dict.fromkeys(("LSTM", "RNN", "SVDF"), operations.RECURRENT),
    **dict.fromkeys(("CONV", "DOT_GENERAL", "MATMUL", "EINSUM"), ""),
}


class _Node(NamedTuple):
    kind: str
    inputs: list[int]  # -1 for one that is left out
    outputs: list[int]
    options: Any


class TfliteModel:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            if file.read(8)[4:] != b"TFL3":
                raise InputError(expected(str(path), "a TFLite model", "another kind of file"))
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # weights stay on disk
        model = schema.Model.GetRootAs(data)
        kinds = [_kind(model.OperatorCodes(i)) for i in range(model.OperatorCodesLength())]
        self._graphs = [_Graph(model.Subgraphs(i), kinds) for i in range(model.SubgraphsLength())]
        self._axes = self._graphs[0].dynamic_axes()
        self.dims = dict.fromkeys(self._axes.values())
        # Converters mark the batch of nearly every model as dynamic, and store a size for it.
        self.needed_dims = [name for name in self.dims if name != BATCH]

    def operations(self, sizes: Mapping[str, int]) -> Iterator[Operation]:
        main = self._graphs[0]
        inputs = {index: list(main.shape(index)) for index in main.inputs}
        for (index, axis), name in self._axes.items():
            inputs[index][axis] = sizes.get(name, inputs[index][axis])
        if BATCH in self.dims and BATCH not in sizes:
            log.info("%s: using its stored batch size; --dim batch=SIZE sets one", self._path.name)
        shapes: list[dict[int, Sizes]] = [{} for _ in self._graphs]
        is_resized = any(tuple(shape) != main.shape(index) for index, shape in inputs.items())
        if is_resized or main.stores_placeholders():
            computes_shapes = any(n.kind == "SHAPE" for graph in self._graphs for n in graph.nodes)
            shapes = resized_shapes(self._path, inputs, run=computes_shapes)
        for graph, known in zip(self._graphs, shapes, strict=True):
            yield from graph.operations(known)


open_model = TfliteModel


class _Graph:
    def __init__(self, graph: Any, kinds: list[str]) -> None:
        self._graph = graph
        self.inputs, self._outputs = _vector(graph.InputsAsNumpy()), _vector(graph.OutputsAsNumpy())
        self.nodes = [_node(graph.Operators(i), kinds) for i in range(graph.OperatorsLength())]
        self._readers = defaultdict(list)
        self._varying = set(self.inputs)
        for node in self.nodes:
            for index in node.inputs if node.kind != "SHAPE" else ():
                self._readers[index].append(node)
            if node.kind == "READ_VARIABLE" or self._varying.intersection(node.inputs):
                self._varying.update(node.outputs)

    def shape(self, index: int) -> Sizes:
        return tuple(_vector(self._graph.Tensors(index).ShapeAsNumpy()))

    def _signature(self, index: int) -> list[int]:
        """The shape with -1 for each size that is open, or nothing if none is."""
        return _vector(self._graph.Tensors(index).ShapeSignatureAsNumpy())

    def stores_placeholders(self) -> bool:
        """A converter stores 1 for every open size, also where it stands for batch × tokens."""
        is_lost = False
        for node in self.nodes:
            if node.kind == "RESHAPE":
                is_lost |= prod(self.shape(node.inputs[0])) != prod(self.shape(node.outputs[0]))
            elif node.kind in _INPUTS:
                operands = (node.inputs[place] for place in _INPUTS[node.kind][:2])
                if is_lost or any(-1 in self._signature(index)[1:] for index in operands):
                    return True
        return False

    def dynamic_axes(self) -> dict[tuple[int, int], str]:
        return {
            (index, axis): f"{self._name(index)}:{axis}" if axis else BATCH
            for index in self.inputs
            for axis, size in enumerate(self._signature(index))
            if size < 0
        }

    def operations(self, resized: dict[int, Sizes]) -> Iterator[Operation]:
        for node in self.nodes:
            reason = next(
                (why for part, why in _REASONS.items() if part in node.kind.upper()), None
            )
            if reason is None and node.kind not in _INPUTS:
                continue
            name = self._name(node.outputs[0])
            used = (index for index in node.inputs + node.outputs if index >= 0)
            shapes = {index: resized.get(index, self.shape(index)) for index in used}
            if node.kind in _INPUTS:
                yield self._weighted(node, name, shapes)
            else:
                yield LeftOut(name, reason or operations.unknown_operator(node.kind))

    def _name(self, index: int) -> str:
        """A converter joins the names of all that it fused; the first is enough."""
        name: bytes = self._graph.Tensors(index).Name() or b"tensor %d" % index
        return name.decode(errors="replace").partition(";")[0]

    def _weighted(self, node: _Node, name: str, shapes: dict[int, Sizes]) -> Operation:
        source, weights, bias = ((*node.inputs, -1)[i] for i in _INPUTS[node.kind])
        element = self._graph.Tensors(source).Type()
        quantization = self._graph.Tensors(weights).Quantization()
        traits: dict[str, Any] = {
            "name": name,
            "data_type": _DATA_TYPES.get(element),
            "signed": element == schema.TensorType.INT8,
            "weight_offset": bool(quantization and any(_vector(quantization.ZeroPointAsNumpy()))),
            "per_channel": bool(quantization and quantization.ScaleLength() > 1),
            "constant_weights": weights not in self._varying,
            "bias": bias >= 0,
            "activation": self._has_activation(node, _DATA_TYPES.get(element)),
        }
        if node.kind == "BATCH_MATMUL":
            *batches, m, n = shapes[node.outputs[0]]
            k = shapes[source][-2 if node.options and node.options.adjX else -1]
            return MatMul(shape=Shape(m, n, k, prod(batches)), **traits)
        if node.kind == "FULLY_CONNECTED":
            n, k = shapes[weights]
            return FullyConnected(rows=prod(shapes[source]) // k, inputs=k, outputs=n, **traits)
        return _convolution(node, shapes[source], shapes[weights], shapes[node.outputs[0]], traits)

    def _has_activation(self, node: _Node, data_type: DataType | None) -> bool:
        if getattr(node.options, "fusedActivationFunction", 0):
            return True
        readers = self._readers[node.outputs[0]]
        fusable = _CLAMPS if data_type is DataType.QASYMM8 else _ACTIVATIONS
        is_private = len(readers) == 1 and node.outputs[0] not in self._outputs
        return is_private and readers[0].kind in fusable


def _convolution(
    node: _Node, source: Sizes, weights: Sizes, result: Sizes, traits: dict[str, Any]
) -> Convolution:
    before, after, options = Image(*source[1:]), Image(*result[1:]), node.options
    kernel, stride = Size(*weights[1:3]), Size(options.strideH, options.strideW)
    convolution = Convolution(
        source=before,
        result=after,
        kernel=kernel,
        batch=source[0],
        stride=stride,
        padding=same_padding(before, after, kernel, stride),
        groups=before.channels // weights[3],
        **traits,
    )
    if node.kind == "TRANSPOSE_CONV":
        return replace(convolution, transposed=True)
    return replace(convolution, dilation=Size(options.dilationHFactor, options.dilationWFactor))


def _vector(array: Any) -> list[int]:
    return [] if isinstance(array, int) else array.tolist()  # flatbuffers gives 0 for an absent one


def _kind(code: Any) -> str:
    """Older files keep the code in a field of one byte."""
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == schema.BuiltinOperator.CUSTOM:
        return str(code.CustomCode().decode(errors="replace"))
    return _OPERATORS.get(number, "")


def _node(operator: Any, kinds: list[str]) -> _Node:
    kind = kinds[operator.OpcodeIndex()]
    options = None
    if kind in _INPUTS:
        options = schema.BuiltinOptionsCreator(
            operator.BuiltinOptionsType(), operator.BuiltinOptions()
        )
    inputs, outputs = _vector(operator.InputsAsNumpy()), _vector(operator.OutputsAsNumpy())
    return _Node(kind, inputs, outputs, options)
