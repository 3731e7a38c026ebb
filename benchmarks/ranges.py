"""Tunes a range of sequence lengths, and scores unmeasured ones against their own full search.

    python -m benchmarks.ranges -o DIR [--last N] [--held N] [-c CONFIGS] [-d TYPE]

The model is a transformer's two feed-forward layers. The held sizes are drawn evenly on a log
scale from those that the range did not measure, and every candidate is measured on them. Both
folders' choices are then timed again at their own tuner rows: interleaved, in exact builds.
"""

import argparse
import shutil
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from gemm_tuner import api
from gemm_tuner.acl.operators import config_that_runs
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuner_csv.keys import tuner_keys
from gemm_tuner.acl.tuner_csv.table import read_tuner_table
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.measure.session import open_sessions
from gemm_tuner.search.times import pins_of

TARGET, PASSES = "g610", 3


def write_model(path, width):
    sizes = {"up": (width, 4 * width), "down": (4 * width, width)}
    weights = [TensorProto(name=x, dims=sizes[x], data_type=TensorProto.FLOAT) for x in sizes]
    nodes = [
        helper.make_node("MatMul", [a, w], [b])
        for a, w, b in (("x", "up", "h"), ("h", "down", "y"))
    ]
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["seq", width])
    graph = helper.make_graph(nodes, "block", [source], [onnx.ValueInfoProto(name="y")], weights)
    onnx.save(helper.make_model(graph), path)
    return path


def held_sizes(last, measured, count, seed):
    free = np.array(sorted(set(range(1, last + 1)) - measured))
    edges = np.geomspace(free[0], free[-1] + 1, count + 1)
    parts = (free[(low <= free) & (free < high)] for low, high in pairwise(edges))
    chance = np.random.default_rng(seed)
    return [int(chance.choice(part)) for part in parts if len(part)]


def final_requests(session, folder, layers):
    """What ACL would launch with this folder's files. With no row, its own tuner searches."""
    gpu = Gpu(TARGET, device=session.setup.device)
    decisions = TuningFile(folder / "heuristics.mlgo").decisions(layers, gpu)
    rows = read_tuner_table(folder / "acl_tuner.csv").rows
    experiments = [
        x.run_with(config_that_runs(d, x, gpu)) for x, d in zip(layers, decisions, strict=True)
    ]
    normal = api.Timing(api.TunerMode.NORMAL)
    searches = [
        api.Request(each, api.Purpose.FINAL, normal, api.Build.EXACT) for each in experiments
    ]
    for experiment, answer in zip(experiments, session.measure(searches), strict=True):
        keys = tuner_keys(experiment, TARGET, gpu.device)
        pins = tuple((role, rows.get(keys[role], size)[:3]) for role, size in pins_of(answer))
        yield api.Request(experiment, api.Purpose.FINAL, api.Timing(), api.Build.EXACT, pins)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-c", "--configs", type=Path)
    parser.add_argument("-d", "--type", default="f32")
    parser.add_argument("--last", type=int, default=512)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--held", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    folders = ranged, own, again = [given.output / name for name in ("range", "own", "again")]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    given.output.mkdir(parents=True, exist_ok=True)
    model = write_model(given.output / "block.onnx", given.width)
    options = {"data_type": given.type, "configs": given.configs, "target": TARGET}

    started = time.monotonic()
    tuning = api.tune(model, ranged, dims={"seq": range(1, given.last + 1)}, cold=True, **options)
    measured = {layer.shape.m for layer in tuning.devices[0].model.layers}
    print(f"1..{given.last}: {len(measured)} sizes in {time.monotonic() - started:.1f} s")
    dims = {"seq": held_sizes(given.last, measured, given.held, given.seed)}
    api.tune(model, own, dims=dims, budget="100%", **options)

    layers = api.read_layers(model, given.type, dims)
    with open_sessions(again) as (session,):
        sides = (final_requests(session, folder, layers) for folder in (ranged, own))
        pairs = list(zip(*sides, strict=True))
        answers = session.measure([x for a, b in pairs for x in (a, b, b, a) * PASSES])
    times = np.array([each.time_us for each in answers]).reshape(len(pairs), PASSES, 4)
    ours, best = (np.median(times[..., side], axis=(1, 2)) for side in ([0, 3], [1, 2]))
    for (a, b), lost in zip(pairs, ours / best - 1, strict=True):
        print(
            f"  {a.experiment.shape}: {lost:+.1%}, {a.experiment.config} for {b.experiment.config}"
        )
    by_size = ours.reshape(-1, 2).sum(axis=1) / best.reshape(-1, 2).sum(axis=1)
    print(
        f"Lost on unmeasured sizes: {np.expm1(np.log(by_size).mean()):.2%}, "
        f"at worst {by_size.max() - 1:.2%}. All took {time.monotonic() - started:.1f} s"
    )


if __name__ == "__main__":
    main()
