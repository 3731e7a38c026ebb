"""The name under which each ACL release looks a GPU up."""

import re
from collections.abc import Collection
from typing import NamedTuple, Self

from gemm_tuner.acl.versions import KNOWS_G1, NEWEST, AclVersion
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
    newest: tuple[str, ...] = _FIFTH_GEN_MODELS if version >= (24, 1) else ()
    newest += ("g1",) if version >= KNOWS_G1 else ()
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
    brand = "Immortalis" if version >= KNOWS_G1 and "Mali-" not in device_name else "Mali"
    match = re.search(rf"{brand}-(([A-Za-z]+\d*)\w*)", device_name, re.ASCII)
    if not match:
        return FIFTH_GEN
    models = {name.upper(): name for name in (*_g_models(version), *_MIDGARD_MODELS)}
    family = "midgard" if match[2].startswith("T") else FIFTH_GEN
    return models.get(match[1]) or models.get(match[2], family)


def known_targets(version: AclVersion) -> tuple[str, ...]:
    """The names that this release can look up in a file."""
    return *sorted(_g_models(version)), *_MIDGARD_MODELS, *_FAMILIES


def parse_target(target: str, version: AclVersion) -> tuple[str, bool]:
    """The name to file trees under, and whether ACL may call that GPU `5th Gen` instead.

    It takes ACL's name for a GPU, or a device's. ACL would silently never use a misspelt one.
    """
    known = (*known_targets(version), UNASSIGNED)
    if (name := target.strip().lower()) in known:
        return name, False
    if name == FIFTH_GEN.lower() and version >= (25, 1):
        return stand_in(FIFTH_GEN, version), True
    if not (match := _TYPED_NAME.fullmatch(name.upper())):
        allowed = f"one of {', '.join(known)}, or a device's name such as Mali-G610"
        raise InputError(expected(f"--target for ACL {version}", allowed, repr(target)))
    device_name = f"Mali-{match['model']}"
    if (name := acl_target(device_name, version)) == FIFTH_GEN:
        return stand_in(device_name, version), True
    if match["brand"]:
        is_bare = "IMMORTALIS" in match["brand"]  # as some drivers do report it
        return name, is_bare and acl_target(f"Immortalis-{match['model']}", version) == FIFTH_GEN
    raise InputError(
        f"--target {target}: ACL {version} calls a {device_name} '{name}'. "
        f"Give --target {name}, or your release with --acl-version"
    )


def device_target(text: str, version: AclVersion) -> str | None:
    """What ACL calls a device whose name the user typed. None if the text names no device."""
    match = _TYPED_NAME.fullmatch(text.strip().upper())
    return acl_target(f"Mali-{match['model']}", version) if match and match["brand"] else None


def stand_in(device_name: str, version: AclVersion) -> str:
    """For a GPU that ACL calls `5th Gen`, the name that leaves its choices as they should be."""
    if "LODX" in device_name:
        return "g610"  # which it is
    follows_g1 = version >= KNOWS_G1 and re.search(r"-G\d\b", device_name)
    return "g1" if follows_g1 else "g720"  # g720 would turn their f16 MMUL off


def stand_in_among(targets: Collection[str]) -> str | None:
    """The likeliest of a file's names for a `5th Gen` GPU whose model we do not know."""
    return next((name for name in ("g720", "g1", "g610") if name in targets), None)


def is_mali(device: Device) -> bool:
    return "Mali" in device.name or "Immortalis" in device.name


class Gpu(NamedTuple):
    """A GPU as one ACL release sees it."""

    target: str
    version: AclVersion = NEWEST
    device: Device | None = None  # what was measured, for its limits
    is_renamed: bool = False  # ACL calls it `5th Gen` until the program gives it this name

    @property
    def family(self) -> str:
        """Whose defaults apply. Later GPUs share Valhall's; so do unknown names, we assume."""
        if self.target in (*_MIDGARD_MODELS, "midgard"):
            return "midgard"
        return "bifrost" if self.target in (*_BIFROST_MODELS, "bifrost") else "valhall"

    def has_mmul(self, data_type: DataType) -> bool:
        """Whether ACL prefers the matrix unit for some shapes of this type.

        After v52.3.0 it does so for f16 again on G1 and `5th Gen`. We assume that of the others.
        """
        lost_f16 = self.version >= (24, 12) and not self.version.is_unread
        if not data_type.is_float or (data_type is DataType.F16 and lost_f16):
            return False
        if self.version < (25, 1):
            return self.target in ("g715", "g615")
        if self.target not in ("g715", "g615", *_FIFTH_GEN_MODELS, "g1", FIFTH_GEN):
            return False
        device = self.device
        if not (device and is_mali(device) and _lists_extensions(device)):
            return True
        is_another = acl_target(device.name, self.version) not in (self.target, FIFTH_GEN)
        return is_another or ARM_MATRIX_MULTIPLY in device.extensions

    def mmul_above_m(self, data_type: DataType) -> int:
        """The most rows that the matrix unit does not take."""
        return 48 if data_type is DataType.F16 and self.version.is_unread else 64

    def made(self, tuner_key: str) -> bool:
        """Whether ACL chooses here as it did where it wrote this key."""
        names = (self.target, FIFTH_GEN) if self.target in ("g720", "g1") else (self.target,)
        return any(f"_{name}_MP" in tuner_key for name in names)


class GpuChoice(NamedTuple):
    """What the user said of their GPU and their ACL, checked."""

    target: str | None = None
    version: AclVersion = NEWEST
    renamed: str | None = None  # what they typed, if ACL may call that `5th Gen`

    @classmethod
    def parse(cls, target: str | None, acl_version: str | None) -> Self:
        version = AclVersion.parse(acl_version)
        name, is_renamed = parse_target(target, version) if target else (None, False)
        return cls(name, version, target if is_renamed else None)

    @property
    def option(self) -> str | None:
        """The --target that gives this choice again."""
        return self.renamed or self.target

    def or_else(self, earlier: Self) -> Self:
        """With what this leaves open taken from an earlier choice."""
        named = self if self.target else earlier
        return named._replace(version=earlier.version if self.version == NEWEST else self.version)

    def resolve(self, device: Device) -> Gpu:
        """Under the user's name, else the measured Mali's, else one that does nothing."""
        if not self.target and device.name.startswith(UNKNOWN_GPU):
            raise InputError(
                "these results do not name their GPU: give --target, such as --target g610"
            )
        own = acl_target(device.name, self.version) if is_mali(device) else UNASSIGNED
        name = self.target or (stand_in(device.name, self.version) if own == FIFTH_GEN else own)
        return Gpu(name, self.version, device, bool(self.renamed) or own == FIFTH_GEN)


def has_dot8(target: str, device: Device) -> bool:
    """Whether ACL uses Arm's dot product, which shows in the tuner keys of 8-bit kernels."""
    if is_mali(device) and not _lists_extensions(device):
        return target in ("g52", "g76") or Gpu(target).family == "valhall"
    return target == "g76" or ARM_DOT in device.extensions


def _lists_extensions(device: Device) -> bool:
    """A table lists none. A board that OpenCL could not ask has no driver, and only probed ones."""
    return bool(device.driver and (device.extensions or device.is_described))
