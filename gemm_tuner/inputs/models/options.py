"""What users say about how their models run."""

from collections.abc import Mapping
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gemm_tuner.inputs.models.dims import Dims
from gemm_tuner.problem.experiment import DataType

if TYPE_CHECKING:
    from numpy.typing import NDArray

Samples = Mapping[str, "str | PathLike[str] | NDArray[Any]"]  # a .npy file or an array, by input


class ModelOptions(NamedTuple):
    data_type: DataType | None = None  # overrides the model's own, which can change ACL's method
    dims: Dims = MappingProxyType({})
    matmul: bool = False  # take what Arm NN gives to ACL's MatMul kernels as plain GEMM calls
    fast_math: bool = False
    samples: Samples = MappingProxyType({})

    @classmethod
    def of(
        cls,
        data_type: DataType | str | None = None,
        dims: Dims | None = None,
        matmul: bool = False,
        fast_math: bool = False,
        inputs: Samples | None = None,
    ) -> Self:
        """From the keyword arguments of the API."""
        wanted = None if data_type is None else DataType(data_type)
        return cls(wanted, dims or {}, matmul, fast_math, inputs or {})
