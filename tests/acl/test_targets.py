import pytest

from gemm_tuner.acl.targets import Gpu, GpuChoice, acl_target, has_dot8
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.problem.device import ARM_MATRIX_MULTIPLY, FP16, UNKNOWN_GPU, Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType

NAMES = {
    "Mali-LODX r0p0": ("valhall", "valhall", "5th Gen"),
    "Mali-G610 MC6 r0p0": ("g610", "g610", "g610"),
    "Mali-G710": ("g710", "g710", "g710"),
    "Mali-G71": ("g71", "g71", "g71"),
    "Mali-G78AE": ("g78ae", "g78ae", "g78ae"),
    "Mali-G52LIT": ("g52lit", "g52lit", "g52lit"),
    "Mali-G52MP2": ("g52", "g52", "g52"),
    "Mali-G715-Immortalis": ("g715", "g715", "g715"),
    "Mali-G720": ("g72", "g720", "g720"),
    "Mali-G620": ("valhall", "g620", "g620"),
    "Mali-G725": ("g72", "g72", "5th Gen"),
    "Mali-G925-Immortalis": ("valhall", "valhall", "5th Gen"),
    "Mali-T860": ("midgard", "midgard", "midgard"),
    "Mali-T800": ("t800", "t800", "t800"),
    "Mali-400": ("bifrost", "bifrost", "5th Gen"),
    "Immortalis-G715": ("midgard", "midgard", "5th Gen"),
}


@pytest.mark.parametrize(("name", "targets"), NAMES.items())
def test_name_depends_on_the_release(name, targets):
    eras = ("v23.02", "v23.11"), ("v24.01", "v24.12"), ("v25.01", "v52.3.0")
    for releases, target in zip(eras, targets, strict=True):
        assert {acl_target(name, AclVersion.parse(each)) for each in releases} == {target}


@pytest.mark.parametrize(
    ("name", "release", "target", "is_renamed"),
    [
        ("Mali-LODX r0p0", None, "g610", True),
        ("Mali-LODX r0p0", "v24.08", "valhall", False),
        ("Mali-G725", None, "g720", True),
        ("Mali-G925-Immortalis MC12", "v53.1.0", "g720", True),
        ("Immortalis-G720 MC12", None, "g720", True),
        ("Immortalis-G720 MC12", "v52.6.0", "g720", False),
        ("Mali-G720-Immortalis MC12", None, "g720", False),
        ("Mali-G1-Ultra", None, "g720", True),
        ("Mali-G1-Ultra", "v52.6.0", "g1", False),
        ("Mali-G2-Pro", "v53.1.0", "g1", True),
    ],
)
def test_fifth_gen_gets_a_stand_in_whether_measured_or_typed(name, release, target, is_renamed):
    measured = GpuChoice.parse(None, release).resolve(Device(name))
    typed = GpuChoice.parse(name, release).resolve(Device("cpu"))
    assert {(x.target, x.is_renamed) for x in (measured, typed)} == {(target, is_renamed)}


def test_other_device_gets_an_inert_name_and_an_unknown_one_must_be_named():
    assert resolve_target(Device("NVIDIA H100"), None, "v23.11") == "unassigned"
    with pytest.raises(InputError, match="--target"):
        resolve_target(Device(UNKNOWN_GPU), None, None)


@pytest.mark.parametrize(
    ("name", "release", "message"),
    [
        ("g6l0", None, "expected one of g31"),
        ("Mali-G6l0", "23.11", "expected one of g31"),
        ("5th Gen", "24.08", "expected one of g31"),
        ("g720", "23.11", "v23.11 calls a Mali-G720 'g72'"),
        ("g925", "24.08", "v24.08 calls a Mali-G925 'valhall'"),
    ],
)
def test_target_that_acl_would_never_ask_for_is_refused(name, release, message):
    with pytest.raises(InputError, match=message):
        resolve_target(Device("Mali-G610"), name, release)


@pytest.mark.parametrize(
    ("name", "release", "target"),
    [
        ("Mali-G610", None, "g610"),
        ("mali-g610 MC6 r0p0", None, "g610"),
        ("Mali-G52MP2", None, "g52"),
        ("Mali-G720", "23.11", "g72"),
        ("Mali-LODX", "23.11", "valhall"),
    ],
)
def test_device_name_serves_as_the_target(name, release, target):
    assert resolve_target(Device("cpu"), name, release) == target


@pytest.mark.parametrize(
    ("target", "release", "extensions", "types"),
    [
        ("g610", "v23.11", (), []),
        ("g715", "v24.11.1", (FP16,), ["f32", "f16"]),
        ("g615", "v24.12", (FP16,), ["f32"]),
        ("g720", "v24.12", (ARM_MATRIX_MULTIPLY,), []),
        ("g720", "v25.01", (ARM_MATRIX_MULTIPLY,), ["f32"]),
        ("g715", "v25.01", (FP16,), []),
        ("g720", "v25.01", (), ["f32"]),
        ("g1", "v52.6.0", (ARM_MATRIX_MULTIPLY,), ["f32", "f16"]),
    ],
)
def test_mmul_depends_on_release_type_and_extension(target, release, extensions, types):
    gpu = Gpu(
        target,
        AclVersion.parse(release),
        Device(f"Mali-{target.upper()}", "3.0", extensions=extensions),
    )
    assert [each for each in DataType if gpu.has_mmul(each)] == types


def test_unknown_extensions_are_taken_from_the_target():
    probed, stand_in = Device("Mali-G715", extensions=(FP16,)), Device("Mali-G610", "3.0")
    assert Gpu("g715", device=probed).has_mmul(DataType.F32)
    assert Gpu("g715", device=stand_in).has_mmul(DataType.F32)
    assert has_dot8("g715", probed) and not has_dot8("g72", Device("Mali-G72"))


def resolve_target(device, target, release):
    return GpuChoice.parse(target, release).resolve(device).target
