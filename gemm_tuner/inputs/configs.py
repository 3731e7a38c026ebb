"""Config files, and the candidate configs that we ship."""

from pathlib import Path

from gemm_tuner.files import cells
from gemm_tuner.files.limits import MAX_LINES, MAX_SIZE
from gemm_tuner.files.sheet import Row, Sheet
from gemm_tuner.inputs.shipped import configs_file
from gemm_tuner.problem.experiment import CONFIG_FIELDS, FAMILIES, Config, DataType, Strategy
from gemm_tuner.problem.rules import allowed_values, describe_values, needed_fields

_BLOCK = ("m0", "n0", "k0")
# A size that ACL refuses is still read, and recorded as unsupported. A size of 0 is a slip.
FIELD_PARSERS: dict[str, cells.Parser] = {
    **dict.fromkeys(Config._fields[1:], lambda cell: int(cells.flag(cell))),
    **dict.fromkeys((*_BLOCK, "v0"), cells.whole(1, MAX_SIZE)),
    "h0": cells.whole(0, MAX_SIZE),
}
_MEANINGS = {
    "m0": "rows of the output block",
    "n0": "columns of the output block",
    "k0": "step along K",
    "v0": "LHS blocks in a reshaped row",
    "h0": "RHS blocks in a reshaped row; 0 is as many as fit",
    "interleave_lhs": "interleave the v0 blocks",
    "interleave_rhs": "interleave the h0 blocks",
    "transpose_rhs": "transpose the RHS blocks; 0 transposes a reshaped LHS",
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
    """ACL's own default configs and their neighbours. All are valid. A family may have none."""
    data_type = DataType(data_type)
    strategies = list(Strategy) if strategy is None else [Strategy(strategy)]
    files = {each: configs_file(each, data_type) for each in strategies}
    return [
        c for s, path in files.items() if path.exists() for c in read_configs(path, s, data_type)
    ]


def config_format_help(strategy: Strategy | str, data_type: DataType | str = DataType.F32) -> str:
    strategy, data_type = Strategy(strategy), DataType(data_type)
    fields = allowed_values(strategy, data_type)
    lines = [f"A {strategy} config row for {data_type} is {','.join(fields)}", ""]
    lines += [
        f"  {name:<16}{describe_values(values):<26}{_MEANINGS[name]}"
        for name, values in fields.items()
    ]
    lines += ["", f"For example: {FAMILIES[strategy].example}"]
    for name, values, when in FAMILIES[strategy].rules:
        if all(value in fields[other] for other, value in when.items()):
            condition = " and ".join(f"{other}={value}" for other, value in when.items())
            lines.append(f"With {condition}, {name} must be {describe_values(values)}.")
    needed = needed_fields(strategy, data_type)
    lines += [f"{name} may be left out." for name in fields if name not in needed]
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


def _describe(strategy: Strategy, data_type: DataType) -> str:
    fields = needed_fields(strategy, data_type)
    return f"the {len(fields)} fields of {strategy} ({','.join(fields)})"


def _likeliest_first(wanted: Strategy | None) -> list[Strategy]:
    """For strategies that have the same fields."""
    return sorted(Strategy, key=lambda each: each is not wanted)


def _named_row(
    sheet: Sheet, row: Row, wanted: Strategy | None, data_type: DataType
) -> tuple[Strategy, dict[str, str]]:
    texts = dict(zip(sheet.header, row.cells, strict=True))
    if "strategy" in texts:
        strategy = sheet.value(row.line, "strategy", cells.strategy, texts["strategy"])
    else:
        named = FIELD_PARSERS.keys() & texts.keys()
        fitting = (each for each in _likeliest_first(wanted) if named.issubset(CONFIG_FIELDS[each]))
        strategy = min(fitting, key=lambda each: len(CONFIG_FIELDS[each]))
    # A table such as `results` prints, which names its strategies, may be without images.
    sheet.require(needed_fields(strategy, DataType.QASYMM8 if "strategy" in texts else data_type))
    return strategy, texts


def _positional_row(
    sheet: Sheet, row: Row, wanted: Strategy | None, data_type: DataType
) -> tuple[Strategy, dict[str, str]]:
    words = " ".join(row.cells).replace(",", " ").split()
    if words[0].lower() in tuple(Strategy):  # as `tune` prints them
        text = f"{words[0]} {','.join(words[1:])}"
        config = sheet.value(row.line, "", parse_config, text)
        fields = CONFIG_FIELDS[config.strategy]
        return config.strategy, dict(zip(fields, map(str, config.fields), strict=True))
    width = len(row.cells)
    for strategy in _likeliest_first(wanted):
        fields = CONFIG_FIELDS[strategy]
        if len(needed_fields(strategy, data_type)) <= width <= len(fields):
            return strategy, dict(zip(fields, row.cells, strict=False))
    allowed = " or ".join(_describe(each, data_type) for each in ([wanted] if wanted else Strategy))
    fits = [each for each in Strategy if len(needed_fields(each, DataType.QASYMM8)) == width]
    hint = f", which fits {fits[0]} in qasymm8" if fits else ""
    raise sheet.error(row.line, "", allowed, f"{width}{hint}")
