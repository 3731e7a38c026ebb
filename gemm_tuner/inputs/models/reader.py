"""A model file's layers, and what was left out of them."""

import logging
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from gemm_tuner.files.limits import MAX_SIZE
from gemm_tuner.inputs.models.dims import Dims, combinations, scenario_name
from gemm_tuner.inputs.models.lowering import lower
from gemm_tuner.inputs.models.operations import UNKNOWN_SIZES, LeftOut, Operation
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import DataType, Layer

log = logging.getLogger(__name__)

# Each format is an optional extra, and a module `FORMAT_model` with a function `open_model`.
_FORMATS = {".onnx": "onnx", ".tflite": "tflite", ".lite": "tflite"}
# Models that we cannot read. They must not be taken for CSV.
_OTHER_FORMATS = (
    *(".pt", ".pth", ".pt2", ".pte", ".ckpt", ".safetensors", ".gguf", ".ort", ".armnn"),
    *(".pb", ".h5", ".hdf5", ".keras", ".caffemodel", ".mlmodel", ".mlpackage"),
)
# Neither format's library checks a file as it reads: damage shows as a bad index, size or type.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)
_EXAMPLES = 3  # of each reason to leave an operation out; -v names them all


class NetworkFile(Protocol):
    @property
    def dims(self) -> Collection[str]:
        """The dynamic dimensions that can be set."""

    @property
    def needed_dims(self) -> Collection[str]:
        """Those that must be."""

    def operations(self, sizes: Mapping[str, int]) -> Iterable[Operation]: ...


class ModelLayers(NamedTuple):
    scenarios: dict[str, list[Layer]]  # equal layers merged, under the first one's name
    left_out: list[LeftOut]
    dims: list[str]  # the dynamic dimensions that the model has

    @property
    def layers(self) -> list[Layer]:
        return [layer for layers in self.scenarios.values() for layer in layers]


def is_model(path: Path) -> bool:
    return path.suffix.lower() in (*_FORMATS, *_OTHER_FORMATS)


def read_model(
    path: str | Path,
    data_type: DataType | str | None = None,
    dims: Dims | None = None,
    matmul: bool = False,
) -> ModelLayers:
    """The GEMMs of an ONNX or TFLite model, over every combination of the sizes in `dims`."""
    wanted = None if data_type is None else DataType(data_type)
    try:
        return _read(Path(path), wanted, dims or {}, matmul)
    except InputError:
        raise
    except OSError as error:
        raise InputError(expected(str(path), "a file to read", error.strerror)) from None
    except _DAMAGE as error:
        log.debug("%s could not be read", path, exc_info=True)
        given = f"a damaged one ({type(error).__name__}: {error})"
        raise InputError(expected(str(path), "a well-formed model", given)) from None


def _read(path: Path, wanted: DataType | None, dims: Dims, matmul: bool) -> ModelLayers:
    model = _open(path)
    scenarios = {}
    left_out: dict[LeftOut, None] = {}
    for sizes in combinations(path, dims, model.dims, model.needed_dims):
        counts: Counter[Layer] = Counter()
        names: dict[Layer, str] = {}
        for operation in model.operations(sizes):
            layer = lower(operation, wanted, matmul)
            if isinstance(layer, LeftOut):
                left_out[layer] = None
            elif not all(0 <= size <= MAX_SIZE for size in layer.shape):
                place = f"{path}, layer {layer.name!r}"
                raise InputError(expected(place, f"sizes from 1 to {MAX_SIZE}", layer.shape))
            elif all(layer.shape) and layer.count > 0:
                key = replace(layer, name="", count=1)
                counts[key] += layer.count
                names.setdefault(key, layer.name.strip())
        layers = [replace(x, count=n, name=names[x]) for x, n in counts.items()]
        scenarios[scenario_name(sizes)] = layers
    log_left_out(path.name, left_out)
    return ModelLayers(scenarios, list(left_out), list(model.dims))


def _open(path: Path) -> NetworkFile:
    if not (extra := _FORMATS.get(path.suffix.lower())):
        allowed = "an ONNX (.onnx) or TFLite (.tflite) model"
        raise InputError(expected(str(path), allowed, f"{path.name}: convert it to one of those"))
    try:
        module = import_module(f"{__package__}.{extra}_model")
    except ModuleNotFoundError as error:
        remedy = f"run ./setup.sh {extra}, or install gemm-tuner with its extra [{extra}]"
        raise TunerError(f"{path}: reading it needs the package {error.name}; {remedy}") from None
    model: NetworkFile = module.open_model(path)
    return model


def log_left_out(model: str, left_out: Iterable[LeftOut]) -> None:
    by_reason = defaultdict(list)
    for item in left_out:
        by_reason[item.reason].append(item)
        log.debug("%s: left out %r: %s", model, item.name, item.reason)
    for reason, items in by_reason.items():
        names = list(dict.fromkeys(repr(item.name) for item in items))
        more = f" and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
        say = log.warning if reason.startswith(UNKNOWN_SIZES) else log.info  # GEMMs may be missing
        say("%s: left out %s%s: %s", model, ", ".join(names[:_EXAMPLES]), more, reason)
        if shapes := dict.fromkeys(str(item.shape) for item in items if item.shape):
            log.info("  as M,N,K,B: %s", "  ".join(shapes))
