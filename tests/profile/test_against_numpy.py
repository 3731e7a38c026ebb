"""Each operation's output on a real device, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.measurement import Timing, TunerMode
from gemm_tuner.profile.case import Inputs, Settings
from gemm_tuner.profile.cases import plan_cases
from gemm_tuner.profile.operands import LHS_ZERO, RHS_ZERO
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from tests.profile.oracle import answer, convs, gemms, sparse_gemms
from tests.runtimes import in_driver, runner_on

DENSE = ("native_2x3x4", "reshaped_rhs_only_2x4x3_h2_ir_t", "reshaped_3x2x4_v2_h3_il_t")
SPARSE = ("sparse_2x4x4", "sparse_4x8x16_v4")
ONCE = Timing(TunerMode.OFF, iterations=1)


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def runner():
    with runner_on() as opened:
        yield opened


def check(runner, problem, kernel, inputs=Inputs.INTEGERS, data_type=DataType.F32):
    case = plan_cases(problem, Settings(data_type, inputs, 7, ONCE), kernel)[-1]
    operands, finding = in_driver(runner, "tests.profile.probe:run", case)
    assert finding.reason == ""
    lhs, rhs, addend = operands
    if data_type.is_float:
        wanted = answer(problem, lhs, rhs, addend)
        unit = np.finfo(lhs.dtype).eps
        np.testing.assert_allclose(
            finding.output, wanted, atol=16 * unit * max(abs(wanted).max(), 1)
        )
    elif kernel.startswith(("native", "reshaped_rhs_only")):
        sums = answer(problem, lhs.astype(int) - LHS_ZERO, rhs.astype(int) - RHS_ZERO) + addend
        wanted = sums * 120 / max(abs(sums).max(), 1) + 130
        np.testing.assert_allclose(finding.output, wanted, atol=1.5)
    else:  # raw sums, in which padding counts as the zero point
        weights = answer(problem, lhs.astype(int) - LHS_ZERO, rhs)
        np.testing.assert_array_equal(finding.output, weights + LHS_ZERO * rhs.sum(1, int)[:, None])
    return operands


inputs = st.sampled_from(Inputs)


@examples(60)
@given(gemms(), st.sampled_from(DENSE), inputs)
def test_gemm_matches_numpy_in_any_layout(runner, problem, kernel, kind):
    check(runner, problem, kernel, kind)


@pytest.mark.parametrize("axes", [2, 3])
@examples(40)
@given(data=st.data(), kernel=st.sampled_from(DENSE), kind=inputs)
def test_convolution_matches_numpy(runner, axes, data, kernel, kind):
    check(runner, data.draw(convs(axes)), kernel, kind)


@examples(40)
@given(sparse_gemms(), st.sampled_from(SPARSE), inputs)
def test_sparse_gemm_matches_numpy(runner, problem, kernel, kind):
    lhs = check(runner, problem, kernel, kind).lhs
    groups = np.pad(lhs, [(0, 0), (0, 0), (0, -problem.k % 4)]).reshape(-1, 4)
    assert np.count_nonzero(groups, 1).max() <= 2


def test_the_largest_sparse_kernel_spans_several_work_groups(runner):
    check(runner, SparseGemm(131, 515, 70, batch=2), "sparse_8x8x32_v8", Inputs.GAUSSIAN)


def test_a_pointwise_convolution_needs_no_lowering(runner):
    check(runner, Conv((5, 4), 6, 7, batch=2, window=1, padding="same"), DENSE[0])


@examples(40)
@given(gemms(scaled=False, least_m=2) | convs(2, channels=(3, 4)), st.sampled_from(DENSE), inputs)
def test_quantised_operations_match_numpy(runner, problem, kernel, kind):
    check(runner, problem, kernel, kind, DataType.QASYMM8)


def test_half_precision_matches_numpy_and_images_take_strided_operands():
    strided = Gemm(9, 10, 11, 2, 2, -1, "column", ldb=13, ldc=12, stride_b=0)
    with runner_on("intel") as intel:
        for kind in (Inputs.INTEGERS, Inputs.GAUSSIAN):
            check(intel, strided, "reshaped_rhs_only_2x4x4_h2_t_img", kind, DataType.F16)
            check(intel, Conv((4, 5), 3, 5, padding=1), DENSE[0], kind, DataType.F16)
            check(intel, SparseGemm(9, 10, 11), SPARSE[0], kind, DataType.F16)
        check(intel, Gemm(4, 6, 100_000), DENSE[0], Inputs.INTEGERS, DataType.F16)


def test_all_operations_are_clean_under_oclgrind(capfd):
    dense = st.sampled_from(DENSE)
    cases = [
        st.tuples(gemms(6), dense),
        st.tuples(convs(2, 3, channels=(3, 4)), dense),
        st.tuples(convs(3, 2, channels=(1, 2)), dense),
        st.tuples(sparse_gemms(9, 9, 9), st.just(SPARSE[0])),
    ]
    with runner_on("oclgrind") as oclgrind:
        assert "Oclgrind" in oclgrind.setup.device.name
        for strategy in cases:

            @examples(6)
            @given(strategy)
            def matches(case):
                check(oclgrind, *case)

            matches()
        check(oclgrind, SparseGemm(5, 6, 19), "sparse_2x4x16_v4")
    assert capfd.readouterr().err == ""
