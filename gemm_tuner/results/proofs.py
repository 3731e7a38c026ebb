"""The fresh timings that state a gain. They come after the winners are chosen, and choose none."""

from collections import defaultdict
from collections.abc import Sequence

from gemm_tuner.problem.experiment import Experiment, layer_key
from gemm_tuner.problem.measurement import Observation, Purpose
from gemm_tuner.results.repeats import has_times

Proofs = dict[Experiment, list[float]]  # microseconds


def split_proofs(observations: Sequence[Observation]) -> tuple[Sequence[Observation], Proofs]:
    """The observations that choose, and the proofs that no later one has outdated."""
    proof = Purpose.PROOF
    if not any(each.purpose is proof for each in observations):
        return observations, {}
    choosing = []
    by_layer: dict[object, Proofs] = defaultdict(lambda: defaultdict(list))
    for each in observations:
        if each.purpose is proof and has_times(each):
            by_layer[layer_key(each.experiment)][each.experiment].append(each.time_us)
        else:  # a failure counts, whatever the purpose
            choosing.append(each)
            by_layer.pop(layer_key(each.experiment), None)
    return choosing, {key: times for own in by_layer.values() for key, times in own.items()}
