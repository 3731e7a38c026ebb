"""How far a tuning file answers beyond the shapes that were measured."""

from gemm_tuner.problem.experiment import Choice


class Cover(Choice):
    MEASURED = "measured"
    NEAR = "near"
    ALL = "all"
