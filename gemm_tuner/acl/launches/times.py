"""What a program's timers say of one inference, and which of its kernels a tuning file reaches."""

import re
from collections.abc import Sequence
from math import hypot, sqrt
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.geometry import Size3

_SIZES = r"\[(\d{1,10}),(\d{1,10}),(\d{1,10})\]"
_LABEL = re.compile(rf"(\w+) GWS{_SIZES}(?: LWS{_SIZES})?")
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_NORMAL_QUARTILE_RANGE = 1.35  # in standard deviations

_GEMM = re.compile(r"gemm_mm_(?!.*mmul)|gemmlowp_mm_(native|reshaped_only_rhs_n?t)")
_BEFORE_GEMM = re.compile(r"gemm_reshape_[lr]hs|gemmlowp_matrix_[ab]_reduction")
_AFTER_GEMM = re.compile(r"gemmlowp_offset_contribution")
_GEMM_LIKE = re.compile(r"gemm(lowp)?_m[mv]|mat_mul|(direct|indirect|transposed)_convolution")


class TimerSeries(Struct):
    """One value for each iteration, as ACL and Arm NN both write them."""

    raw: list[float]
    unit: str

    def microseconds(self) -> list[float]:
        if self.unit not in _MICROSECONDS:
            raise InputError(expected("unit", _MICROSECONDS, repr(self.unit[:80])))
        return [time * _MICROSECONDS[self.unit] for time in self.raw]


class Label(NamedTuple):
    """All that ACL's timer tells of a launch. It names neither K nor the config."""

    name: str
    gws: Size3
    lws: Size3

    @classmethod
    def parse(cls, text: str) -> "Label":
        if not (match := _LABEL.fullmatch(text)):
            raise InputError(expected("measurement", "NAME GWS[x,y,z]", repr(text[:80])))
        name, *numbers = match.groups("0")
        gx, gy, gz, lx, ly, lz = map(int, numbers)
        return cls(name, (gx, gy, gz), (lx, ly, lz))


class KernelTime(NamedTuple):
    label: Label
    time_us: float
    error_us: float  # the standard error, within its run

    @classmethod
    def of(cls, label: Label, samples_us: Sequence[float]) -> "KernelTime":
        if not samples_us or not all(0 <= time < 1e12 for time in samples_us):
            raise InputError(expected(label.name, "times from 0 up", list(samples_us[:5])))
        middle = _middle_half(samples_us)
        error_us = (middle[-1] - middle[0]) / _NORMAL_QUARTILE_RANGE / sqrt(len(samples_us))
        return cls(label, round(fmean(middle), 3), round(error_us, 3))


class Breakdown(NamedTuple):
    """Where the time of an inference's kernels goes."""

    gemm_us: float  # GEMMs that a file reaches, with their helpers
    unreached_us: float  # other kernels that multiply matrices, such as direct convolutions
    rest_us: float


class Inference(Struct, frozen=True, omit_defaults=True):
    time_us: float | None = None  # by the program's clock, where it tells
    kernels: tuple[KernelTime, ...] = ()  # in launch order, without those that run only once

    def gemms(self) -> list[KernelTime]:
        """The launches that a file configures. Each one's time includes its helper kernels'."""
        gemms = []
        for at, kernel in enumerate(self.kernels):
            if is_gemm(kernel.label):
                first, end = at, at + 1
                while first and _BEFORE_GEMM.match(self.kernels[first - 1].label.name):
                    first -= 1
                while end < len(self.kernels) and _AFTER_GEMM.match(self.kernels[end].label.name):
                    end += 1
                _, times, errors = zip(*self.kernels[first:end], strict=True)
                gemms.append(KernelTime(kernel.label, sum(times), hypot(*errors)))
        return gemms

    def others(self) -> list[KernelTime]:
        """The launches that are the same under any file."""
        return [each for each in self.kernels if not follows_config(each.label.name)]

    def breakdown(self) -> Breakdown:
        gemm_us = sum(each.time_us for each in self.gemms())
        like = (x for x in self.kernels if _GEMM_LIKE.match(x.label.name) and not is_gemm(x.label))
        unreached_us = sum(each.time_us for each in like)
        total_us = sum(each.time_us for each in self.kernels)
        return Breakdown(gemm_us, unreached_us, max(total_us - gemm_us - unreached_us, 0.0))


def is_gemm(label: Label) -> bool:
    return bool(_GEMM.match(label.name))


def follows_config(name: str) -> bool:
    """Whether a file can replace the kernel with this name or tuner key."""
    return any(pattern.match(name) for pattern in (_GEMM, _BEFORE_GEMM, _AFTER_GEMM))


def typical(samples: Sequence[float]) -> float:
    """Resists outliers as a median does, but resolves less than the tick of a Mali's timer."""
    return fmean(_middle_half(samples))


def _middle_half(samples: Sequence[float]) -> list[float]:
    quarter = (len(samples) + 1) // 4
    return sorted(samples)[quarter : len(samples) - quarter]
