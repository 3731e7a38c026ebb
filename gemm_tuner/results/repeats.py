"""From all the observations of one experiment to the one that speaks for it."""

from collections.abc import Iterable, Sequence
from math import prod, sqrt
from statistics import median, stdev
from typing import Any

from msgspec.structs import replace

from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import Build, Launch, Observation, Purpose, Status

# The standard error of a median, over that of a mean, for normal noise.
MEDIAN_ERROR = 1.2533
# Deviations count for at most so many times their median. A launch that was pre-empted hardly moves
# the median, so it must not make the median look unsure, and a far slower config a tie.
OUTLIER = 5.0
LONGEST_US = 1e12  # eleven days: a counter that wrapped
NO_TIME = "the timer gave no usable time"
IMPOSSIBLE = "no GPU could be this fast, so the timer is wrong"
# Other work can only slow a kernel down, and often does so many times over. Noise stays below this.
DISTURBED = 1.5
_NO_OUTLIER = 0.05
_FLUKE = 3.0  # how far a wrong allowance for drift can shorten a time
_FASTEST_PER_US = 5e9  # multiply-adds: several times the largest accelerator's
_QUICKEST_LAUNCH_US = 0.005


def least_time_us(multiply_adds: Any) -> Any:
    """For a number, or an array of them."""
    return _QUICKEST_LAUNCH_US + multiply_adds / _FASTEST_PER_US


def is_impossible(observation: Observation) -> bool:
    return bool(observation.time_us < least_time_us(prod(observation.experiment.shape)))


def undisturbed(times: Sequence[float]) -> list[float]:
    """The repeats near the fastest, unless that is one fluke among several that agree."""
    least, *others = sorted(times)
    if len(others) >= 3 and DISTURBED * least < others[0] <= others[2] < _FLUKE * least:
        least = others[0]
    return [each for each in times if least <= each <= DISTURBED * least]


def _strength(observation: Observation) -> tuple[bool, ...]:
    return (
        not observation.caveat,
        observation.purpose is not Purpose.SCREENING,
        observation.build is Build.EXACT,
        observation.purpose is Purpose.FINAL,
    )


def _launches(observations: Iterable[Observation], role: Role) -> list[Launch]:
    return [launch for each in observations for launch in each.launches if launch.role is role]


def _pooled(role: Role, best: Sequence[Observation], good: Sequence[Observation]) -> Launch:
    by_size: dict[Size3, Launch] = {}
    for launch in _launches(best, role):
        earlier = by_size[launch.lws].samples_us if launch.lws in by_size else ()
        by_size[launch.lws] = replace(launch, samples_us=earlier + launch.samples_us)
    # A finalist runs at its best size only, so its untuned time comes from the earlier search.
    untuned = [each.untuned_us for each in _launches(best, role) if each.untuned_us] or [
        each.untuned_us for each in _launches(good, role) if each.untuned_us
    ]
    fastest = min(by_size.values(), key=lambda launch: launch.median_us)
    return replace(fastest, untuned_us=median(untuned) if untuned else None)


def weigh(observations: Sequence[Observation]) -> tuple[Observation, float]:
    """The verdict, and its relative standard error as far as separate repeats reveal one.

    A failure outweighs any number of good runs, since a config that is sometimes wrong must not
    win. `unsupported` does not: another board may have had more memory.
    """
    failures = [each for each in observations if each.status not in (Status.OK, Status.UNSUPPORTED)]
    if failures:
        return max(failures, key=lambda each: each.status is Status.WRONG_RESULT), 0.0
    good = [each for each in observations if each.status is Status.OK and has_times(each)]
    if not good:
        return observations[-1], 0.0
    strongest = max(map(_strength, good))
    best = [each for each in good if _strength(each) == strongest]
    kept = set(undisturbed([each.time_us for each in best]))
    best = [each for each in best if each.time_us in kept]
    launches = tuple(_pooled(launch.role, best, good) for launch in best[-1].launches)
    checked = any(each.checked for each in good)
    verdict = replace(best[-1], launches=launches, checked=checked)
    # One repeat's samples share the device's state, so they understate the noise between repeats.
    sizes = [launch.lws for launch in launches]
    times = [each.time_us for each in best if [launch.lws for launch in each.launches] == sizes]
    if len(times) < 2:
        return verdict, 0.0
    middle = median(times)
    # Among a few repeats two may agree by chance, which does not make the third an outlier.
    cap = max(OUTLIER * median(abs(each - middle) for each in times), _NO_OUTLIER * middle)
    times = [min(max(each, middle - cap), middle + cap) for each in times]
    return verdict, stdev(times) / sqrt(len(times)) / verdict.time_us


def is_time(value: float) -> bool:
    return 0 < value < LONGEST_US  # false for NaN too


def has_times(observation: Observation) -> bool:
    launches = observation.launches
    return bool(launches) and all(
        launch.samples_us and all(map(is_time, launch.samples_us)) for launch in launches
    )


def pool_repeats(observations: Sequence[Observation]) -> tuple[list[Observation], dict[int, float]]:
    """One observation for each experiment, as first seen, and the noise of the repeated ones."""
    rows: dict[Experiment, int] = {}
    chosen: list[Observation] = []
    repeated: dict[int, list[Observation]] = {}
    for observation in observations:
        row = rows.setdefault(observation.experiment, len(chosen))
        if row == len(chosen):
            chosen.append(observation)
        else:
            repeated.setdefault(row, [chosen[row]]).append(observation)
    noise = {}
    for row, group in repeated.items():
        chosen[row], noise[row] = weigh(group)
    return chosen, noise
