"""What the files that `tune` exported lose against a full sweep, on this machine's device.

    python -m benchmarks.file_loss RUN... --sweep DIR [--recorded TABLE] [-c CONFIGS]

The RUNs are `tune`'s folders for the same layers. All their candidates are swept into DIR, which
resumes, in exact builds at `sweep`'s local sizes. Each layer's fastest then get all the sizes of
`normal` mode. The least of many noisy times is too low, so the winners of both are timed again,
interleaved with what the files make ACL launch.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.full_sweep import GPU, space_of, sweep
from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.operators import Decider, config_that_runs
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuner_csv.keys import tuner_keys
from gemm_tuner.acl.tuner_csv.table import read_tuner_table
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.measure.session import open_sessions
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.measurement import Build, Purpose, Request, Status, Timing, TunerMode
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import experiments_of, local_sizes_of
from gemm_tuner.results.time_lost import time_lost
from gemm_tuner.search.space import distinct_layers
from gemm_tuner.search.times import pins_of

FINALISTS = 12
HEATS, LAUNCHES = 3, 7  # a heat runs forwards and backwards, which cancels a steady drift


def entrant(experiment, local_sizes):
    """Equal for those that launch alike. A kernel with no local size gets ACL's untuned one."""
    pins = tuple(sorted(dict(local_sizes).items()))
    return Request(experiment, Purpose.PROOF, Timing(iterations=LAUNCHES), Build.EXACT, pins)


def exported(folder, layers, gpu):
    """What ACL launches with the folder's two files, and how many layers it decides itself."""
    decisions = TuningFile(folder / MLGO_FILE).decisions(layers, gpu)
    rows = read_tuner_table(folder / TUNER_FILE).rows
    entrants = []
    for layer, decision in zip(layers, decisions, strict=True):
        if not (config := config_that_runs(decision, layer, gpu)):
            raise SystemExit(f"{folder}: {layer.shape}: {decision.note}")
        keys = tuner_keys(experiment := layer.run_with(config), gpu.target, gpu.device)
        sizes = {role: rows[key][:3] for role, key in keys.items() if key in rows}
        entrants.append(entrant(experiment, sizes))
    return entrants, sum(each.decided_by is Decider.ACL for each in decisions)


def times_of(observations):
    return {
        entrant(each.experiment, pins_of(each)): each.time_us
        for each in observations
        if each.status is Status.OK
    }


def recorded_times(table, device):
    results = load_one(table)
    frame = results.frame[results.frame["status"] == Status.OK]
    if results.setup.device.name != device.name or (frame["build"] != Build.EXACT).any():
        raise SystemExit(f"{table}: expected a sweep in exact builds on {device.name}")
    entrants = map(entrant, experiments_of(frame), local_sizes_of(frame))
    return dict(zip(entrants, frame["time_us"], strict=True))


def swept(session, space, recorded):
    """Measures the candidates that neither the folder nor the recorded times hold."""
    times = recorded | times_of(sweep(session, space, Build.EXACT, recorded))
    times = {each: us for each, us in times.items() if space.find(each.experiment) is not None}
    print(f"{len(times):,} of {len(space):,} candidates have a time", flush=True)
    return times


def fastest(times, layers, count):
    ranked = defaultdict(list)
    for each in sorted(times, key=times.get):
        ranked[layer_key(each.experiment)].append(each)
    return [each for layer in layers for each in ranked[layer_key(layer)][:count]]


def timed_again(session, lineups):
    """For each lineup, which has an entrant for each layer, the layers' times."""
    races = [list(dict.fromkeys(race)) for race in zip(*lineups, strict=True)]
    requests = [each for race in races for each in (*race, *reversed(race)) * HEATS]
    samples = defaultdict(list)
    for request, answer in zip(requests, session.measure(requests), strict=True):
        if answer.status is not Status.OK:
            raise SystemExit(f"{request}: {answer.status}: {answer.reason}")
        samples[request].append(answer.time_us)
    return np.array([[median(samples[each]) for each in lineup] for lineup in lineups])


def score(folders, options):
    layers, *others = (distinct_layers(load_one(folder).layers) for folder in folders)
    if any(each != layers for each in others):
        raise SystemExit("expected folders that were tuned for the same layers")
    with open_sessions(options.sweep) as (session,):
        gpu = Gpu(GPU, device=session.setup.device)
        space = space_of(session, layers, options.configs)
        files = [exported(folder, space.layers, gpu) for folder in folders]
        recorded = recorded_times(options.recorded, gpu.device) if options.recorded else {}
        times = swept(session, space, recorded)
        thorough = [
            Request(each.experiment, Purpose.FINAL, Timing(TunerMode.NORMAL), Build.EXACT)
            for each in fastest(times, space.layers, FINALISTS)
        ]
        winners = [
            fastest(x, space.layers, 1) for x in (times, times_of(session.measure(thorough)))
        ]
        again = timed_again(session, [*winners, *(entrants for entrants, _ in files)])

    counts = np.array([layer.count for layer in space.layers])
    print(f"Lost on {len(counts)} layers, as network time and as geometric mean, against")
    names = "the sweep's winners", f"its best {FINALISTS} with `normal` mode's local sizes"
    for name, best_us in zip(names, again, strict=False):
        print(f"{name} ({counts @ best_us:,.1f} µs):")
        for folder, (_, left), own_us in zip(folders, files, again[2:], strict=True):
            worst = np.argmax(counts * (own_us - best_us))
            print(
                f"  {folder}: {counts @ own_us / (counts @ best_us) - 1:+.2%}, "
                f"{time_lost(own_us / best_us):+.2%}; {left} left to ACL; most on "
                f"{space.layers[worst].shape} ({own_us[worst] / best_us[worst] - 1:+.1%})"
            )


def add_options(parser, is_required):
    parser.add_argument("-c", "--configs", help="the candidates, if not the shipped ones")
    parser.add_argument("--sweep", type=Path, required=is_required, help="the full sweep's folder")
    parser.add_argument("--recorded", help="an earlier such sweep, whose rows are not swept again")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path)
    add_options(parser, is_required=True)
    options = parser.parse_args()
    score(options.runs, options)


if __name__ == "__main__":
    main()
