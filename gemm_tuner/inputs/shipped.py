"""Where the data that we ship lies. Wheels are unpacked when installed, so these are real files."""

from importlib.resources import files
from pathlib import Path

from gemm_tuner.problem.experiment import DataType, Strategy

_CONFIGS = Path(str(files("gemm_tuner.configs")))
_SHAPES = Path(str(files("gemm_tuner.shapes")))


def configs_file(strategy: Strategy, data_type: DataType) -> Path:
    return _CONFIGS / f"{strategy}_{data_type}.csv"


def shipped_networks() -> list[str]:
    return sorted({path.name.partition(".")[0] for path in _SHAPES.glob("*.csv")})


def network_file(name: str, data_type: DataType | None) -> Path:
    """A network has a file for each further type in which ACL runs other GEMMs than in f32."""
    own = _SHAPES / f"{name}.{data_type}.csv"
    return own if own.is_file() else _SHAPES / f"{name}.csv"
