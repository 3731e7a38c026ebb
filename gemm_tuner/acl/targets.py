"""The name under which each ACL release looks a GPU up."""

import re
from typing import NamedTuple, Self

from gemm_tuner.acl.versions import NEWEST, AclVersion
from gemm_tuner.problem.device import ARM_DOT, ARM_MATRIX_MULTIPLY, UNKNOWN_GPU, Device
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType

UNASSIGNED = "unassigned"  # no GPU has this name, so trees filed under it are never used
FIFTH_GEN = "5th Gen"  # ACL's parser takes the 5 for a number and refuses the whole file

# Older releases take the first of these that is a substring, so the order matters.
_FIFTH_GEN_MODELS = ("g720", "g620")
_VALHALL_MODELS = (
    *("g77", "g57", "g68", "g78ae", "g78"),
    *("g710", "g610", "g510", "g310", "g715", "g615"),
)
_BIFROST_MODELS = ("g71", "g72", "g51big", "g51lit", "g51", "g52lit", "g52", "g76", "g31")
_MIDGARD_MODELS = ("t600", "t700", "t800")
_FAMILIES = ("valhall", "bifrost", "midgard")
# A model, or a code name such as LODX, with whatever a driver or a data sheet puts around it.
_TYPED_NAME = re.compile(
    r"(?P<brand>(?:ARM )?(?:MALI|IMMORTALIS)[- ]?)?"
    r"(?P<model>[GT]\d+(?:AE|BIG|LIT)?|[LT][A-Z]{2}X)(?:M[PC]\d+)?(?:[- ].*)?"
)


def _g_models(version: AclVersion) -> tuple[str, ...]:
    newest = _FIFTH_GEN_MODELS if version >= (24, 1) else ()
    return (*newest, *_VALHALL_MODELS, *_BIFROST_MODELS)


def acl_target(device_name: str, version: AclVersion) -> str:
    """What ACL derives from CL_DEVICE_NAME."""
    if version >= (25, 1):
        return _by_exact_name(device_name, version)
    _, mali, model = device_name.partition("Mali-")
    if not mali:
        return "midgard"
    if model.startswith("G") or "X" in model:
        return next((name for name in _g_models(version) if name.upper() in model), "valhall")
    if model.startswith("T"):
        return next((name for name in _MIDGARD_MODELS if name.upper() in model), "midgard")
    return "bifrost"


def _by_exact_name(device_name: str, version: AclVersion) -> str:
    match = re.search(r"Mali-(([A-Za-z]+\d*)\w*)", device_name, re.ASCII)
    if not match:
        return FIFTH_GEN
    models = {name.upper(): name for name in (*_g_models(version), *_MIDGARD_MODELS)}
    family = "midgard" if match[2].startswith("T") else FIFTH_GEN
    return models.get(match[1]) or models.get(match[2], family)


def known_targets(version: AclVersion) -> tuple[str, ...]:
    """The names that this release can look up in a file."""
    return *sorted(_g_models(version)), *_MIDGARD_MODELS, *_FAMILIES


def parse_target(target: str, version: AclVersion) -> str:
    """ACL's name for a GPU, or a device's. ACL would silently never use a misspelt one."""
    known = (*known_targets(version), UNASSIGNED)
    if (name := target.strip().lower()) in known:
        return name
    if not (match := _TYPED_NAME.fullmatch(name.upper())):
        allowed = f"one of {', '.join(known)}, or a device's name such as Mali-G610"
        raise InputError(expected(f"--target for ACL {version}", allowed, repr(target)))
    device_name = f"Mali-{match['model']}"
    name = _writable_target(device_name, version)
    if match["brand"]:
        return name
    raise InputError(
        f"--target {target}: ACL {version} calls a {device_name} '{name}'. "
        f"Give --target {name}, or your release with --acl-version"
    )


def device_target(text: str, version: AclVersion) -> str | None:
    """What ACL calls a device whose name the user typed. None if the text names no device."""
    match = _TYPED_NAME.fullmatch(text.strip().upper())
    return acl_target(f"Mali-{match['model']}", version) if match and match["brand"] else None


def is_mali(device: Device) -> bool:
    return "Mali" in device.name or "Immortalis" in device.name


def _writable_target(device_name: str, version: AclVersion) -> str:
    if (name := acl_target(device_name, version)) != FIFTH_GEN:
        return name
    older = acl_target(device_name, AclVersion(24, 12))
    raise InputError(
        f"ACL {version} calls {device_name!r} '{FIFTH_GEN}', a name that no .mlgo file can hold. "
        "The ways out:\n"
        f"  - if your ACL is v24.12 or older, where it is '{older}', say so with --acl-version\n"
        "  - install a driver that reports the GPU's real model, if this one does not\n"
        "  - call CLScheduler::get().set_target(GPUTarget::G610) after ACL's initialisation, with "
        "the model nearest to yours, and pass the same name here: --target g610"
    )


class Gpu(NamedTuple):
    """A GPU as one ACL release sees it."""

    target: str
    version: AclVersion = NEWEST
    device: Device | None = None  # what was measured, for its limits

    @property
    def family(self) -> str:
        """Whose defaults apply. Later GPUs share Valhall's; so do unknown names, we assume."""
        if self.target in (*_MIDGARD_MODELS, "midgard"):
            return "midgard"
        return "bifrost" if self.target in (*_BIFROST_MODELS, "bifrost") else "valhall"

    def has_mmul(self, data_type: DataType) -> bool:
        """Whether ACL prefers the matrix unit for some shapes of this type."""
        if not data_type.is_float or (data_type is DataType.F16 and self.version >= (24, 12)):
            return False
        if self.version < (25, 1):
            return self.target in ("g715", "g615")
        if self.target not in ("g715", "g615", *_FIFTH_GEN_MODELS, FIFTH_GEN):
            return False
        device = self.device
        if not (device and is_mali(device) and _lists_extensions(device)):
            return True
        is_stand_in = acl_target(device.name, self.version) not in (self.target, FIFTH_GEN)
        return is_stand_in or ARM_MATRIX_MULTIPLY in device.extensions


class GpuChoice(NamedTuple):
    """What the user said of their GPU and their ACL, checked."""

    target: str | None = None
    version: AclVersion = NEWEST

    @classmethod
    def parse(cls, target: str | None, acl_version: str | None) -> Self:
        version = AclVersion.parse(acl_version)
        return cls(parse_target(target, version) if target else None, version)

    def resolve(self, device: Device) -> Gpu:
        """Under the user's name, else the measured Mali's, else one that does nothing."""
        if self.target:
            return Gpu(self.target, self.version, device)
        if device.name.startswith(UNKNOWN_GPU):
            raise InputError(
                "these results do not name their GPU: give --target, such as --target g610"
            )
        name = _writable_target(device.name, self.version) if is_mali(device) else UNASSIGNED
        return Gpu(name, self.version, device)


def has_dot8(target: str, device: Device) -> bool:
    """Whether ACL uses Arm's dot product, which shows in the tuner keys of 8-bit kernels."""
    if is_mali(device) and not _lists_extensions(device):
        return target in ("g52", "g76") or Gpu(target).family == "valhall"
    return target == "g76" or ARM_DOT in device.extensions


def _lists_extensions(device: Device) -> bool:
    """A board that could not be asked through OpenCL has no driver, and only probed extensions."""
    return bool(device.driver)
