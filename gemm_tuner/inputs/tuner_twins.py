"""A tuner CSV beside its model: the one says what ACL ran for a layer, the other how often."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key, tuner_keys
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Layer, layer_key
from gemm_tuner.problem.geometry import Role


def merge_twins(layers: Sequence[Layer], uncounted: Collection[str]) -> list[Layer]:
    """Drops each layer of an `uncounted` network that another lists, and passes its config on."""
    merged = dict(enumerate(layers))
    counted = defaultdict(list)
    for index, layer in merged.items() if uncounted else ():
        if layer.network not in uncounted:
            counted[_operands(layer)].append(index)
    rows = [index for index, layer in merged.items() if layer.network in uncounted]
    matched: set[int] = set()
    for row in rows:
        seen = layers[row]
        for twin in counted[_operands(seen)]:
            if _fits_key(layers[twin], seen):
                merged[twin] = _with_choice(layers[twin], seen)
                merged.pop(row, None)
                matched.add(twin)
    # A plain list of sizes does not say how ACL launches them, and the key does.
    for row in filter(merged.__contains__, rows):
        seen = layers[row]
        for twin in counted[_operands(seen)]:
            if twin not in matched and layers[twin].shape == seen.shape:
                merged[twin] = replace(_with_choice(layers[twin], seen), variant=seen.variant)
                merged.pop(row, None)
                matched.add(twin)
    return list(merged.values())


def _operands(layer: Layer) -> object:
    """What every key tells."""
    return layer.shape.n, layer.shape.k, layer.data_type


def _with_choice(layer: Layer, seen: Layer) -> Layer:
    return replace(layer, default_config=seen.default_config, tuner_key=seen.tuner_key)


def _fits_key(layer: Layer, seen: Layer) -> bool:
    """Keys leave out the batch of a convolution, and the sign and activation of 8-bit data."""
    if not (key := parse_gemm_key(seen.tuner_key)):
        return layer_key(layer) == layer_key(seen)
    device = Device("", compute_units=key.cores)
    keys = tuner_keys(layer.run_with(key.config), key.target, device, seen.tuner_key)
    return keys[Role.GEMM] == seen.tuner_key
