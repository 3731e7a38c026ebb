"""A shapes file: `M,N,K,B` rows, or named columns that describe whole layers."""

import logging
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from gemm_tuner.files import cells
from gemm_tuner.files.columns import LAYER_PARSERS, SIZE
from gemm_tuner.files.limits import MAX_LINES, MAX_SIZE
from gemm_tuner.files.sheet import Row, Sheet
from gemm_tuner.files.text_files import NamedText
from gemm_tuner.inputs.configs import parse_config
from gemm_tuner.problem.experiment import PLAIN, DataType, Layer, Shape, Variant

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_VARIANT_COLUMNS = Variant.__struct_fields__
_PARSERS: dict[str, cells.Parser] = {
    **LAYER_PARSERS,
    **dict.fromkeys(_VARIANT_COLUMNS, cells.optional(cells.flag)),
    "out_width": cells.optional(cells.whole(0, MAX_SIZE)),
    "name": cells.text,
    "default_config": cells.optional(parse_config),
    "tuner_key": cells.text,
    "data_type": cells.text,  # parsed later, since int8 also gives the sign
}
# Also the types that ACL's GEMMs lack: they must be refused, and not pass as f32.
_TYPE_WORD = re.compile(r"(b?f|b?fp|b?float|u?int)\d+|q?asymm8\w*|float|half|double")
_SIGNED_TYPES = ("int8", "qasymm8signed")
_TRANSPOSE = re.compile(r"(is)?(trans(posed?)?)[ab]|[ab](t|trans(posed?)?)|t[ab]|transposed?")


def read_shapes_file(path: Path | NamedText) -> list[Layer]:
    """One layer for each data row."""
    sheet = Sheet(path, _PARSERS, Shape._fields[:3], MAX_LINES)
    if not sheet.header:
        return [Layer(_positional_shape(sheet, row)) for row in sheet.rows()]
    lines, columns = sheet.columns({**_PARSERS, "type": cells.text})
    # A column called type may as well hold conv and fc.
    types = columns.pop("type", [])
    reads_type = "data_type" not in columns and any(
        _TYPE_WORD.fullmatch(cells.keyword(cell)) for cell in set(types)
    )
    if reads_type:
        columns["data_type"] = types
    _log_ignored(sheet, ["type"] * reads_type)
    data_type = lru_cache(_data_type)
    layers = []
    for line, *values in zip(lines, *columns.values(), strict=True):
        given = {name: v for name, v in zip(columns, values, strict=True) if v is not None}
        cell = given.pop("data_type", "")
        given = sheet.value(line, "type" if reads_type else "data_type", data_type, cell) | given
        layers.append(layer := _layer(given))
        if "total" in (layer.name.lower(), layer.network.lower()):
            raise sheet.error(line, "", "a layer", "a spreadsheet's row of totals")
        check_out_width(sheet, line, layer.shape.m, layer.variant)
    return layers


def check_out_width(sheet: Sheet, line: int, m: int, variant: Variant) -> None:
    if variant.out_width < 0 or m % (variant.out_width or 1):
        raise sheet.error(line, "out_width", f"0 or a divisor of m = {m}", variant.out_width)


def layers_frame(layers: Sequence[Layer]) -> "pd.DataFrame":
    """The table that `shapes` prints, and that `read_shapes_file` reads back."""
    import pandas as pd

    names = [*Shape._fields, "data_type", "count", *_VARIANT_COLUMNS, "network", "name"]
    rows = [
        (*x.shape, str(x.data_type), x.count, *map(int, astuple(x.variant)), x.network, x.name)
        for x in layers
    ]
    frame = pd.DataFrame(rows, columns=names)
    if any(layer.default_config or layer.tuner_key for layer in layers):
        frame["default_config"] = [str(layer.default_config or "") for layer in layers]
        frame["tuner_key"] = [layer.tuner_key for layer in layers]
    if any(layer.share for layer in layers):
        frame.insert(names.index("count") + 1, "share", [layer.share for layer in layers])
    return frame


def _data_type(cell: str) -> dict[str, Any]:
    if cells.keyword(cell) in _SIGNED_TYPES:
        return {"data_type": DataType.QASYMM8, "signed": True}
    return {"data_type": cells.data_type(cell)} if cells.bare(cell) else {}


def _log_ignored(sheet: Sheet, also_read: list[str]) -> None:
    """A misspelt column would silently take its default. `query` reads `target`."""
    ignored = [
        name for name in sheet.header if name not in (*_PARSERS, *also_read, "target", "share", "")
    ]
    if transposes := list(filter(_TRANSPOSE.fullmatch, ignored)):
        log.warning(
            "%s: ignored the transpose columns %s: ACL's GEMM kernels take row-major operands",
            *(sheet.path, ", ".join(transposes)),
        )
    if others := [name for name in ignored if name not in transposes]:
        batches = "" if "b" in sheet.header else "; with no column b, B is 1"
        log.info("%s: ignored the columns %s%s", sheet.path, ", ".join(others), batches)


def _layer(values: dict[str, Any]) -> Layer:
    shape = Shape(*(values.pop(name, 1) for name in Shape._fields))
    changes = {name: values.pop(name) for name in _VARIANT_COLUMNS if name in values}
    return Layer(shape, variant=replace(values.pop("variant", PLAIN), **changes), **values)


def _positional_shape(sheet: Sheet, row: Row) -> Shape:
    if len(row.cells) != len(Shape._fields):
        allowed = "the 4 fields M,N,K,B, or a header that names the columns"
        raise sheet.error(row.line, "", allowed, len(row.cells))
    named = zip(Shape._fields, row.cells, strict=True)
    return Shape(*(sheet.value(row.line, name, SIZE, cell) for name, cell in named))
