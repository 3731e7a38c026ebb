"""The reshaped layouts and the output stage, against ACL's."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.quantisation import Requantisation
from tests.kernels.rounding import VECTORS
from tests.runtimes import in_driver, runner_on

# The matrix 1..9 with blocks of 2, by interleave and transpose. ACL leaves ? unspecified.
WORKED = {
    (0, 0): ("1 2 4 5 7 8 0 0 3 0 6 0 9 0 0 0", "1 2 4 5 3 ? 6 ? 7 8 0 0 9 ? 0 0"),
    (0, 1): ("1 4 2 5 7 0 8 0 3 6 0 0 9 0 0 0", "1 4 2 5 3 6 ? ? 7 0 8 0 9 0 ? 0"),
    (1, 0): ("1 2 7 8 4 5 0 0 3 0 9 0 6 0 0 0", "1 2 3 ? 4 5 6 ? 7 8 9 ? 0 0 0 0"),
    (1, 1): ("1 4 7 0 2 5 8 0 3 6 9 0 0 0 0 0", "1 4 3 6 2 5 ? ? 7 0 9 0 8 0 ? 0"),
}


@pytest.fixture(scope="module")
def runner():
    with runner_on() as opened:
        yield opened


def reshaped(runner, config, lhs, rhs):
    (b, m, k), n = lhs.shape, rhs.shape[2]
    experiment = Experiment(Shape(m, n, k, b), config, DataType.F32)
    return in_driver(runner, "tests.kernels.probe:reshape", experiment, lhs, rhs)


def place(outer, k, block, k0, per_row, interleave, along_k):
    """ACL's row and column for an element. `outer` is m or n."""
    i, j = outer % block, k % k0
    row, slot = divmod(outer // block, per_row)
    if interleave:
        inside = (i * per_row + slot) * k0 + j if along_k else (j * per_row + slot) * block + i
    else:
        inside = (slot * block + i) * k0 + j if along_k else (slot * k0 + j) * block + i
    return row, k // k0 * block * k0 * per_row + inside


@pytest.mark.parametrize(("interleave", "transpose"), WORKED)
def test_worked_examples(runner, interleave, transpose):
    matrix = np.arange(1, 10, dtype=np.float32).reshape(1, 3, 3)
    config = Config(Strategy.RESHAPED, 2, 2, 2, 2, 2, interleave, interleave, transpose)
    texts = WORKED[interleave, 1 - transpose][0], WORKED[interleave, transpose][1]
    for result, text in zip(reshaped(runner, config, matrix, matrix), texts, strict=True):
        assert result.ravel().tolist() == [int(word) for word in text.replace("?", "0").split()]


@pytest.mark.parametrize(("interleave", "transpose"), WORKED)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(*[st.integers(1, 20)] * 3, st.integers(1, 2)),
    st.sampled_from([2, 3, 4, 8, 16]),
    st.integers(1, 5),
    st.integers(1, 5),
)
def test_every_element_lands_where_acl_puts_it(runner, interleave, transpose, shape, n0, v0, h0):
    m, n, k, b = shape
    lhs = np.arange(1, b * m * k + 1, dtype=np.float32).reshape(b, m, k)
    rhs = np.arange(1, b * k * n + 1, dtype=np.float32).reshape(b, k, n)
    config = Config(Strategy.RESHAPED, 3, n0, 4, v0, h0, interleave, interleave, transpose)
    sides = [(lhs, 3, v0), (rhs.transpose(0, 2, 1), n0, h0)]
    for result, (matrix, block, per_row) in zip(
        reshaped(runner, config, lhs, rhs), sides, strict=True
    ):
        expected = np.zeros_like(result)
        for outer, step in product(range(matrix.shape[1]), range(k)):
            row, column = place(outer, step, block, 4, per_row, interleave, along_k=transpose)
            expected[:, row, column] = matrix[:, outer, step]
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("floors_multiply", [False, True])
def test_output_stage_rounds_as_each_acl_version_does(runner, floors_multiply):
    experiment = Experiment(Shape(1, 1, 1), Config(Strategy.NATIVE, 1, 1, 1), DataType.QASYMM8)
    for x, _, multiplier, shift, zero_point, *answers in VECTORS:
        stage = Requantisation(0, 0, 0, multiplier, shift, zero_point, 0, 255)
        arguments = experiment, x, stage, floors_multiply
        result = in_driver(runner, "tests.kernels.probe:requantise", *arguments)
        assert result == answers[floors_multiply]
