"""A TFLite model's tensor shapes for other inputs than the file describes, from its interpreter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gemm_tuner.inputs.models.operations import Sizes
from gemm_tuner.inputs.models.runtime_process import ask_runtime, serve


def interpreted_shapes(
    path: Path, inputs: dict[int, list[int]], run: bool, samples: Sequence[NDArray[Any]]
) -> list[dict[int, Sizes]]:
    """Each subgraph's shapes, by tensor. Those that a graph computes are known only with `run`.

    It runs on the samples, of which there is one for each input, or else on zeros.
    """
    option, what = ("--input", "samples") if samples else ("--dim", "sizes")
    place = f"{path}, {option} {list(inputs.values())}"
    request = str(path), list(inputs.items()), run
    graphs = ask_runtime(
        __name__, request, samples, place, f"{what} that TFLite can run the model with"
    )
    return [{index: tuple(shape) for index, shape in graph} for graph in graphs]


def _shapes(
    samples: list[NDArray[Any]], path: str, inputs: list[tuple[int, list[int]]], run: bool
) -> object:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # a delegate repacks the weights
    interpreter = Interpreter(path, experimental_op_resolver_type=resolver)
    for index, shape in inputs:
        interpreter.resize_tensor_input(index, shape)
    interpreter.allocate_tensors()
    if run:
        for place, (index, _) in enumerate(inputs):
            interpreter.tensor(index)()[...] = samples[place] if samples else 0
        interpreter.invoke()
    graphs = map(interpreter.get_tensor_details, range(interpreter.num_subgraphs()))
    return [[(t["index"], t["shape"].tolist()) for t in graph] for graph in graphs]


if __name__ == "__main__":
    serve(_shapes)
