"""An experiment is one shape, run with one config in one data type."""

from enum import StrEnum
from functools import cached_property
from importlib import import_module
from operator import attrgetter, index
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import force_setattr

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.families.record import Family


class Choice(StrEnum):
    """A name that users type, in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        for member in cls:
            if member == str(value).strip().lower():
                return member
        raise InputError(expected(cls.__name__, cls, repr(value)))


class DataType(Choice):
    F32 = "f32"
    F16 = "f16"
    QASYMM8 = "qasymm8"

    @cached_property
    def size_bytes(self) -> int:
        return {"f32": 4, "f16": 2, "qasymm8": 1}[self]

    @cached_property
    def is_float(self) -> bool:
        return self is not DataType.QASYMM8


class Strategy(Choice):
    """The families of kernels. Each has a module in families/, and a .cl file, of its name."""

    NATIVE = "native"
    RESHAPED_RHS_ONLY = "reshaped_rhs_only"
    RESHAPED = "reshaped"


FAMILIES: dict[Strategy, Family] = {
    each: import_module(f"gemm_tuner.problem.families.{each}").FAMILY for each in Strategy
}
CONFIG_FIELDS = {strategy: tuple(family.values) for strategy, family in FAMILIES.items()}


class Shape(NamedTuple):
    """dst (m × n) = LHS (m × k) · RHS (k × n), in b batches."""

    m: int
    n: int
    k: int
    b: int = 1

    def __str__(self) -> str:
        return ",".join(map(str, self))


class Config(NamedTuple):
    """A strategy and its parameters. Fields that the strategy lacks are 0; flags are 0 or 1."""

    strategy: Strategy
    m0: int
    n0: int
    k0: int
    v0: int = 0
    h0: int = 0
    interleave_lhs: int = 0
    interleave_rhs: int = 0
    transpose_rhs: int = 0
    export_image: int = 0

    @classmethod
    def from_fields(cls, strategy: Strategy, *values: int) -> Self:
        return cls(strategy, **dict(zip(CONFIG_FIELDS[strategy], values, strict=True)))

    @property
    def family(self) -> Family:
        return FAMILIES[self.strategy]

    @property
    def fields(self) -> tuple[int, ...]:
        return tuple(getattr(self, name) for name in CONFIG_FIELDS[self.strategy])

    def normalised(self) -> Self:
        """From one that a script made, with a strategy's name or NumPy's integers."""
        named = self._replace(strategy=Strategy(self.strategy))
        return self.from_fields(named.strategy, *map(int, named.fields))

    def __str__(self) -> str:
        return f"{self.strategy} {','.join(map(str, self.fields))}"


class Variant(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """How ACL launches a layer. The defaults are a plain GEMM."""

    bias: bool = False  # one row, added to every row; qasymm8 always has it
    activation: bool = False  # fused, and timed as ReLU
    shared_rhs: bool = False  # one RHS for all batches: convolution and fully connected layers
    constant_rhs: bool = True
    signed: bool = False  # qasymm8 only: signed bytes
    row_sums: bool = True  # qasymm8 only: the RHS's zero point is not 0
    out_width: int = 0  # an NHWC convolution's output width, which divides m; else 0
    pointwise: bool = False  # an NHWC 1×1 convolution with stride 1
    per_channel: bool = False  # qasymm8 only: each column is requantised by its own scale

    def __str__(self) -> str:
        """What differs from a plain GEMM, such as `bias out_width=14`."""
        return " ".join(
            name if value is True else f"{name}={value:d}"
            for name in self.__struct_fields__
            if (value := getattr(self, name)) != getattr(PLAIN, name)
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        pairs = (word.partition("=") for word in text.split())
        try:
            return cls(
                **{name: type(getattr(PLAIN, name))(int(value or 1)) for name, _, value in pairs}
            )
        except (AttributeError, TypeError, ValueError):
            names = f"names among {', '.join(cls.__struct_fields__)}"
            raise InputError(expected("variant", names, repr(text))) from None


PLAIN = Variant()


class Experiment(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    shape: Shape  # what ACL asks its heuristic about
    config: Config
    data_type: DataType
    variant: Variant = PLAIN

    def __str__(self) -> str:
        return f"{self.shape} {self.config} {self.data_type} {self.variant}".rstrip()


class Span(NamedTuple):
    """The shapes whose sizes all lie between those of these two."""

    low: Shape
    high: Shape

    def __str__(self) -> str:
        return ",".join(f"{a}..{b}" if a != b else str(a) for a, b in zip(*self, strict=True))

    def holds(self, shape: Shape) -> bool:
        return all(
            0 < low <= size <= high
            for low, size, high in zip(self.low, shape, self.high, strict=True)
        )


class Layer(Struct, frozen=True, omit_defaults=True):
    """A GEMM that the user's network runs."""

    shape: Shape
    data_type: DataType = DataType.F32
    variant: Variant = PLAIN
    count: int = 1  # how often the network runs it
    name: str = ""
    network: str = ""
    default_config: Config | None = None  # what ACL chose, where its tuner CSV tells us
    tuner_key: str = ""  # the row of that CSV
    share: float = 0.0  # of its program's kernel time, where that was measured
    span: Span | None = None  # the shapes that it is measured for, where a size has a range

    def __post_init__(self) -> None:
        """Takes a plain tuple, and a type's name."""
        force_setattr(self, "shape", Shape(*map(index, self.shape)))
        force_setattr(self, "data_type", DataType(self.data_type))

    def run_with(self, config: Config) -> Experiment:
        return Experiment(self.shape, config, self.data_type, self.variant)


# Of a layer or an experiment: equal for those that multiply the same operands.
layer_key = attrgetter("shape", "data_type", "variant")
