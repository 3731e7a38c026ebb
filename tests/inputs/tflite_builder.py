"""Small TFLite models that TFLite's own interpreter can run."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class Builder:
    def __init__(self, kind="float32", weight_zero_point=0):
        self.kind, self.weight_zero_point = kind, weight_zero_point
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    def tensor(self, shape, name="", kind=None):
        kind = kind or self.kind
        tensor = schema.TensorT(
            shape=[abs(size) for size in shape],
            shapeSignature=list(shape),
            type=getattr(schema.TensorType, kind.upper()),
            name=name,
        )
        if kind.endswith("int8"):
            tensor.quantization = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, name="x"):
        """A negative size is dynamic, and stored as its absolute value."""
        self.graph.inputs.append(self.tensor(shape, name))
        return self.graph.inputs[-1]

    def weights(self, *shape, kind=None, values=0, per_channel=False):
        index = self.tensor(shape, kind=kind)
        tensor = self.graph.tensors[index]
        tensor.buffer = len(self.model.buffers)
        data = np.full(shape, values, kind or self.kind).view(np.uint8).ravel()
        self.model.buffers.append(schema.BufferT(data=data))
        if tensor.quantization:
            scales = shape[0] if per_channel else 1
            tensor.quantization.scale = [1.0] * scales
            tensor.quantization.zeroPoint = [self.weight_zero_point] * scales
        return index

    def add(self, operator, inputs, shape, options=None, name="", kind=None):
        code = getattr(schema.BuiltinOperator, operator)
        codes = self.model.operatorCodes
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code))
        self.graph.outputs = [self.tensor(shape, name, kind)]
        node = schema.OperatorT(len(codes) - 1, inputs, self.graph.outputs, builtinOptions=options)
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        self.graph.operators.append(node)
        return self.graph.outputs[0]

    def save(self, folder):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        (path := folder / "net.tflite").write_bytes(builder.Output())
        return path
