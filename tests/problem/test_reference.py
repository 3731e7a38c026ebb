import tracemalloc

import numpy as np
import pytest

from gemm_tuner.problem.experiment import PLAIN, DataType, Shape, Variant
from gemm_tuner.problem.quantisation import Requantisation, fixed_point, requantise
from gemm_tuner.problem.reference import make_reference, reference_bytes
from tests.kernels.rounding import VECTORS


@pytest.mark.parametrize(("x", "scale", "multiplier", "shift", "zero", "old", "new"), VECTORS)
def test_rounding_vectors(x, scale, multiplier, shift, zero, old, new):
    assert fixed_point(scale) == (multiplier, shift)
    stage = Requantisation(0, 0, 0, multiplier, shift, zero, 0, 255)
    assert [requantise(np.int64([x]), stage, floors)[0] for floors in (False, True)] == [old, new]


@pytest.mark.parametrize("k", [1, 97, 25088, 32768, 300_001])
def test_every_partial_sum_is_exact_in_half_precision(k):
    reference = make_reference(Shape(8, 9, k), DataType.F16, PLAIN)
    products = reference.lhs[0, :, :, None].astype(np.int8) * reference.rhs.astype(np.int8)
    partial_sums = products.cumsum(axis=1, dtype=np.int32)
    assert np.abs(partial_sums).max() <= 2048
    np.testing.assert_array_equal(partial_sums[:, -1], reference.expected[0])


@pytest.mark.parametrize("k0", [1, 2, 3, 4, 8, 16])
def test_no_block_of_k_sums_to_zero(k0):
    reference = make_reference(Shape(1, 1, 25088), DataType.F16, PLAIN)
    products = reference.lhs.ravel() * reference.rhs.ravel()
    assert np.add.reduceat(products, range(0, 25088, k0)).all()


def test_the_host_computes_only_one_period_of_a_huge_shape():
    reference = make_reference(Shape(10**6, 10**6, 64, 1000), DataType.QASYMM8, PLAIN)
    assert reference.expected.shape == (5, 31, 37)
    assert len(np.unique(reference.expected)) > 100


@pytest.mark.parametrize("data_type", DataType)
@pytest.mark.parametrize("shape", [Shape(1, 1, 100_000), Shape(64, 64, 4000, 8)])
def test_making_a_reference_stays_within_its_stated_memory(shape, data_type):
    tracemalloc.start()
    make_reference(shape, data_type, Variant(row_sums=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < reference_bytes(shape) < 4 * peak
