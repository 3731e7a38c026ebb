"""The matrix products into which ACL's CLLSTMLayer divides an LSTM."""

from collections.abc import Iterator
from typing import NamedTuple

from gemm_tuner.inputs.models.operations import LstmProduct
from gemm_tuner.problem.experiment import DataType, Shape


class Lstm(NamedTuple):
    name: str
    data_type: DataType | None
    steps: int  # in all directions together
    batch: int
    inputs: int
    cells: int
    outputs: int
    has_input_gate: bool = True  # or it is 1 minus the forget gate
    is_normalised: bool = False  # which adds the gates' biases later
    has_projection: bool = False
    has_projection_bias: bool = False

    def products(self) -> Iterator[LstmProduct]:
        def product(part: str, n: int, k: int, bias: bool, times: int = 1) -> LstmProduct:
            return LstmProduct(
                name=f"{self.name} {part}",
                data_type=self.data_type,
                shape=Shape(self.batch, n, k),
                bias=bias,
                count=self.steps * times,
                is_fully_connected=part != "cell state",
            )

        bias = not self.is_normalised
        # A gate takes the input and the state in one product, and the cell in two.
        yield product(
            "gates", self.cells, self.inputs + self.outputs, bias, 2 + self.has_input_gate
        )
        yield product("cell input", self.cells, self.inputs, bias)
        yield product("cell state", self.cells, self.outputs, bias=False)
        if self.has_projection:
            yield product("projection", self.outputs, self.cells, self.has_projection_bias)
