"""The options of `compare` and `stats`, importable without pandas."""

from gemm_tuner.problem.experiment import Choice

DEFAULT_TOLERANCE = 0.03
DEFAULT_TOP = 1000


class FailOn(Choice):
    """What fails a comparison, besides B failing where A ran."""

    SLOWER = "slower"  # some shape's best time, or the time of A's best config
    CHANGE = "change"  # any shape or experiment, either way
    CHOICE = "choice"  # the time lost by the choices, over all shapes


class GroupBy(Choice):
    LAUNCH = "launch"
    OP = "op"
