"""What an export adds to ACL's tuner CSV, and which older rows it leaves without a kernel."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from math import prod

from msgspec.structs import replace

from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.operators import decision
from gemm_tuner.acl.targets import FIFTH_GEN
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key, tuner_keys
from gemm_tuner.acl.tuner_csv.layers import interpret_keys
from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.export.wishes import Wish, WishList
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.local_sizes import untuned_lws
from gemm_tuner.problem.measurement import DRIVER_LWS, TunerMode
from gemm_tuner.problem.rules import clamp

MOST_ROWS_A_SPAN = 512  # beyond that, ACL's own tuner does better than a long file


def add_rows(table: TunerTable, wish_list: WishList, met: Sequence[Wish]) -> list[str]:
    """Adds the local sizes of the layers that run their winner, and returns their GEMM keys."""
    device, timing = wish_list.device, wish_list.model.timing
    if not device.compute_units:
        return []
    searched = timing.mode is not TunerMode.OFF or bool(timing.local_sizes)
    covered = []
    # Layers that differ only in their batch can share a key. The slowest comes last, and keeps it.
    for wish in sorted(met, key=lambda wish: wish.winner.time_us if wish.winner else 0):
        if not ((winner := wish.winner) and wish.config and Role.GEMM in winner.local_sizes):
            continue
        experiment = wish.layer.run_with(wish.config)
        keys = tuner_keys(experiment, wish.gpu.target, device, wish.layer.tuner_key)
        covered.append(keys[Role.GEMM])
        for role, key in keys.items():
            size = winner.local_sizes.get(role, DRIVER_LWS)
            if size == DRIVER_LWS and not (role is Role.GEMM and size in timing.local_sizes):
                # The untuned size won, and ACL dropped it as too large. It will do so again.
                size = untuned_lws(experiment, role, device)
                if size == DRIVER_LWS:
                    continue
            if (searched and wish.is_decided) or key not in table.rows:
                table.set(key, size)
    for wish in met if searched else ():
        for key, size in _span_rows(wish, device) if wish.is_claimed else ():
            if key not in table.rows:
                table.set(key, size)
    return covered


def _span_rows(wish: Wish, device: Device) -> Iterator[tuple[str, Size3]]:
    """The GEMM's row for each shape of a span in which one size varies, and the key with it."""
    layer, winner = wish.layer, wish.winner
    if layer.variant.out_width or not (winner and wish.config):
        return
    if (size := winner.local_sizes.get(Role.GEMM, DRIVER_LWS)) == DRIVER_LWS:
        return
    for span in wish.spans:
        axes = [range(low, high + 1) for low, high in zip(*span, strict=True)]
        if prod(map(len, axes)) == max(map(len, axes)) <= MOST_ROWS_A_SPAN:
            for shape in map(Shape._make, product(*axes)):
                experiment = replace(layer, shape=shape).run_with(clamp(winner.config, shape))
                yield tuner_keys(experiment, wish.gpu.target, device)[Role.GEMM], size


def copy_renamed_rows(table: TunerTable, target: str) -> None:
    """After `set_target`, every key that said `5th Gen` carries the new name."""
    for key, values in list(table.rows.items()):
        table.rows.setdefault(key.replace(f"_{FIFTH_GEN}_MP", f"_{target}_MP"), values)


def stale_rows(mlgo: Mlgo, wish_list: WishList, older_keys: Collection[str]) -> list[str]:
    """The keys of GEMM kernels that ACL no longer launches, since the file picks another config."""
    layers = {each.layer.tuner_key: each.layer for each in interpret_keys(older_keys)}
    layers |= {layer.tuner_key: layer for layer in wish_list.model.layers if layer.tuner_key}
    keys = {text: key for text in layers if (key := parse_gemm_key(text))}
    target, data_type = wish_list.gpu.target, wish_list.data_type
    ours = [
        replace(layers[text], default_config=None)  # that may be an older file's config
        for text, key in keys.items()
        if (key.target, key.data_type) == (target, data_type)
    ]
    answers = ask(mlgo, [target] * len(ours), ours)
    return [
        layer.tuner_key
        for layer, answer in zip(ours, answers, strict=True)
        if decision(answer, layer, wish_list.gpu).config not in (None, keys[layer.tuner_key].config)
    ]
