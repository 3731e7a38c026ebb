"""The operations, with their sizes. Each field is also an option of the command."""

from dataclasses import dataclass, fields
from math import isfinite, prod
from numbers import Integral
from typing import ClassVar, Literal

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.geometry import cdiv
from gemm_tuner.profile.storage import Order, Storage

MAX_SIZE = 2**31 - 1
MAX_SCALE = 65504.0  # the largest f16
Extent = tuple[int, ...]  # height and width, after depth if there is one


def option(field: str) -> str:
    return "--" + field.replace("_", "-")


def _size(field: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= MAX_SIZE:
        raise InputError(expected(option(field), f"a size from {least} to {MAX_SIZE:,}", value))
    return int(value)


@dataclass(frozen=True)
class _Problem:
    def _set(self, field: str, value: object) -> None:
        object.__setattr__(self, field, value)

    def _check_sizes(self, *names: str) -> None:
        for name in names:
            self._set(name, _size(name, getattr(self, name)))

    def columns(self) -> dict[str, object]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: "x".join(map(str, value)) if isinstance(value, tuple) else value
            for name, value in values.items()
        }

    def options(self) -> list[str]:
        """The command's options that describe this problem, without those left at their default."""
        given = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        values = self.columns()
        return [word for name in given for word in (option(name), str(values[name]))]

    def __str__(self) -> str:
        return " ".join(self.options())


@dataclass(frozen=True)
class _Matrices(_Problem):
    m: int
    n: int
    k: int
    batch: int = 1

    def __post_init__(self) -> None:
        self._check_sizes("m", "n", "k", "batch")

    @property
    def shape(self) -> Shape:
        return Shape(self.m, self.n, self.k, self.batch)


@dataclass(frozen=True)
class Gemm(_Matrices):
    """alpha · A · B + beta · C, where A is the LHS and B the RHS. The output is laid out like C."""

    operation: ClassVar[str] = "gemm"
    alpha: float = 1.0
    beta: float = 0.0
    layout_a: Order | str = Order.ROW
    layout_b: Order | str = Order.ROW
    lda: int | None = None
    ldb: int | None = None
    ldc: int | None = None
    stride_a: int | None = None  # between batches; 0 shares one matrix among all
    stride_b: int | None = None
    stride_c: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("alpha", "beta"):
            if not isfinite(scale := getattr(self, name)) or abs(scale) > MAX_SCALE:
                raise InputError(expected(option(name), f"a number within ±{MAX_SCALE:g}", scale))
            self._set(name, float(scale))
        for name in ("layout_a", "layout_b"):
            self._set(name, Order(getattr(self, name)))
        for name in ("lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c"):
            if (value := getattr(self, name)) is not None:
                self._set(name, _size(name, value, least=int(name not in ("stride_a", "stride_b"))))
        for matrix, storage in zip("abc", (self.lhs, self.rhs, self.dst), strict=True):
            if storage.leading < storage.line_length:
                allowed = f"at least {storage.line_length}, the length of a {storage.order}"
                raise InputError(expected(f"--ld{matrix}", allowed, storage.leading))
            if storage.batches_overlap:
                allowed = f"batches that do not overlap, as with {storage.matrix_span} or more"
                raise InputError(expected(f"--stride-{matrix}", allowed, storage.batch_stride))

    @property
    def is_scaled(self) -> bool:
        return (self.alpha, self.beta) != (1, 0)

    @property
    def lhs(self) -> Storage:
        return Storage.of(self.batch, self.m, self.k, Order(self.layout_a), self.lda, self.stride_a)

    @property
    def rhs(self) -> Storage:
        return Storage.of(self.batch, self.k, self.n, Order(self.layout_b), self.ldb, self.stride_b)

    @property
    def dst(self) -> Storage:
        return Storage.of(self.batch, self.m, self.n, Order.ROW, self.ldc, self.stride_c)


@dataclass(frozen=True)
class SparseGemm(_Matrices):
    """A · B, where at most two of every four neighbours along K in A are not zero."""

    operation: ClassVar[str] = "sparse-gemm"

    @property
    def lhs(self) -> Storage:
        return Storage.of(self.batch, self.m, self.k)

    @property
    def rhs(self) -> Storage:
        return Storage.of(self.batch, self.k, self.n)

    @property
    def dst(self) -> Storage:
        return Storage.of(self.batch, self.m, self.n)


@dataclass(frozen=True)
class ConvAxis:
    """One direction of a convolution."""

    size: int
    window: int
    stride: int
    dilation: int
    padding: int | Literal["same"]

    @property
    def reach(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def pads(self) -> tuple[int, int]:
        """Before and after. As in TensorFlow, `same` puts an odd element after."""
        if self.padding != "same":
            return self.padding, self.padding
        total = max((cdiv(self.size, self.stride) - 1) * self.stride + self.reach - self.size, 0)
        return total // 2, total - total // 2

    @property
    def outputs(self) -> int:
        return (self.size + sum(self.pads) - self.reach) // self.stride + 1


@dataclass(frozen=True)
class Conv(_Problem):
    """NHWC if `size` has two numbers, NDHWC if it has three. One number serves for every axis."""

    size: Extent
    channels: int
    filters: int
    batch: int = 1
    window: Extent | int = 3
    stride: Extent | int = 1
    padding: Extent | int | Literal["same"] = 0
    dilation: Extent | int = 1

    def __post_init__(self) -> None:
        self._check_sizes("channels", "filters", "batch")
        if not isinstance(self.size, tuple | list) or len(self.size) not in (2, 3):
            raise InputError(expected("--size", "two or three numbers", self.size))
        for name in ("size", "window", "stride", "padding", "dilation"):
            if (name, getattr(self, name)) != ("padding", "same"):
                least = int(name != "padding")
                sizes = tuple(_size(name, value, least) for value in self._per_axis(name))
                self._set(name, sizes if name == "size" or len(set(sizes)) > 1 else sizes[0])
        for axis in self.axes:
            padded = axis.size + sum(axis.pads)
            if axis.outputs < 1 or padded > MAX_SIZE:
                allowed = f"a padded size from {axis.reach}, the window's reach, to {MAX_SIZE:,}"
                raise InputError(expected(str(self), allowed, padded))

    def _per_axis(self, name: str) -> tuple[int, ...]:
        value = getattr(self, name)
        values = tuple(value) if isinstance(value, tuple | list) else (value,) * len(self.size)
        if len(values) != len(self.size):
            raise InputError(expected(option(name), f"one number or {len(self.size)}", value))
        return values

    @property
    def operation(self) -> str:
        return f"conv{len(self.size)}d"

    @property
    def axes(self) -> list[ConvAxis]:
        return list(map(ConvAxis, *(self._per_axis(field.name) for field in fields(ConvAxis))))

    @property
    def shape(self) -> Shape:
        """The GEMM that it is lowered to."""
        axes = self.axes
        k = prod(axis.window for axis in axes) * self.channels
        return Shape(prod(axis.outputs for axis in axes), self.filters, k, self.batch)

    @property
    def is_pointwise(self) -> bool:
        """The input is then the LHS already, and ACL skips im2col."""
        return all((axis.window, axis.stride, axis.pads) == (1, 1, (0, 0)) for axis in self.axes)

    @property
    def lhs(self) -> Storage:
        """The input, with a row for each position."""
        return Storage.of(self.batch, prod(self.size), self.channels)

    @property
    def rhs(self) -> Storage:
        return Storage.of(1, self.shape.k, self.filters)

    @property
    def dst(self) -> Storage:
        return Storage.of(self.batch, self.shape.m, self.filters)


Problem = Gemm | SparseGemm | Conv
