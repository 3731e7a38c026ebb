"""Where the data that we ship lies. Wheels are unpacked when installed, so these are real files."""

from importlib.resources import files
from pathlib import Path

from msgspec.json import Decoder

from gemm_tuner.inputs.models.operations import Convolution, FullyConnected, MatMul, Operation
from gemm_tuner.problem.experiment import DataType, Strategy

_CONFIGS = Path(str(files("gemm_tuner.configs")))
_SHAPES = Path(str(files("gemm_tuner.shapes")))


def configs_file(strategy: Strategy, data_type: DataType) -> Path:
    return _CONFIGS / f"{strategy}_{data_type}.csv"


def shipped_networks() -> list[str]:
    return sorted(path.stem for path in _SHAPES.glob("*.jsonl"))


def read_network(name: str) -> list[Operation]:
    """Operations, since the GEMMs that they become depend on the GPU, the type and fast math."""
    decoder: Decoder[Operation] = Decoder(Convolution | FullyConnected | MatMul)
    return decoder.decode_lines((_SHAPES / f"{name}.jsonl").read_bytes())
