"""All that sets one family of kernels apart. Sizes, buffers and arguments follow from it."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from gemm_tuner.problem.device import ARM_DOT_ACCUMULATE

Values = range | tuple[int, ...]
Defines = dict[str, int | str]

FLAG = (0, 1)
VECTOR_SIZES = (2, 3, 4, 8, 16)
MAX_BLOCKS_PER_ROW = 1 << 20  # ACL sets no limit on v0 and h0; this one is ours


class Rule(NamedTuple):
    """Narrows one field's values, where other fields are as `when` says."""

    field: str
    values: tuple[int, ...]
    when: Mapping[str, int]  # a refusal names the first


class OutputStage(Enum):
    """What turns qasymm8's 32-bit sums into bytes."""

    NONE = auto()
    FUSED = auto()  # the GEMM kernel
    SEPARATE = auto()  # a kernel after it


class AclNames(NamedTuple):
    """What ACL calls a family. Each is empty where ACL has no such thing."""

    mlgo: str = ""  # in a .mlgo file; `acl.operators` knows when ACL obeys it
    table: str = ""  # in the tables of Arm's GemmTuner.py
    kernel: str = ""  # after `gemm_mm_`; {lhs} and {rhs} are t or nt, and {texture} marks an image
    float_key_suffix: str = ""  # after the kernel's name, in a key of ACL's tuner
    float_program: str = ""  # the benchmark program
    quantised_program: str = ""


class Family(NamedTuple):
    values: Mapping[str, Values]  # of `Config`'s fields, in the order of files, programs and leaves
    example: str  # a row of a config file, valid in every data type
    output_stage: OutputStage
    quantised_values: Mapping[str, Values] = {}  # where they differ
    rules: tuple[Rule, ...] = ()
    reshapes_lhs: bool = False  # on every run, by v0 and interleave_lhs
    reshapes_rhs: bool = False  # once, by h0 and the RHS's flags
    folds_lines: bool = False  # floats take a 1×1 convolution as one matrix, not a line a batch
    preferred_dot: str = ARM_DOT_ACCUMULATE  # among the extensions for qasymm8
    # From a config's fields: macros for the .cl file, beyond or in place of the common ones.
    macros: Callable[[Mapping[str, int]], Defines] = lambda _: {}
    acl: AclNames = AclNames()


# What the families that reshape the RHS have in common.
H0_VALUES = range(MAX_BLOCKS_PER_ROW + 1)  # 0 means as many as fit
RHS_FLAGS = {"interleave_rhs": FLAG, "transpose_rhs": FLAG, "export_image": FLAG}
QUANTISED_RHS_FLAGS = {"transpose_rhs": (1,), "export_image": (0,)}
IMAGE_RULES = (  # a stored vector is whole pixels
    Rule("k0", (4, 8, 16), when={"export_image": 1, "transpose_rhs": 1}),
    Rule("n0", (4, 8, 16), when={"export_image": 1, "transpose_rhs": 0}),
)
