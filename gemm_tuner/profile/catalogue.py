"""The kernels that can be profiled, and their names."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gemm_tuner.inputs.configs import parse_config, read_any_configs, shipped_configs
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config, DataType, Strategy

SPARSE_GROUP = 4  # neighbours along K, of which two are kept
_FLAGS = {
    "interleave_lhs": "il",
    "interleave_rhs": "ir",
    "transpose_rhs": "t",
    "export_image": "img",
}
_NAME = re.compile(
    r"(?P<family>[a-z_]+)_(?P<m0>\d{1,3})x(?P<n0>\d{1,3})x(?P<k0>\d{1,3})"
    r"(?:_v(?P<v0>\d{1,7}))?(?:_h(?P<h0>\d{1,7}))?"
    + "".join(f"(?P<{field}>_{word})?" for field, word in _FLAGS.items())
)
_PRINTED = re.compile(r"[a-z_]+ \d+(,\d+)*")  # a config as `tune` prints it
# A small and a large tile of each strategy, valid in every data type.
_DEFAULT_DENSE = (
    *("native_4x4x4", "native_8x4x8"),
    *("reshaped_rhs_only_4x4x4_h16_ir_t", "reshaped_rhs_only_8x8x4_h16_ir_t"),
    *("reshaped_4x4x4_v4_h16_il_ir_t", "reshaped_8x8x4_v4_h16_il_ir_t"),
)
_DEFAULT_SPARSE = ("sparse_4x4x4", "sparse_8x8x4", "sparse_8x8x32_v8")


class NamedKernel(NamedTuple):
    # A sparse kernel counts as native. Its v0, if not 0, is the rows of tiles that share the RHS
    # through local memory, k0 of its rows at a time.
    config: Config
    is_sparse: bool = False

    def __str__(self) -> str:
        config = self.config
        fields = ("v0",) if self.is_sparse and config.v0 else CONFIG_FIELDS[config.strategy]
        words = [
            "sparse" if self.is_sparse else config.strategy,
            f"{config.m0}x{config.n0}x{config.k0}",
            *(f"{name[0]}{getattr(config, name)}" for name in ("v0", "h0") if name in fields),
            *(word for name, word in _FLAGS.items() if name in fields and getattr(config, name)),
        ]
        return "_".join(words)


_SPARSE = [
    NamedKernel(Config(Strategy.NATIVE, m0, n0, k0, v0), is_sparse=True)
    for m0, n0 in ((2, 4), (4, 4), (8, 4), (4, 8), (8, 8), (4, 16), (8, 16))
    for k0, v0 in ((SPARSE_GROUP, 0), (16, 4), (16, 8), (32, 8))
    if n0 * k0 <= 256  # 32 KiB of local memory for the RHS
]


def _dense_named(name: str) -> list[NamedKernel]:
    """A full name describes its kernel, which therefore need not be in any list."""
    match = _NAME.fullmatch(name)
    if not match or match["family"] not in tuple(Strategy):
        return []
    family, *values = match.groups("0")
    numbers = (1 if value.startswith("_") else int(value) for value in values)
    kernel = NamedKernel(Config(Strategy(family), *numbers))
    config = Config.from_fields(kernel.config.strategy, *kernel.config.fields)
    is_exact = str(NamedKernel(config)) == name and min(config.m0, config.n0, config.k0) > 0
    return [kernel] if is_exact else []


def _name_of_printed(match: re.Match[str]) -> str:
    try:
        return str(NamedKernel(parse_config(match[0])))
    except ValueError as error:
        raise InputError(expected("--kernels", str(error), repr(match[0]))) from None


def choose_kernels(
    patterns: str | Sequence[str],
    data_type: DataType,
    configs: str | Path | None = None,
    strategy: Strategy | None = None,
    with_sparse: bool = False,
) -> list[NamedKernel]:
    """The kernels whose names match. Defaults stand in if no dense, or no sparse, one does."""
    texts = [patterns] if isinstance(patterns, str) else patterns
    if configs and _PRINTED.fullmatch(str(configs)):
        texts, configs = [*texts, str(configs)], None
    names = (_PRINTED.sub(_name_of_printed, text.lower()) for text in texts)
    words = [word.strip() for text in names for word in text.split(",")]
    listed = read_any_configs(configs, data_type) if configs else shipped_configs(data_type)
    dense = list(map(NamedKernel, listed))
    named = {str(each): each for each in (*dense, *(_SPARSE if with_sparse else ()))}
    defaults = (
        dense if configs else [each for name in _DEFAULT_DENSE for each in _dense_named(name)]
    )
    chosen: list[NamedKernel] = []
    for word in words:
        matches = [each for name, each in named.items() if fnmatchcase(name, word)]
        if not (matches := matches or _dense_named(word)):
            examples = [*_DEFAULT_SPARSE[:with_sparse], *_DEFAULT_DENSE[::2]]
            allowed = f"a name such as {', '.join(examples)}, or a pattern that matches one"
            hint = "--kernels '*' --list shows them all"
            raise InputError(f"{expected('--kernels', allowed, repr(word))}. {hint}")
        chosen += matches
    sparse = [each for each in chosen if each.is_sparse]
    if with_sparse and not sparse:
        sparse = [named[name] for name in _DEFAULT_SPARSE]
    chosen = [each for each in chosen if not each.is_sparse] or defaults
    if not (chosen := [each for each in chosen if strategy in (None, each.config.strategy)]):
        raise InputError(expected("-s", "the strategy of one of the chosen kernels", strategy))
    return list(dict.fromkeys((*chosen, *sparse)))
