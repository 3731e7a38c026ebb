"""Where the elements of a batch of matrices lie in memory, in BLAS's terms."""

from typing import NamedTuple

from gemm_tuner.problem.experiment import Choice
from gemm_tuner.problem.layout import Layout


class Order(Choice):
    ROW = "row"
    COLUMN = "column"


class Storage(NamedTuple):
    """Distances are in elements. A line is a row, or a column in column order."""

    batches: int  # 1 if all batches share the matrix
    rows: int
    columns: int
    order: Order
    leading: int  # from one line to the next
    batch_stride: int

    @classmethod
    def of(
        cls,
        batches: int,
        rows: int,
        columns: int,
        order: Order = Order.ROW,
        leading: int | None = None,
        batch_stride: int | None = None,
    ) -> "Storage":
        """Distances that are not given leave no gaps."""
        lines, length = (rows, columns) if order is Order.ROW else (columns, rows)
        leading = length if leading is None else leading
        batch_stride = lines * leading if batch_stride is None else batch_stride
        batches = batches if batch_stride else 1
        return cls(batches, rows, columns, order, leading, batch_stride * (batches > 1))

    @property
    def lines(self) -> int:
        return self.rows if self.order is Order.ROW else self.columns

    @property
    def line_length(self) -> int:
        return self.columns if self.order is Order.ROW else self.rows

    @property
    def matrix_span(self) -> int:
        return (self.lines - 1) * self.leading + self.line_length

    @property
    def span(self) -> int:
        """From the first element to just past the last."""
        return (self.batches - 1) * self.batch_stride + self.matrix_span

    @property
    def batches_overlap(self) -> bool:
        """They may follow one another, or lie side by side in each line, as attention heads do."""
        all_lines = (self.batches - 1) * self.batch_stride + self.line_length
        side_by_side = self.batch_stride >= self.line_length and all_lines <= self.leading
        return self.batches > 1 and self.batch_stride < self.matrix_span and not side_by_side

    def layout(self, element_bytes: int, start: int = 0) -> Layout:
        return Layout(start, self.leading * element_bytes, self.batch_stride * element_bytes)
