"""What an export adds to ACL's tuner CSV, and which older rows it leaves without a kernel."""

from collections.abc import Collection, Sequence

from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.operators import Decision, decision
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key, tuner_keys
from gemm_tuner.acl.tuner_csv.layers import interpret_keys
from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.export.answers import Wish
from gemm_tuner.export.trees import TreeSet
from gemm_tuner.heuristic.model import Winner
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.local_sizes import untuned_lws
from gemm_tuner.problem.measurement import DRIVER_LWS, TunerMode


def add_rows(table: TunerTable, tree_set: TreeSet, results: Sequence[Decision]) -> list[str]:
    """Adds the local sizes of the layers that run their winner, and returns their GEMM keys."""
    device, timing = tree_set.device, tree_set.model.timing
    if not device.compute_units:
        return []
    searched = timing.mode is not TunerMode.OFF or bool(timing.local_sizes)
    rows = zip(tree_set.heuristic.winners, tree_set.wishes, results, strict=False)
    covered = []
    # Layers that differ only in their batch can share a key. The slowest comes last, and keeps it.
    for winner, wish, result in sorted(rows, key=lambda row: row[0].time_us):
        if not (wish.config and _gets_row(winner, wish, result)):
            continue
        experiment = wish.layer.run_with(wish.config)
        keys = tuner_keys(experiment, tree_set.gpu.target, device, wish.layer.tuner_key)
        covered.append(keys[Role.GEMM])
        for role, key in keys.items():
            size = winner.local_sizes.get(role, DRIVER_LWS)
            if size == DRIVER_LWS and not (role is Role.GEMM and size in timing.local_sizes):
                # The untuned size won, and ACL dropped it as too large. It will do so again.
                size = untuned_lws(experiment, role, device)
                if size == DRIVER_LWS:
                    continue
            if searched or key not in table.rows:
                table.set(key, size)
    return covered


def _gets_row(winner: Winner, wish: Wish, result: Decision) -> bool:
    return wish.is_met(result) and Role.GEMM in winner.local_sizes


def stale_rows(mlgo: Mlgo, tree_set: TreeSet, older_keys: Collection[str]) -> list[str]:
    """The keys of GEMM kernels that ACL no longer launches, since the file picks another config."""
    layers = {each.layer.tuner_key: each.layer for each in interpret_keys(older_keys)}
    layers |= {layer.tuner_key: layer for layer in tree_set.model.layers if layer.tuner_key}
    keys = {text: key for text in layers if (key := parse_gemm_key(text))}
    target, data_type = tree_set.gpu.target, tree_set.data_type
    ours = [
        layers[text]
        for text, key in keys.items()
        if (key.target, key.data_type) == (target, data_type)
    ]
    answers = ask(mlgo, [target] * len(ours), ours)
    return [
        layer.tuner_key
        for layer, answer in zip(ours, answers, strict=True)
        if decision(answer, layer, tree_set.gpu).config not in (None, keys[layer.tuner_key].config)
    ]
