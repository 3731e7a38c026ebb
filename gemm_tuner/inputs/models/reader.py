"""A model file's operations, for each set of sizes that the user gives."""

import logging
import struct
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gemm_tuner.inputs.models.dims import given_sizes, scenario_name
from gemm_tuner.inputs.models.operations import Operation
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.inputs.models.ranges import scenarios
from gemm_tuner.problem.errors import InputError, TunerError, expected

if TYPE_CHECKING:  # NumPy is slow to import
    from gemm_tuner.inputs.models.samples import Arrays, ModelInput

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


class NetworkFile(Protocol):
    @property
    def inputs(self) -> Mapping[str, "ModelInput"]: ...

    @property
    def dims(self) -> Collection[str]:
        """The dynamic dimensions that can be set."""

    @property
    def needed_dims(self) -> Collection[str]:
        """Those that must be."""

    def operations(
        self, sizes: Sequence[Mapping[str, int]], samples: "Arrays"
    ) -> list[list[Operation]]:
        """For each set of sizes."""


class ModelOperations(NamedTuple):
    """All that can be known of a model before the GPU is."""

    path: Path
    scenarios: dict[str, list[Operation]]
    ends: Mapping[str, Sequence[list[Operation]]] = {}  # of the scenarios that stand for a range
    dims: Collection[str] = ()
    inputs: Collection[str] = ()
    is_sampled: bool = False


def is_model(path: Path) -> bool:
    return path.suffix.lower() in (*_FORMATS, *_OTHER_FORMATS)


def read_model(path: Path, options: ModelOptions) -> ModelOperations:
    """Of an ONNX or TFLite model, for every combination of the sizes in `options.dims`."""
    if not (extra := _FORMATS.get(path.suffix.lower())):
        allowed = "an ONNX (.onnx) or TFLite (.tflite) model"
        raise InputError(expected(str(path), allowed, f"{path.name}: convert it to one of those"))
    try:
        return _read(import_module(f"{__package__}.{extra}_model").open_model(path), path, options)
    except ModuleNotFoundError as error:
        remedy = f"run ./setup.sh {extra}, or install gemm-tuner with its extra [{extra}]"
        raise TunerError(f"{path}: reading it needs the package {error.name}; {remedy}") from None
    except InputError:
        raise
    except OSError as error:
        raise InputError(expected(str(path), "a file to read", error.strerror)) from None
    except _DAMAGE as error:
        log.debug("%s could not be read", path, exc_info=True)
        given = f"a damaged one ({type(error).__name__}: {error})"
        raise InputError(expected(str(path), "a well-formed model", given)) from None


def _read(model: NetworkFile, path: Path, options: ModelOptions) -> ModelOperations:
    from gemm_tuner.inputs.models.samples import load_samples, with_sample_sizes

    samples = load_samples(options.samples, model.inputs)
    dims = with_sample_sizes(options.dims, samples, model.inputs)
    evaluate = partial(model.operations, samples=samples)
    sizes = given_sizes(path, dims, model.dims, model.needed_dims)
    named = {scenario_name(each): each for each in scenarios(sizes, evaluate, options.matmul)}
    ranged = [name for name, each in named.items() if any(x.low < x.high for x in each.values())]

    def at(place: str, names: Collection[str]) -> list[list[Operation]]:
        return evaluate(
            [{dim: getattr(x, place) for dim, x in named[name].items()} for name in names]
        )

    measured = dict(zip(named, at("sample", named), strict=True))
    ends = dict(zip(ranged, zip(at("low", ranged), at("high", ranged), strict=True), strict=True))
    return ModelOperations(path, measured, ends, model.dims, model.inputs, bool(samples))
