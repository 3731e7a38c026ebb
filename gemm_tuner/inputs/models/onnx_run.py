"""What a run of ONNX Runtime on samples shows of an ONNX model's tensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, inliner

from gemm_tuner.inputs.models.onnx_shapes import Seen
from gemm_tuner.inputs.models.runtime_process import ask_runtime, serve
from gemm_tuner.inputs.models.samples import Arrays

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def run_on(path: Path, samples: Arrays, tensors: Sequence[str], conditions: Sequence[str]) -> Seen:
    """The shapes of these tensors of the main graph, and the values of these conditions."""
    request = str(path.absolute()), list(samples), tensors, conditions
    allowed = "samples that ONNX Runtime can run the model on"
    (answer,) = ask_runtime(__name__, [request], [*samples.values()], f"{path}, --input", allowed)
    return Seen(*answer)


def _run(
    samples: list[NDArray[Any]], path: str, inputs: list[str], tensors: list[str], tests: list[str]
) -> Seen:
    model = onnx.load(path, load_external_data=False)
    model = inliner.inline_local_functions(model) if model.functions else model
    graph = model.graph
    made = {name for node in graph.node for name in node.output}
    # Asking for the shapes, and not for the tensors, lets the run free each in its time.
    shapes = {name: f"shape of {name}" for name in tensors if name in made}
    conditions = {name: f"value of {name}" for name in tests}
    for kind, probes in ("Shape", shapes), ("Identity", conditions):
        graph.node.extend(helper.make_node(kind, [name], [probe]) for name, probe in probes.items())
        graph.output.extend(onnx.ValueInfoProto(name=probe) for probe in probes.values())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(_WEIGHTS_FOLDER, str(Path(path).parent))
    onnxruntime.set_seed(0)  # a voice draws its durations at random, and a resumed run must agree
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    asked = [*shapes.values(), *conditions.values()]
    answers = dict(
        zip(asked, session.run(asked, dict(zip(inputs, samples, strict=True))), strict=False)
    )
    return Seen(
        {name: answers[probe].tolist() for name, probe in shapes.items()},
        {name: bool(answers[probe].any()) for name, probe in conditions.items()},
    )


if __name__ == "__main__":
    serve(_run)
