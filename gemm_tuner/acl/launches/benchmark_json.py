"""The JSON that ACL's benchmark programs write, and the inference in that of a graph program."""

import re
from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from gemm_tuner.acl.launches.times import Inference, KernelTime, Label, TimerSeries, typical
from gemm_tuner.problem.errors import InputError, expected

TIMER = "OpenCLTimer/"
_WALL_CLOCK = "Wall clock/Wall clock time"
_KERNEL = re.compile(rf"{TIMER}(?:.*/)?([^/]*) #(\d{{1,10}})")  # some builds add the graph's node
# ACL prints these four strings as they are, quotes and backslashes included.
_UNESCAPED = re.compile(
    r'(\{"Version" : ")(?>(.*?)(","CommandLine" : "))(?>(.*?)(","CL_DEVICE_VERSION" : "))'
    r'(?>(.*?)(","Iterations" : .*?"errors" : \[))(?>(.*?)(\], "expected_errors" : ))(.*)',
    re.DOTALL,
)


class Test(Struct, kw_only=True):
    errors: list[str] = []
    expected_errors: list[str] = []
    infos: list[str] = []
    measurements: dict[str, TimerSeries]


class Document(Struct, kw_only=True, omit_defaults=True):
    version: str = field(name="Version", default="")
    command_line: str = field(name="CommandLine")
    device_version: str = field(name="CL_DEVICE_VERSION")
    iterations: Annotated[int, Meta(ge=1)] = field(name="Iterations")
    tests: Annotated[dict[str, Test], Meta(min_length=1, max_length=1)]

    @property
    def release(self) -> str:
        return self.version.removeprefix("arm_compute_version=").partition(" ")[0]


DocumentType = TypeVar("DocumentType", bound=Document)


def decode_document(text: str, kind: type[DocumentType]) -> DocumentType:
    if match := _UNESCAPED.match(text):
        parts = list(match.groups())
        for string in (1, 3, 5):
            parts[string] = msgspec.json.encode(parts[string]).decode()[1:-1]
        parts[7] = parts[7] and msgspec.json.encode(parts[7][1:-1]).decode()
        text = "".join(parts)
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"not a result of ACL's benchmark programs ({error})") from None
    except (msgspec.DecodeError, RecursionError):
        raise InputError("cut short or damaged") from None


def timed_launches(measurements: Mapping[str, TimerSeries]) -> list[tuple[Label, list[float]]]:
    """In launch order, each with its times in microseconds."""
    launches = {}
    for key, series in measurements.items():
        if key.startswith(TIMER):
            if not (match := _KERNEL.fullmatch(key)):
                raise InputError(expected("measurement", "NAME GWS[x,y,z] #i", repr(key[:80])))
            launches[int(match[2])] = Label.parse(match[1]), series.microseconds()
    return [launches[order] for order in sorted(launches)]


def parse_graph_json(text: str) -> Inference:
    document = decode_document(text, Document)
    [test] = document.tests.values()
    if test.errors:
        raise InputError(f"the run failed: {' '.join(test.errors).strip('; ')}")
    kernels = tuple(KernelTime.of(*each) for each in timed_launches(test.measurements))
    clock = test.measurements.get(_WALL_CLOCK)
    return Inference(typical(clock.microseconds()) if clock and clock.raw else None, kernels)
