"""Layers that are a raced one under another description."""

from collections import defaultdict
from dataclasses import replace

from gemm_tuner.acl.tuner_csv.keys import tuner_keys
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Experiment, layer_key
from gemm_tuner.problem.geometry import Role
from gemm_tuner.results.table import LAYER_COLUMNS, Results


def without_doubles(results: Results) -> Results:
    """A model tells things that a program's keys do not, such as per-channel scales.

    Its layer would count as a second one of that shape, and stand against the program's choice.
    """
    raced = defaultdict(list)
    for each in results.raced.values():
        raced[each.experiment.shape, each.experiment.data_type].append(each.experiment)
    doubles = [
        layer
        for layer in (results.layers if raced else ())
        if layer_key(layer) not in results.raced
        and any(
            _key(layer.run_with(x.config)) == _key(x) for x in raced[layer.shape, layer.data_type]
        )
    ]
    if not doubles:
        return results
    frame = results.frame
    names = {(*x.shape, x.data_type, str(x.variant)) for x in doubles}
    is_kept = [row not in names for row in frame[LAYER_COLUMNS].itertuples(index=False, name=None)]
    layers = tuple(layer for layer in results.layers if layer not in doubles)
    return replace(results, frame=frame[is_kept].reset_index(drop=True), layers=layers)


def _key(experiment: Experiment) -> str:
    return tuner_keys(experiment, "", Device(""))[Role.GEMM]
