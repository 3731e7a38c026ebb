import pytest

from gemm_tuner.acl.operators import DECLINED, Answers, decision, obeys
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Strategy, Variant
from tests.acl.models import G610, native, reshaped, rhs_only

F32, _, Q8 = DataType
NATIVE, RHS_ONLY, RESHAPED = Strategy
N, R, S = native(2, 4, 8), rhs_only(3, 8, 4, 2, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
IMAGE = R._replace(export_image=1)
CHANGING, SIGNED = {"constant_rhs": False}, {"signed": True}


def run(answers, data_type=F32, variant=None, target="g610", shape=(96, 64, 128)):
    layer = Layer(Shape(*shape), data_type, Variant(**variant or {}))
    result = decision(answers, layer, Gpu(target, device=G610 if target == "g610" else None))
    return result.config or result.decided_by


@pytest.mark.parametrize(
    ("data_type", "variant", "obeyed"),
    [
        (F32, {}, [R, S]),
        (F32, CHANGING, [N]),
        (Q8, {}, [N, R]),
        (Q8, SIGNED, [R]),
        (Q8, CHANGING, [N]),
        (Q8, SIGNED | CHANGING, [N]),
    ],
)
def test_what_acl_obeys(data_type, variant, obeyed):
    configs = N, R, S, R._replace(k0=5)
    assert [each for each in configs if obeys(each, data_type, Variant(**variant))] == obeyed


@pytest.mark.parametrize(
    ("leaf", "data_type", "variant", "target", "runs"),
    [
        (RESHAPED, F32, {}, "g610", S),
        (NATIVE, F32, {}, "g610", R),
        (None, F32, {}, "g610", R),
        (None, F32, {}, "t800", S),
        (None, F32, {}, "g76", R),
        (None, F32, {}, "g52", S),
        (RESHAPED, F32, CHANGING, "g610", native(3, 8, 4)),
        (NATIVE, Q8, {}, "g610", N),
        (RESHAPED, Q8, {}, "g610", R),
        (NATIVE, Q8, SIGNED, "g610", R),
        (RHS_ONLY, Q8, SIGNED, "midgard", N),
        (RHS_ONLY, Q8, CHANGING, "g610", R),
        (RESHAPED, Q8, CHANGING, "g610", N),
        (RHS_ONLY, F32, {}, "g715", "error"),
        (NATIVE, F32, {}, "g715", "acl"),
        (RESHAPED, F32, {}, "g715", S),
        (RHS_ONLY, Q8, {}, "g715", R),
    ],
)
def test_type_leaf_and_default_choose_the_config_tree(leaf, data_type, variant, target, runs):
    assert run(Answers(leaf, N, R, S), data_type, variant, target) == runs


@pytest.mark.parametrize("shape", [(64, 64, 128), (96, 64, 130)])
def test_mmul_needs_more_than_64_rows_and_k_in_fours(shape):
    assert run(Answers(RHS_ONLY, N, R, S), target="g715", shape=shape) == R


@pytest.mark.parametrize(
    ("leaf", "data_type", "variant", "runs"),
    [
        (R._replace(h0=0), F32, {}, R._replace(h0=8)),
        (R._replace(h0=99), F32, {}, R._replace(h0=8)),
        (R._replace(m0=9), F32, {}, "acl"),
        (R._replace(m0=9), F32, CHANGING, "error"),
        (R._replace(n0=0), F32, {}, "error"),
        (R._replace(transpose_rhs=0), Q8, {}, "error"),
        (IMAGE, F32, {}, IMAGE),
        (IMAGE, F32, CHANGING, "error"),
        (IMAGE, Q8, {}, "acl"),
        (DECLINED[RHS_ONLY], F32, CHANGING, "acl"),
    ],
)
def test_leaf_is_clamped_refused_or_fatal(leaf, data_type, variant, runs):
    assert run(Answers(RHS_ONLY, None, leaf), data_type, variant) == runs


def test_image_beyond_the_devices_limit_falls_back():
    assert run(Answers(RHS_ONLY, None, IMAGE), shape=(96, 64, 1024)) == IMAGE
    assert run(Answers(RHS_ONLY, None, IMAGE), shape=(96, 64, 1025)) == "acl"
