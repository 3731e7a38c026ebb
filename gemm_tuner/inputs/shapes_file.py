"""A shapes file: `M,N,K,B` rows, or named columns that describe whole layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from gemm_tuner.files import cells
from gemm_tuner.files.columns import LAYER_PARSERS, SIZE
from gemm_tuner.files.limits import MAX_LINES, MAX_SIZE
from gemm_tuner.files.sheet import Row, Sheet
from gemm_tuner.files.text_files import NamedText
from gemm_tuner.inputs.configs import parse_config
from gemm_tuner.inputs.foreign_columns import (
    log_ignored,
    row_types,
    type_columns,
    warn_if_column_major,
)
from gemm_tuner.problem.experiment import PLAIN, DataType, Layer, Shape, Span, Variant

if TYPE_CHECKING:
    import pandas as pd


def _span(cell: str) -> Span:
    try:
        ends = [[SIZE(end) for end in size.split("..", 1)] for size in cells.bare(cell).split(",")]
        return Span(*(Shape(*(size[place] for size in ends)) for place in (0, -1)))
    except (TypeError, ValueError):
        raise ValueError("sizes or ranges of M, N, K and B, such as 65..80,768,768,1") from None


_VARIANT_COLUMNS = Variant.__struct_fields__
_PARSERS: dict[str, cells.Parser] = {
    # A column of types is told by what it holds, whatever its name.
    **{name: parse for name, parse in LAYER_PARSERS.items() if name != "data_type"},
    **dict.fromkeys(_VARIANT_COLUMNS, cells.optional(cells.flag)),
    "out_width": cells.optional(cells.whole(0, MAX_SIZE)),
    "name": cells.text,
    "default_config": cells.optional(parse_config),
    "tuner_key": cells.text,
    "span": cells.optional(_span),
}


def read_shapes_file(path: Path | NamedText, wanted: DataType | None = None) -> list[Layer]:
    """One layer for each data row. `wanted` stands in for a type that is unclear or unusable."""
    sheet = Sheet(path, _PARSERS, Shape._fields[:3], MAX_LINES)
    if not sheet.header:
        return [Layer(_positional_shape(sheet, row)) for row in sheet.rows()]
    lines, columns = sheet.columns({**dict.fromkeys(sheet.header, str), **_PARSERS})
    foreign = {name: columns.pop(name) for name in list(columns) if name not in _PARSERS}
    typed = type_columns(foreign)
    log_ignored(sheet, (name for name in foreign if name not in typed))
    layers = []
    labels = foreign.get(sheet.header[0], [""] * len(lines))
    types = row_types(sheet, lines, typed, wanted)
    for line, label, named, *values in zip(lines, labels, types, *columns.values(), strict=True):
        given = {name: v for name, v in zip(columns, values, strict=True) if v is not None}
        if named:
            given = {
                "data_type": named.data_type,
                **({"signed": True} if named.signed else {}),
            } | given
        layers.append(layer := _layer(given))
        if "total" in (layer.name.lower(), layer.network.lower(), label.strip().lower()):
            raise sheet.error(line, "", "a layer", "a spreadsheet's row of totals")
        check_out_width(sheet, line, layer.shape.m, layer.variant)
        if layer.span and not layer.span.holds(layer.shape):
            raise sheet.error(line, "span", f"one that holds {layer.shape}", layer.span)
    warn_if_column_major(sheet, lines, [layer.shape for layer in layers], foreign)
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
    if any(layer.span for layer in layers):
        frame["span"] = [str(layer.span or "") for layer in layers]
    if any(layer.share for layer in layers):
        frame.insert(names.index("count") + 1, "share", [layer.share for layer in layers])
    return frame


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
