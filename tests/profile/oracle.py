"""Problems to draw, and NumPy's answers to them by another route than the product's reference."""

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm


@st.composite
def gemms(draw, largest=40, scaled=True, least_m=1):
    m, n, k = (draw(st.integers(least, largest)) for least in (least_m, 1, 1))
    batch, options = draw(st.integers(1, 3)), {}
    for name, (rows, columns) in {"a": (m, k), "b": (k, n), "c": (m, n)}.items():
        if name != "c" and draw(st.booleans()):
            options[f"layout_{name}"], rows, columns = "column", columns, rows
        gap = draw(st.integers(0, 3))
        arrangements = [(None, None), (columns + gap, rows * (columns + gap) + gap)]
        arrangements.append((batch * columns + gap, columns))  # side by side
        arrangements += [(columns + gap, 0)] * (name != "c")
        options[f"ld{name}"], options[f"stride_{name}"] = draw(st.sampled_from(arrangements))
    alpha, beta = draw(
        st.sampled_from([(1, 0), (2, -3), (0.3, 0), (0, 1.7)] if scaled else [(1, 0)])
    )
    return Gemm(m, n, k, batch, alpha, beta, **options)


@st.composite
def convs(draw, axes, largest=9, channels=(1, 3, 4, 6)):
    def extent(least, most):
        return draw(st.tuples(*[st.integers(least, most)] * axes))

    window, stride, dilation = extent(1, 3), extent(1, 3), extent(1, 2)
    padding = "same" if draw(st.booleans()) else extent(0, 2)
    pads = (9,) * axes if padding == "same" else padding
    least = [
        max((w - 1) * d + 1 - 2 * p, 1) for w, d, p in zip(window, dilation, pads, strict=True)
    ]
    size = tuple(draw(st.integers(each, max(each, largest))) for each in least)
    counts = draw(st.sampled_from(channels)), draw(st.integers(1, 9)), draw(st.integers(1, 2))
    return Conv(size, *counts, window, stride, padding, dilation)


def sparse_gemms(rows=70, columns=300, depth=70):
    return st.builds(SparseGemm, *(st.integers(1, most) for most in (rows, columns, depth, 2)))


def convolve(conv, lhs, rhs):
    def per_axis(value):
        return np.broadcast_to(value, len(conv.size))

    window, stride, dilation = map(per_axis, (conv.window, conv.stride, conv.dilation))
    reach, size = (window - 1) * dilation + 1, np.array(conv.size)
    if conv.padding == "same":
        total = np.maximum((np.ceil(size / stride).astype(int) - 1) * stride + reach - size, 0)
        pads = zip(total // 2, total - total // 2, strict=True)
    else:
        pads = ((each, each) for each in per_axis(conv.padding))
    padded = np.pad(lhs.reshape(conv.batch, *size, conv.channels), [(0, 0), *pads, (0, 0)])
    views = sliding_window_view(padded, tuple(reach), tuple(range(1, len(size) + 1)))
    views = views[(slice(None), *(slice(None, None, s) for s in (*stride, 1, *dilation)))]
    taps = "xyz"[: len(size)]
    weights = rhs.reshape(*window, conv.channels, conv.filters)
    return np.einsum(f"...c{taps},{taps}cf->...f", views, weights).reshape(
        conv.batch, -1, conv.filters
    )


def answer(problem, lhs, rhs, addend=None):
    lhs, rhs = lhs.astype(np.float64), rhs.astype(np.float64)
    if isinstance(problem, Conv):
        return convolve(problem, lhs, rhs)
    product = np.einsum("...ik,...kj->...ij", lhs, rhs) * np.ones((problem.batch, 1, 1))
    return product if addend is None else problem.alpha * product + problem.beta * addend
