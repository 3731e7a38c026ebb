"""Turns the files in kernels_cl/ and a kernel's parameters into the source of a program."""

import re
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

_NEEDS = re.compile(r"^// needs: (.*)$", re.MULTILINE)
_MACROS = re.compile(r"^#define (\w+)", re.MULTILINE)
_DECLARATIONS = re.compile(r"^(?:INLINE .*? ([a-z_0-9]+)\(|typedef .*[ *](\w+);$)", re.MULTILINE)


class KernelSpec(NamedTuple):
    """One kernel to build: a file of kernels_cl/, and the macros that it is given."""

    file: str
    defines: tuple[tuple[str, int | str], ...]
    amendment: str = ""  # a file that comes between it and those that it needs

    @classmethod
    def of(cls, file: str, **defines: int | str) -> "KernelSpec":
        return cls(file, tuple(defines.items()))


@cache
def read(file: str) -> str:
    return files("gemm_tuner.kernels_cl").joinpath(file).read_text("utf-8")


@cache
def _with_needs(file: str, amendment: str = "") -> str:
    needs = [name for line in _NEEDS.findall(read(file)) for name in line.split()]
    return "\n".join(map(read, filter(None, (*needs, amendment, file))))


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def source_digest(*names: str) -> str:
    return digest(read("prelude.cl"), *map(_with_needs, names))


@cache
def function_name(spec: KernelSpec) -> str:
    """Changes with the source and with the parameters, so it is also the cache key."""
    source = source_digest(*filter(None, (spec.file, spec.amendment)))
    return f"{spec.file.removesuffix('.cl')}_{digest(source, spec.defines)}"


def program_source(specs: Iterable[KernelSpec]) -> str:
    """Kernels share a program because starting the compiler costs as much as a small kernel."""
    return "\n".join((read("prelude.cl"), *map(_section, specs)))


def _section(spec: KernelSpec) -> str:
    """One kernel, with its macros, types and functions kept from its neighbours."""
    text, name = _with_needs(spec.file, spec.amendment), function_name(spec)
    private = (function or kind for function, kind in _DECLARATIONS.findall(text))
    defines = {"KERNEL": name, **dict(spec.defines), **{each: f"{each}_{name}" for each in private}}
    return "\n".join(
        (
            *(f"#define {macro} {value}" for macro, value in defines.items()),
            text,
            *(f"#undef {macro}" for macro in dict.fromkeys((*defines, *_MACROS.findall(text)))),
        )
    )
