"""Sample values of a model's inputs, which give the sizes that depend on data."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.inputs.models.dims import Dims, input_options, listed_sizes
from gemm_tuner.inputs.models.options import Samples
from gemm_tuner.problem.errors import InputError, expected

Arrays = Mapping[str, NDArray[Any]]


class ModelInput(NamedTuple):
    axes: list[str | int] | None  # each one's size, or the name of a dynamic one
    element: np.dtype[Any] | None  # None for one that NumPy lacks


def load_samples(samples: Samples, inputs: Mapping[str, ModelInput]) -> Arrays:
    """Those that are meant for these inputs, in the inputs' own types."""
    return {
        name: _fitted(name, _load(name, samples[name]), inputs[name])
        for name in inputs
        if name in samples
    }


def with_sample_sizes(dims: Dims, arrays: Arrays, inputs: Mapping[str, ModelInput]) -> Dims:
    """A sample also sets its input's dynamic dimensions."""
    sizes = dict(dims)
    for name, array in arrays.items():
        for axis, size in zip(inputs[name].axes or (), array.shape, strict=False):
            if not isinstance(axis, str):
                continue
            if listed_sizes(axis, sizes.setdefault(axis, size)) != [range(size, size + 1)]:
                allowed = f"{axis} = {sizes[axis]}, as --dim or another sample gives it"
                raise InputError(expected(f"--input {name}", allowed, f"the shape {array.shape}"))
    return sizes


def require_all(path: Path, arrays: Arrays, inputs: Collection[str]) -> None:
    """Made-up values of the others, such as a length of 0, would give sizes that never occur."""
    if missing := [name for name in inputs if name not in arrays]:
        given = f"none for {', '.join(missing)}; add {input_options(missing)}"
        raise InputError(expected(str(path), "a sample of each input to run it on", given))


def _load(name: str, sample: Any) -> NDArray[Any]:
    if isinstance(sample, np.ndarray):
        return sample
    try:
        return np.lib.format.open_memmap(Path(sample), "r")
    except (OSError, TypeError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        allowed = "an array of numbers that numpy.save wrote"
        raise InputError(expected(f"--input {name}", allowed, f"{sample} ({cause})")) from None


def _fitted(name: str, array: NDArray[Any], wanted: ModelInput) -> NDArray[Any]:
    axes = list(array.shape) if wanted.axes is None else wanted.axes
    pairs = zip(axes, array.shape, strict=False)
    if len(axes) != array.ndim or any(isinstance(x, int) and x != size for x, size in pairs):
        shape = f"the shape ({', '.join(map(str, axes))})"
        raise InputError(expected(f"--input {name}", shape, array.shape))
    element = array.dtype if wanted.element is None else wanted.element
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            cast = array.astype(element, copy=False)
        if element.kind == "f" or np.array_equal(cast, array):
            return cast
    raise InputError(expected(f"--input {name}", f"values that fit {element}", array.dtype))
