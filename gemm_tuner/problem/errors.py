"""The failures that users are told about. Anything else is a bug."""

from collections.abc import Iterable


class TunerError(Exception):
    """The job could not be done. The command exits with 1."""


class InputError(TunerError, ValueError):
    """Bad usage or a bad file. The command exits with 2."""


def expected(what: str, allowed: str | Iterable[object], given: object) -> str:
    """The one wording of a bad value: where it stands, what is allowed and what was given."""
    if not isinstance(allowed, str):
        allowed = "one of " + ", ".join(map(str, allowed))
    return f"{what}: expected {allowed}; got {given}"
