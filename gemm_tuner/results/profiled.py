"""The rows of `profile` as a table, to be compared. They are no evidence for tuning."""

from msgspec.structs import replace

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import roles
from gemm_tuner.results.builder import ResultsBuilder
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.sources import Sources, load_observations
from gemm_tuner.results.table import Results


def profiled_results(sources: Sources) -> Results | None:
    """Each dense case as the GEMM that does its work, without its lowering."""
    rows = [each for each in load_observations(sources)[0] if each.kernel]
    if not rows:
        return None
    if len(kinds := {Provenance.of(each.setup, each.timing) for each in rows}) > 1:
        raise InputError(expected(str(sources), "the profile of one kind of device", len(kinds)))
    builder = ResultsBuilder(rows[0].setup, rows[0].timing)
    problems: dict[Experiment, tuple[str, str]] = {}
    left_out = 0
    for row in rows:
        observation, problem = row.observation, (row.operation, row.problem)
        experiment = observation.experiment
        if row.kernel.startswith("sparse") or problems.setdefault(experiment, problem) != problem:
            left_out += 1
            continue
        timed = observation.launches[-len(roles(experiment)) :]
        builder.observations.append(replace(observation, launches=timed))
    if left_out:
        builder.notes.append(
            f"{sources}: left out {left_out:,} cases that are sparse, or that run the same GEMM "
            "as an earlier one with another layout or scale."
        )
    return builder.results()
