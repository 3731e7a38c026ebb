"""ACL's releases, as far as they change what we run or write."""

import re
from typing import NamedTuple, Self

from gemm_tuner.problem.errors import InputError, expected


class AclVersion(NamedTuple):
    """Releases sort by number: v25.04 came before v52.0.0."""

    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """None is the newest release whose source we have read."""
        if text is None:
            return cls(*NEWEST)
        match = re.fullmatch(r"v?(\d{2,3})\.(\d{1,2})(?:\.(\d{1,2}))?", text.strip().lower())
        if not match or (version := cls(*map(int, match.groups("0")))) < OLDEST:
            allowed = f"a release from {OLDEST} on, such as v24.08 or {NEWEST}"
            raise InputError(expected("--acl-version", allowed, repr(text)))
        if version.major in _SKIPPED_MAJORS:
            allowed = f"a release of ACL, such as v24.08 or {NEWEST}"
            given = f"{text!r}, which may be the number of its .so file or of Arm NN's"
            raise InputError(expected("--acl-version", allowed, given))
        return version

    @property
    def floors_multiply(self) -> bool:
        """Whether qasymm8's output stage floors its multiply, instead of rounding it."""
        return self >= (24, 11, 1)

    @property
    def is_unread(self) -> bool:
        """Whether it is newer than any whose source we have read in full."""
        return self > NEWEST

    @property
    def caveat(self) -> str:
        """What users must be told of an unread release."""
        if not self.is_unread:
            return ""
        return (
            f"ACL {self} is newer than {NEWEST}, the last release that we know. It may choose "
            "other configs, so more f16 layers are left to it."
        )

    def __str__(self) -> str:
        if self.major >= 52:
            return f"v{self.major}.{self.minor}.{self.patch}"
        return f"v{self.major}.{self.minor:02d}" + (f".{self.patch}" if self.patch else "")


OLDEST = AclVersion(23, 2)
NEWEST = AclVersion(52, 3)
_SKIPPED_MAJORS = range(26, 52)
# G1 and bare Immortalis names were merged in September 2025. The release follows from that date.
KNOWS_G1 = AclVersion(52, 5)
