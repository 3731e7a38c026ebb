"""A TFLite model's tensor shapes for other sizes of its inputs than those in the file.

TFLite's interpreter works them out. It trusts the model, and a damaged one can corrupt its
memory, so it runs in a process of its own.
"""

import json
import subprocess
import sys
from pathlib import Path

from gemm_tuner.inputs.models.operations import Sizes
from gemm_tuner.problem.errors import InputError, expected

TIME_LIMIT_S = 120  # a loop in the model may never end on an input of zeros


def resized_shapes(path: Path, inputs: dict[int, list[int]], run: bool) -> list[dict[int, Sizes]]:
    """Each subgraph's shapes, by tensor. Those that a graph computes are known only with `run`."""
    request = json.dumps([str(path), list(inputs.items()), run])
    command = [sys.executable, "-P", "-m", __name__, request]

    def refusal(cause: str) -> InputError:
        allowed = "sizes that TFLite can run the model with"
        return InputError(expected(f"{path}, --dim", allowed, f"{list(inputs.values())} ({cause})"))

    try:
        child = subprocess.run(command, capture_output=True, errors="replace", timeout=TIME_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise refusal(f"it did not end within {TIME_LIMIT_S} s") from None
    if child.returncode < 0:
        raise refusal("it crashed")
    if child.returncode:
        raise refusal(child.stderr.strip().rpartition("\n")[2])
    graphs = json.loads(child.stdout.splitlines()[-1])
    return [{index: tuple(shape) for index, shape in graph} for graph in graphs]


def _print_shapes(path: str, inputs: list[tuple[int, list[int]]], run: bool) -> None:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # a delegate repacks the weights
    interpreter = Interpreter(path, experimental_op_resolver_type=resolver)
    for index, shape in inputs:
        interpreter.resize_tensor_input(index, shape)
    interpreter.allocate_tensors()
    if run:
        for index, _ in inputs:
            interpreter.tensor(index)().fill(0)
        interpreter.invoke()
    graphs = map(interpreter.get_tensor_details, range(interpreter.num_subgraphs()))
    print(json.dumps([[(t["index"], t["shape"].tolist()) for t in graph] for graph in graphs]))


if __name__ == "__main__":
    _print_shapes(*json.loads(sys.argv[1]))
