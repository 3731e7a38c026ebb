"""CLBlast's GEMM on our own queue and buffers: a second opinion, and a time to compare with."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_size_t, c_uint16, c_void_p
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from gemm_tuner.problem.experiment import DataType, Shape
from gemm_tuner.profile.storage import Order, Storage
from gemm_tuner.runners.opencl.driver import Driver, DriverError
from gemm_tuner.runners.opencl.local_driver import LocalDriver

_ROW_MAJOR = 101  # from clblast_c.h, like the next
_TRANSPOSE = {Order.ROW: 111, Order.COLUMN: 112}


class Matrix(NamedTuple):
    buffer: cl.Buffer
    storage: Storage
    start: int = 0  # in elements

    def arguments(self) -> tuple[c_void_p | c_size_t, ...]:
        distances = self.start, self.storage.leading, self.storage.batch_stride
        return c_void_p(self.buffer.int_ptr), *map(c_size_t, distances)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libclblast.so.1")


class GemmCall(NamedTuple):
    """Overwrites C with alpha · A · B + beta · C."""

    driver: LocalDriver
    data_type: DataType
    shape: Shape
    scales: tuple[float, float]
    matrices: Sequence[Matrix]

    def enqueue(self) -> cl.Event:
        """The event is that of the last of CLBlast's kernels."""
        is_half = self.data_type is DataType.F16
        alpha, beta = (
            c_uint16(int(np.float16(np.float32(scale)).view(np.uint16)))
            if is_half
            else c_float(scale)
            for scale in self.scales
        )
        (a, b, c), (m, n, k, batches), event = self.matrices, self.shape, c_void_p()
        if batches == 1:  # it refuses a stride of 0 for C even then
            c = c._replace(storage=c.storage._replace(batch_stride=c.storage.span))
        status = _library()[f"CLBlast{'H' if is_half else 'S'}gemmStridedBatched"](
            *(_ROW_MAJOR, _TRANSPOSE[a.storage.order], _TRANSPOSE[b.storage.order]),
            *map(c_size_t, (m, n, k)),
            *(alpha, *a.arguments(), *b.arguments(), beta, *c.arguments(), c_size_t(batches)),
            *(byref(c_void_p(self.driver.queue.int_ptr)), byref(event)),
        )
        if status or not event.value:
            raise DriverError(f"status {status}")
        return cl.Event.from_int_ptr(event.value, retain=False)

    def samples_us(self, count: int) -> list[float]:
        """From the end of one call to the end of the next, so that all of its kernels count."""
        events = [self.enqueue() for _ in range(count + 1)]
        stamps_ns, _ = self.driver.wait(self.driver.fence(events))
        ends = (end for _, end in filter(None, stamps_ns))
        return [(later - earlier) / 1000 for earlier, later in pairwise(ends)]


@cache
def is_usable(driver: Driver, data_type: DataType) -> bool:
    """Its first call compiles all of its kernels, which must not count against a case's time."""
    if not data_type.is_float or not isinstance(driver, LocalDriver):
        return False
    try:
        _library()
    except OSError:  # not installed
        return False
    scalars = [Matrix(driver.upload(np.zeros(1)), Storage.of(1, 1, 1)) for _ in "abc"]
    GemmCall(driver, data_type, Shape(1, 1, 1), (1.0, 0.0), scalars).samples_us(0)
    return True
