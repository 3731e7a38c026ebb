"""A TFLite model's tensor shapes for other inputs than the file describes, from its interpreter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gemm_tuner.inputs.models.operations import Sizes
from gemm_tuner.inputs.models.runtime_process import ask_runtime, serve


def interpreted_shapes(
    path: Path, inputs: list[list[list[int]]], run: bool, samples: Sequence[NDArray[Any]]
) -> list[list[dict[int, Sizes]]]:
    """For each list of the inputs' shapes, each subgraph's shapes by tensor.

    Those that a graph computes are known only with `run`: on the samples, or else on zeros.
    """
    option, what = ("--input", "samples") if samples else ("--dim", "sizes")
    allowed = f"{what} that TFLite can run the model with"
    requests = [(str(path), each, run) for each in inputs]
    answers = ask_runtime(__name__, requests, samples, f"{path}, {option}", allowed)
    return [[{index: tuple(shape) for index, shape in graph} for graph in x] for x in answers]


def _shapes(samples: list[NDArray[Any]], path: str, inputs: list[list[int]], run: bool) -> object:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # a delegate repacks the weights
    interpreter = Interpreter(path, experimental_op_resolver_type=resolver)
    indices = [each["index"] for each in interpreter.get_input_details()]
    try:
        for index, shape in zip(indices, inputs, strict=True):
            interpreter.resize_tensor_input(index, shape)
        interpreter.allocate_tensors()
        if run:
            for place, index in enumerate(indices):
                interpreter.tensor(index)()[...] = samples[place] if samples else 0
            interpreter.invoke()
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"for the input shapes {inputs}: {error}") from None
    graphs = map(interpreter.get_tensor_details, range(interpreter.num_subgraphs()))
    return [[(t["index"], t["shape"].tolist()) for t in graph] for graph in graphs]


if __name__ == "__main__":
    serve(_shapes)
