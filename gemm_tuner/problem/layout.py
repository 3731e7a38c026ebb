"""Where each matrix of an experiment lies in its buffer."""

from typing import NamedTuple

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.families.record import OutputStage
from gemm_tuner.problem.geometry import launch_shape, packed_lhs, packed_rhs, round_up

GUARD_BYTES = 1024  # before and after the output, and a multiple of any device's alignment


class Layout(NamedTuple):
    """In bytes. A batch stride of 0 shares one matrix among all batches."""

    start: int
    row_stride: int
    batch_stride: int
    blocks_per_row: int = 0

    @property
    def arguments(self) -> tuple[int, ...]:
        """For prelude.cl's LAYOUT."""
        return self.row_stride, self.blocks_per_row, self.start, 0, self.batch_stride, 0


class RhsPacking(NamedTuple):
    """How the GEMM kernel wants its RHS."""

    layout: Layout  # with the stride of stored batches, even if there is only one
    block: tuple[int, int]  # columns and rows
    # In elements: between the blocks of a row, steps along K, a block's columns and its rows.
    steps: tuple[int, int, int, int]


def dense(rows: int, columns: int, element_bytes: int, start: int = 0) -> Layout:
    return Layout(start, columns * element_bytes, rows * columns * element_bytes)


def output_bytes(experiment: Experiment) -> int:
    """Of one element. With no output stage, qasymm8 ends with raw 32-bit sums."""
    data_type = experiment.data_type
    is_raw = not data_type.is_float and experiment.config.family.output_stage is OutputStage.NONE
    return 4 if is_raw else data_type.size_bytes


def lhs_packing(experiment: Experiment) -> Layout:
    width, height, v0 = packed_lhs(experiment)
    row_bytes = width * experiment.data_type.size_bytes
    return Layout(0, row_bytes, height * row_bytes, v0)


def packs_rhs(experiment: Experiment) -> bool:
    """Whether the GEMM kernel reads a copy of the RHS: reshaped, or padded to whole tiles."""
    config = experiment.config
    return config.family.reshapes_rhs or experiment.shape.n % config.n0 != 0


def rhs_packing(experiment: Experiment, device: Device) -> RhsPacking:
    config, element_bytes = experiment.config, experiment.data_type.size_bytes
    n0, k0 = config.n0, config.k0
    if not config.family.reshapes_rhs:  # only padded: one long row of blocks, each 1 high
        _, n, k, _ = launch_shape(experiment)
        width = round_up(n, n0)
        layout = dense(k, width, element_bytes)._replace(blocks_per_row=width // n0)
        return RhsPacking(layout, (n0, 1), (n0, width, 1, width))
    width, height, h0 = packed_rhs(experiment)
    if config.export_image:
        width = round_up(width, 4 * max(device.image_pitch_alignment, 1))
    lanes = k0 if config.transpose_rhs else n0
    slot, vector = (lanes, lanes * h0) if config.interleave_rhs else (n0 * k0, lanes)
    column, row = (vector, 1) if config.transpose_rhs else (1, vector)
    row_bytes = width * element_bytes
    layout = Layout(0, row_bytes, height * row_bytes, h0)
    return RhsPacking(layout, (n0, k0), (slot, n0 * k0 * h0, column, row))
