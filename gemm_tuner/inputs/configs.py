"""Config files, and the candidate configs that we ship."""

from collections.abc import Sequence
from pathlib import Path

from gemm_tuner.files import cells
from gemm_tuner.files.limits import MAX_LINES, MAX_SIZE
from gemm_tuner.files.sheet import Row, Sheet
from gemm_tuner.inputs.shipped import configs_file
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config, DataType, Strategy
from gemm_tuner.problem.rules import allowed_values, describe_values

_BLOCK = CONFIG_FIELDS[Strategy.NATIVE]
# A size that ACL refuses is still read, and recorded as unsupported. A size of 0 is a slip.
FIELD_PARSERS: dict[str, cells.Parser] = {
    **dict.fromkeys(CONFIG_FIELDS[Strategy.RESHAPED], lambda cell: int(cells.flag(cell))),
    **dict.fromkeys((*_BLOCK, "v0"), cells.whole(1, MAX_SIZE)),
    "h0": cells.whole(0, MAX_SIZE),
}
_EXAMPLES = {
    Strategy.NATIVE: "1,4,4",
    Strategy.RESHAPED_RHS_ONLY: "4,4,4,1,1,1,0",
    Strategy.RESHAPED: "4,4,4,1,3,1,1,1,0",
}
_MEANINGS = {
    "m0": "rows of the output block",
    "n0": "columns of the output block",
    "k0": "step along K",
    "v0": "LHS blocks in a reshaped row",
    "h0": "RHS blocks in a reshaped row; 0 is as many as fit",
    "interleave_lhs": "interleave the v0 blocks",
    "interleave_rhs": "interleave the h0 blocks",
    "transpose_rhs": "transpose the RHS blocks",
    "export_image": "read the RHS through a cl_image",
}


def read_configs(
    path: str | Path, strategy: Strategy | str, data_type: DataType | str = DataType.F32
) -> list[Config]:
    """One config for each data row, in order, whether or not ACL accepts it."""
    return _read(Path(path), Strategy(strategy), DataType(data_type))


def read_any_configs(path: str | Path, data_type: DataType | str = DataType.F32) -> list[Config]:
    """As `read_configs`, with each row's strategy from a `strategy` column or from its fields."""
    return _read(Path(path), None, DataType(data_type))


def shipped_configs(
    data_type: DataType | str, strategy: Strategy | str | None = None
) -> list[Config]:
    """ACL's own default configs and their neighbours. All are valid."""
    data_type = DataType(data_type)
    strategies = list(Strategy) if strategy is None else [Strategy(strategy)]
    return [c for s in strategies for c in read_configs(configs_file(s, data_type), s, data_type)]


def config_format_help(strategy: Strategy | str, data_type: DataType | str = DataType.F32) -> str:
    strategy, data_type = Strategy(strategy), DataType(data_type)
    fields = allowed_values(strategy, data_type)
    lines = [f"A {strategy} config row for {data_type} is {','.join(fields)}", ""]
    lines += [
        f"  {name:<16}{describe_values(values):<26}{_MEANINGS[name]}"
        for name, values in fields.items()
    ]
    lines += ["", f"For example: {_EXAMPLES[strategy]}"]
    if strategy is Strategy.RESHAPED and data_type.is_float:
        lines.append("transpose_rhs=0 transposes the LHS instead, and needs m0 of 2, 3, 4 or 8.")
    if strategy is not Strategy.NATIVE:
        lines.append(
            "export_image=1 needs 4, 8 or 16 for k0 if transpose_rhs=1, and else for n0."
            if data_type.is_float
            else "export_image may be left out."
        )
    return "\n".join(lines)


def parse_config(cell: str) -> Config:
    """The inverse of `str(config)`."""
    name, _, values = cells.bare(cell).partition(" ")
    try:
        strategy = cells.strategy(name)
        pairs = zip(CONFIG_FIELDS[strategy], values.split(","), strict=True)
        return Config(strategy, **{field: FIELD_PARSERS[field](value) for field, value in pairs})
    except ValueError:
        raise ValueError("a strategy and its fields, such as 'native 1,4,4'") from None


def _read(path: Path, wanted: Strategy | None, data_type: DataType) -> list[Config]:
    sheet = Sheet(path, ["strategy", *FIELD_PARSERS], _BLOCK, MAX_LINES)
    read_row = _named_row if sheet.header else _positional_row
    configs = []
    for row in sheet.rows():
        strategy, texts = read_row(sheet, row, wanted, data_type)
        if wanted not in (None, strategy):
            given = f"a row that fits the strategy {strategy}"
            raise sheet.error(row.line, "", _describe(wanted or strategy, data_type), given)
        values = {
            name: sheet.value(row.line, name, FIELD_PARSERS[name], texts[name])
            for name in CONFIG_FIELDS[strategy]
            if name in texts
        }
        configs.append(Config(strategy, **values))
    return configs


def _needed(strategy: Strategy, data_type: DataType) -> Sequence[str]:
    fields = CONFIG_FIELDS[strategy]
    return fields if data_type.is_float or strategy is Strategy.NATIVE else fields[:-1]


def _describe(strategy: Strategy, data_type: DataType) -> str:
    fields = _needed(strategy, data_type)
    return f"the {len(fields)} fields of {strategy} ({','.join(fields)})"


def _named_row(
    sheet: Sheet, row: Row, wanted: Strategy | None, data_type: DataType
) -> tuple[Strategy, dict[str, str]]:
    texts = dict(zip(sheet.header, row.cells, strict=True))
    if "strategy" in texts:
        strategy = sheet.value(row.line, "strategy", cells.strategy, texts["strategy"])
    else:
        named = FIELD_PARSERS.keys() & texts.keys()
        strategy = next(each for each in Strategy if named.issubset(CONFIG_FIELDS[each]))
    # A table such as `results` prints, which names its strategies, may be without images.
    sheet.require(_needed(strategy, DataType.QASYMM8 if "strategy" in texts else data_type))
    return strategy, texts


def _positional_row(
    sheet: Sheet, row: Row, wanted: Strategy | None, data_type: DataType
) -> tuple[Strategy, dict[str, str]]:
    width = len(row.cells)
    for strategy, fields in CONFIG_FIELDS.items():
        if len(_needed(strategy, data_type)) <= width <= len(fields):
            return strategy, dict(zip(fields, row.cells, strict=False))
    allowed = " or ".join(_describe(each, data_type) for each in ([wanted] if wanted else Strategy))
    fits = [each for each in Strategy if len(_needed(each, DataType.QASYMM8)) == width]
    hint = f", which fits {fits[0]} in qasymm8" if fits else ""
    raise sheet.error(row.line, "", allowed, f"{width}{hint}")
