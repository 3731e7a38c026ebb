"""Loads an ONNX file without its weights, so that size on disk costs neither time nor memory."""

import mmap
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from gemm_tuner.problem.errors import InputError, expected

MAX_VALUE_BYTES = 4096  # shapes, indices and zero points are smaller; weights are larger
_MAX_NESTING = 100  # protobuf's own limit
# For each message of onnx.proto, the numbers of the fields that lead to tensors.
_ROUTES = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
_TENSOR_DATA = {4, 5, 7, 9, 10, 11}  # float_data, int32_data, int64_data, raw_data and the like
_VARINT, _BYTES = 0, 2  # protobuf's wire types; the others have these fixed sizes
_FIXED_BYTES = {1: 8, 5: 4}


def load_without_weights(path: Path) -> onnx.ModelProto:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model = onnx.load_model_from_string(_lighten(data, 0, len(data), "model", 0))
        if model.graph.node and model.opset_import:
            return model
    except (DecodeError, LookupError, ValueError):
        pass
    raise InputError(expected(str(path), "an ONNX model", "another kind of file, or a damaged one"))


def _lighten(data: mmap.mmap, at: int, end: int, message: str, depth: int) -> bytes:
    """Copies a message's fields, but for large tensors' data, which is never touched."""
    kept = []
    while at < end:
        start = at
        tag, at = _read_varint(data, at)
        number, wire_type = divmod(tag, 8)
        size = 0
        if wire_type == _VARINT:
            _, at = _read_varint(data, at)
        elif wire_type == _BYTES:
            size, at = _read_varint(data, at)
        else:
            size = _FIXED_BYTES[wire_type]
        at += size
        if at > end or not number or depth > _MAX_NESTING:
            raise ValueError
        if size > MAX_VALUE_BYTES and (inner := _ROUTES.get(message, {}).get(number)):
            body = _lighten(data, at - size, at, inner, depth + 1)
            kept += [_varint(tag), _varint(len(body)), body]
        elif size <= MAX_VALUE_BYTES or message != "tensor" or number not in _TENSOR_DATA:
            kept.append(data[start:at])
    return b"".join(kept)


def _read_varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise ValueError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
