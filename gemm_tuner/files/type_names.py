"""Data types, as frameworks and BLAS libraries spell them."""

import re
from typing import NamedTuple

from gemm_tuner.files.cells import bare
from gemm_tuner.problem.experiment import DataType


class NamedType(NamedTuple):
    data_type: DataType
    signed: bool = False


_F32, _F16 = NamedType(DataType.F32), NamedType(DataType.F16)
_UNSIGNED, _SIGNED = NamedType(DataType.QASYMM8), NamedType(DataType.QASYMM8, signed=True)
_TYPES = {
    **dict.fromkeys(("f32", "fp32", "float32", "float", "single", "r32f"), _F32),
    **dict.fromkeys(("f16", "fp16", "float16", "half", "r16f"), _F16),
    **dict.fromkeys(("qasymm8", "qasymmu8", "uint8", "quint8", "u8", "ui8", "r8u"), _UNSIGNED),
    **dict.fromkeys(("qasymm8signed", "qasymms8", "int8", "qint8", "i8", "s8", "r8i"), _SIGNED),
}
# Those that ACL's GEMMs lack must be refused, and not pass as f32.
_OTHER = re.compile(
    r"((b|t|x|c)?(f|fp|float)(4|6|8|16|19|32|64)|(q?u?int|complex)\d+|[isu](4|16|32|64))c?"
    r"|\w{0,7}e\dm\d\w*|[rc]\d+(b?f|[iu])|double|long|qsymm\w+"
)
_WRAPPER = re.compile(r"<(?:class|dtype:) '(.*)'>|(?:dtype|tensor)\('?(.*?)'?\)")
_LIBRARY = re.compile(r".*(\.|::|datatype_)k?|(cuda|hip|hipblas|dt|dnnl|tensorproto)_")
_SUFFIX = re.compile(r"(_[rt])?(:.*)?$")  # rocBLAS's "real", C's "type", and CUTLASS's layout


def _word(cell: str) -> str:
    name = bare(cell).lower()
    if match := _WRAPPER.fullmatch(name):
        name = match[1] or match[2] or ""
    library = _LIBRARY.match(name)
    return re.sub(r"[\s_-]", "", _SUFFIX.sub("", name[library.end() :] if library else name))


def is_type(cell: str) -> bool:
    """Of any type, whether or not ACL has it."""
    return (word := _word(cell)) in _TYPES or bool(_OTHER.fullmatch(word))


def named_type(cell: str) -> NamedType:
    if (word := _word(cell)) not in _TYPES:
        raise ValueError(f"one of {', '.join(DataType)}")
    return _TYPES[word]


def data_type(cell: str) -> DataType:
    """Where another column gives the sign, which a name such as int8 would contradict."""
    if (found := named_type(cell)).signed:
        raise ValueError(
            f"one of {', '.join(DataType)}, with the variant `signed` for signed bytes"
        )
    return found.data_type
