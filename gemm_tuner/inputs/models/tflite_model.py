"""The convolutions and matrix products of a TFLite model."""

import logging
import mmap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from msgspec.structs import replace

from gemm_tuner.inputs.models import operations
from gemm_tuner.inputs.models.dims import BATCH
from gemm_tuner.inputs.models.lstm import Lstm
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
from gemm_tuner.inputs.models.samples import Arrays, ModelInput, require_all
from gemm_tuner.inputs.models.tflite_graph import Graph, Node, read_graphs, vector
from gemm_tuner.inputs.models.tflite_run import interpreted_shapes
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Shape

log = logging.getLogger(__name__)

_DATA_TYPES = {
    schema.TensorType.FLOAT32: DataType.F32,
    schema.TensorType.FLOAT16: DataType.F16,
    schema.TensorType.UINT8: DataType.QASYMM8,
    schema.TensorType.INT8: DataType.QASYMM8,
}
_ELEMENTS = {
    code: np.dtype(name.lower())
    for name, code in vars(schema.TensorType).items()
    if name.lower() in np.sctypeDict
}
# Where each operator has its input, its weights and its bias.
_INPUTS = {
    **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"), (0, 1, 2)),
    "TRANSPOSE_CONV": (2, 1, 3),
}
# What Arm NN fuses into the layer before. A quantised layer takes only the clamps.
_CLAMPS = {"RELU", "RELU6", "RELU_N1_TO_1"}
_ACTIVATIONS = _CLAMPS | {"LOGISTIC", "TANH", "LEAKY_RELU", "ELU", "HARD_SWISH", "GELU"}
_LSTMS = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
_LSTM_INPUTS = 20  # or more; an LSTM with fewer is TFLite's `basic` kind
_RECURRENT = ("LSTM", "RNN", "SVDF")  # parts of names, like the next
_PRODUCTS = ("CONV", "DOT_GENERAL", "MATMUL", "EINSUM", "FULLY_CONNECTED", *_RECURRENT)


class TfliteModel:
    def __init__(self, path: Path) -> None:
        self._path, self._has_told_of_batch = path, False
        with path.open("rb") as file:
            if file.read(8)[4:] != b"TFL3":
                raise InputError(expected(str(path), "a TFLite model", "another kind of file"))
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # weights stay on disk
        self._graphs = read_graphs(schema.Model.GetRootAs(data))
        main = self._graphs[0]
        self._axes = {index: _axes(main, index) for index in main.inputs}
        self.inputs = {
            main.name(index): ModelInput(axes, _ELEMENTS.get(main.tensor(index).Type()))
            for index, axes in self._axes.items()
        }
        self.dims = dict.fromkeys(
            x for axes in self._axes.values() for x in axes if isinstance(x, str)
        )
        # Converters mark the batch of nearly every model as dynamic, and store a size for it.
        self.needed_dims = [name for name in self.dims if name != BATCH]

    def operations(
        self, sizes: Sequence[Mapping[str, int]], samples: Arrays
    ) -> list[list[Operation]]:
        if not sizes:
            return []
        main = self._graphs[0]
        if BATCH in self.dims and BATCH not in sizes[0] and not self._has_told_of_batch:
            log.info(
                "%s: using the batch size stored in it. --dim batch=SIZE sets another",
                self._path.name,
            )
            self._has_told_of_batch = True
        inputs = [[self._input_shape(index, each) for index in main.inputs] for each in sizes]
        stored = [list(main.shape(index)) for index in main.inputs]
        shapes: list[list[dict[int, Sizes]]] = [[{} for _ in self._graphs]] * len(sizes)
        if is_sampled := bool(samples) and any(graph.blockers for graph in self._graphs):
            require_all(self._path, samples, self.inputs)
            values = [samples[main.name(index)] for index in main.inputs]
            shapes = interpreted_shapes(self._path, inputs, True, values)
        elif any(each != stored for each in inputs) or _stores_placeholders(main):
            computes_shapes = any(n.kind == "SHAPE" for graph in self._graphs for n in graph.nodes)
            shapes = interpreted_shapes(self._path, inputs, computes_shapes, [])
        return [list(self._operations(each, is_sampled)) for each in shapes]

    def _input_shape(self, index: int, sizes: Mapping[str, int]) -> list[int]:
        pairs = zip(self._axes[index], self._graphs[0].shape(index), strict=True)
        return [sizes.get(str(axis), stored) for axis, stored in pairs]

    def _operations(self, shapes: list[dict[int, Sizes]], is_sampled: bool) -> Iterator[Operation]:
        for graph, known in zip(self._graphs, shapes, strict=True):
            blockers = {} if is_sampled else graph.blockers
            for node in graph.nodes:
                if any(part in node.kind.upper() for part in _PRODUCTS):
                    yield from _Product(graph, node, known).operations(blockers)


open_model = TfliteModel


def _axes(graph: Graph, index: int) -> list[str | int]:
    signature = graph.signature(index) or graph.shape(index)
    names = (f"{graph.name(index)}:{axis}" if axis else BATCH for axis in range(len(signature)))
    return [name if size < 0 else size for name, size in zip(names, signature, strict=True)]


def _stores_placeholders(graph: Graph) -> bool:
    """A converter stores 1 for every open size, also where it stands for batch × tokens."""
    is_lost = False
    for node in graph.nodes:
        if graph.blockers.keys() & node.outputs:
            continue
        if node.kind == "RESHAPE":
            is_lost |= prod(graph.shape(node.inputs[0])) != prod(graph.shape(node.outputs[0]))
        elif node.kind in (*_INPUTS, *_LSTMS):
            operands = (node.inputs[place] for place in _INPUTS.get(node.kind, (0,))[:2])
            if is_lost or any(-1 in graph.signature(index)[1:] for index in operands):
                return True
    return False


class _Product:
    """A node that multiplies matrices."""

    def __init__(self, graph: Graph, node: Node, resized: dict[int, Sizes]) -> None:
        self._graph, self._node, self._resized = graph, node, resized
        self._name = graph.name(node.outputs[0])

    def _shape(self, index: int) -> Sizes:
        return self._resized[index] if index in self._resized else self._graph.shape(index)

    def _data_type(self, index: int) -> DataType | None:
        return _DATA_TYPES.get(self._graph.tensor(index).Type())

    def operations(self, blockers: Mapping[int, str]) -> Iterable[Operation]:
        node, name = self._node, self._name
        if blocked := [blockers[i] for i in node.inputs + node.outputs if i in blockers]:
            return [LeftOut(name, f"{operations.UNKNOWN_SIZES} {blocked[0]}")]
        if node.kind in _INPUTS:
            return [self._weighted()]
        if node.kind in _LSTMS and len(node.inputs) >= _LSTM_INPUTS:
            return self._lstm().products()
        return [self._left_out()]

    def _left_out(self) -> LeftOut:
        node, name = self._node, self._name
        if node.kind in ("DEPTHWISE_CONV_2D", "CONV_3D"):
            reason = operations.DIRECT if node.kind == "CONV_3D" else operations.DEPTHWISE
            work = prod(self._shape(node.outputs[0])) * prod(self._shape(node.inputs[1])[:-1])
            return LeftOut(name, reason, multiply_adds=work)
        if any(part in node.kind for part in _RECURRENT):
            stored = (
                i for i in node.inputs[1:] if i >= 0 and not self._graph.tensor(i).IsVariable()
            )
            weights = sum(prod(shape) for shape in map(self._shape, stored) if len(shape) == 2)
            work = prod(self._shape(node.inputs[0])[:-1]) * weights
            return LeftOut(name, operations.RECURRENT, multiply_adds=work)
        return LeftOut(name, operations.unknown_operator(node.kind))

    def _lstm(self) -> Lstm:
        node = self._node
        *leading, inputs = self._shape(node.inputs[0])
        is_time_major = node.kind == "LSTM" or node.options.timeMajor
        cells, outputs = self._shape(node.inputs[8])  # from the state to the output gate
        return Lstm(
            self._name,
            self._data_type(node.inputs[0]),
            steps=prod(leading[:-1] if is_time_major else leading[1:]),
            batch=leading[-1 if is_time_major else 0],
            inputs=inputs,
            cells=cells,
            outputs=outputs,
            has_input_gate=node.input(1) >= 0,
            is_normalised=node.input(21) >= 0,
            has_projection=node.input(16) >= 0,
            has_projection_bias=node.input(17) >= 0,
        )

    def _weighted(self) -> Operation:
        graph, node, options = self._graph, self._node, self._node.options
        source, weights, bias = map(node.input, _INPUTS[node.kind])
        data_type, quantization = self._data_type(source), graph.tensor(weights).Quantization()
        follower = graph.only_reader(node.outputs[0])
        fusable = _CLAMPS if data_type is DataType.QASYMM8 else _ACTIVATIONS
        is_followed = follower is not None and follower.kind in fusable
        traits: dict[str, Any] = {
            "name": self._name,
            "data_type": data_type,
            "signed": graph.tensor(source).Type() == schema.TensorType.INT8,
            "weight_offset": bool(quantization and any(vector(quantization.ZeroPointAsNumpy()))),
            "per_channel": bool(quantization and quantization.ScaleLength() > 1),
            "constant_weights": weights not in graph.varying,
            "bias": bias >= 0,
            "activation": bool(getattr(options, "fusedActivationFunction", 0)) or is_followed,
        }
        if node.kind == "BATCH_MATMUL":
            *batches, m, n = self._shape(node.outputs[0])
            k = self._shape(source)[-2 if options and options.adjX else -1]
            return MatMul(shape=Shape(m, n, k, prod(batches)), **traits)
        if node.kind == "FULLY_CONNECTED":
            n, k = self._shape(weights)
            return FullyConnected(
                rows=prod(self._shape(source)) // k, inputs=k, outputs=n, **traits
            )
        return self._convolution(source, self._shape(weights), traits)

    def _convolution(self, source: int, weights: Sizes, traits: dict[str, Any]) -> Convolution:
        options, (batch, *image) = self._node.options, self._shape(source)
        before, after = Image(*image), Image(*self._shape(self._node.outputs[0])[1:])
        kernel, stride = Size(*weights[1:3]), Size(options.strideH, options.strideW)
        convolution = Convolution(
            source=before,
            result=after,
            kernel=kernel,
            batch=batch,
            stride=stride,
            padding=same_padding(before, after, kernel, stride),
            groups=before.channels // weights[3],
            **traits,
        )
        if self._node.kind == "TRANSPOSE_CONV":
            return replace(convolution, transposed=True)
        dilation = Size(options.dilationHFactor, options.dilationWFactor)
        return replace(convolution, dilation=dilation).after_padding(self._zeros_added(source))

    def _zeros_added(self, source: int) -> list[tuple[int, int]]:
        """Before and after each axis, by a PAD that only this node reads."""
        graph, pad = self._graph, self._graph.producers.get(source)
        if not (pad and pad.kind in ("PAD", "PADV2") and graph.only_reader(source)):
            return []
        if pad.kind == "PADV2" and set(graph.content(pad.inputs[2])) != {0}:
            return []
        element = _ELEMENTS[graph.tensor(pad.inputs[1]).Type()]
        return list(np.frombuffer(graph.content(pad.inputs[1]), element).reshape(-1, 2).tolist())
