"""The checker must pass what honest arithmetic gives, and nothing else."""

import numpy as np
import pytest

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.profile.case import Inputs, Settings
from gemm_tuner.profile.operands import make_operands
from gemm_tuner.profile.problems import Gemm, SparseGemm
from gemm_tuner.profile.reference import expected_output
from gemm_tuner.profile.verify import Checker, ulps

FLOATS = [DataType.F32, DataType.F16]


def prepared(problem, data_type=DataType.F32, inputs=Inputs.INTEGERS):
    settings = Settings(data_type, inputs)
    operands = make_operands(problem, settings)
    expected = expected_output(problem, operands, settings)
    return operands, Checker(problem.dst, expected.values, expected.bound, operands.lhs.dtype)


def holding(checker, output):
    memory = checker.poisoned.copy()
    checker.output(memory)[...] = output
    return memory


def summed_in_order(lhs, rhs):
    """Rounds every product and every sum in the element type: the least accurate honest kernel."""
    products = lhs[0, :, :, None] * rhs[0, None]
    return np.cumsum(products, axis=1, dtype=lhs.dtype)[:, -1]


@pytest.mark.parametrize("data_type", FLOATS)
@pytest.mark.parametrize("inputs", Inputs)
@pytest.mark.parametrize("k", [1, 3, 64, 20_000])
def test_honest_rounding_passes_and_a_zero_output_does_not(data_type, inputs, k):
    size = 8 if k > 64 else 100
    operands, checker = prepared(Gemm(size, size, k), data_type, inputs)
    assert checker.check(holding(checker, summed_in_order(*operands[:2]))).reason == ""
    assert "wrong" in checker.check(holding(checker, 0)).reason


@pytest.mark.parametrize("data_type", FLOATS)
@pytest.mark.parametrize("inputs", [Inputs.INTEGERS, Inputs.UNIFORM, Inputs.GAUSSIAN])
def test_one_skipped_step_along_k_is_caught(data_type, inputs):
    (lhs, rhs, _), checker = prepared(Gemm(16, 16, 512), data_type, inputs)
    short = summed_in_order(lhs[..., :-1], rhs[:, :-1])
    assert "wrong" in checker.check(holding(checker, short)).reason


def test_the_bound_grows_with_k():
    short, long = (prepared(Gemm(9, 9, k), inputs=Inputs.UNIFORM)[1].bound for k in (16, 1600))
    assert long.min() > 20 * short.max()


@pytest.mark.parametrize("problem", [Gemm(5, 6, 7), Gemm(5, 6, 7, alpha=2, beta=0.5)])
def test_integers_are_compared_exactly(problem):
    _, checker = prepared(problem)
    output = checker.expected.copy()
    output[0, 2, 3] = np.nextafter(output[0, 2, 3], np.float32(np.inf))
    finding = checker.check(holding(checker, output))
    assert finding.reason == "1 of 30 outputs are wrong"
    assert "row 2, column 3" in finding.details[0] and "(1 ULPs apart)" in finding.details[0]


def test_the_first_and_the_worst_mismatch_are_named():
    _, checker = prepared(Gemm(9, 9, 9, batch=2), inputs=Inputs.GAUSSIAN)
    output = checker.expected.copy()
    output[0, 1] += 1
    output[1, 7, 4] += 50
    details = checker.check(holding(checker, output)).details
    assert details[0].startswith("first: batch 0, row 1, column 0:")
    assert details[-1].startswith("worst: batch 1, row 7, column 4:")


@pytest.mark.parametrize("data_type", DataType)
def test_an_output_that_was_never_written_is_all_wrong(data_type):
    _, checker = prepared(Gemm(3, 4, 5), data_type, Inputs.UNIFORM)
    assert checker.check(checker.poisoned).reason == "12 of 12 outputs are wrong"


@pytest.mark.parametrize(
    "place", [-1, 4, 17, 36, 100], ids=["before", "row", "batch", "after", "far"]
)
def test_a_write_outside_the_output_is_caught(place):
    _, checker = prepared(Gemm(3, 4, 5, batch=2, ldc=6, stride_c=20))
    memory = holding(checker, checker.expected)
    memory[checker.start_bytes // 4 + place] = 0
    finding = checker.check(memory)
    assert finding.reason == "4 bytes outside the output were overwritten"
    assert f"from byte {4 * place} to {4 * place + 3}" in finding.details[0]


def test_two_outputs_agree_only_within_their_bounds():
    _, checker = prepared(Gemm(4, 4, 64), inputs=Inputs.UNIFORM)
    ours, bound = checker.expected, checker.bound
    assert checker.agree(ours + 0.9 * bound, ours - 0.9 * bound)
    assert not checker.agree(ours, ours + 3 * bound)


@pytest.mark.parametrize(
    ("a", "b", "distance"),
    [
        (np.float32(1), np.float32(2), 2**23),
        (np.float16(-6e-8), np.float16(6e-8), 2),
        (np.float16(0), np.float16(-0.0), 0),
        (np.uint8(3), np.uint8(250), 247),
        (np.float32("nan"), np.float32(1), np.inf),
    ],
)
def test_ulps_count_the_values_in_between(a, b, distance):
    assert ulps(a, b) == distance


def test_the_seed_decides_the_inputs():
    first, again, other = (
        make_operands(SparseGemm(8, 8, 8), Settings(seed=seed)).lhs for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()


def test_with_identity_weights_the_output_is_the_lhs():
    operands, checker = prepared(Gemm(4, 6, 6), inputs=Inputs.IDENTITY)
    assert (checker.expected == operands.lhs).all() and len(np.unique(operands.lhs)) == 17
