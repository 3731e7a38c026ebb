"""Sweeps every candidate that `tune` has for some layers, in one kind of build.

    python -m benchmarks.full_sweep -g resnet50 --build generic -o DIR

Unlike `sweep`, it clamps the configs as ACL does, and includes ACL's own choices.
"""

import argparse

from msgspec.structs import replace

from gemm_tuner.acl.operators import acls_choice
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.inputs.configs import shipped_configs
from gemm_tuner.inputs.given_configs import read_given_configs
from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.measure.session import open_sessions
from gemm_tuner.problem.measurement import Build, Purpose, Request
from gemm_tuner.search.space import Space, distinct_layers

GPU = "g610"  # it has no MMUL, so ACL obeys every leaf


def space_of(session, layers, given_configs=None):
    gpu, types = Gpu(GPU, device=session.setup.device), list({x.data_type for x in layers})
    shipped = {each: shipped_configs(each) for each in types}
    configs = read_given_configs(given_configs, types) if given_configs else shipped
    layers = [replace(each, default_config=acls_choice(each, gpu)) for each in layers]
    return Space.of(layers, configs, session.runner)


def sweep(session, space, build, skipped=()):
    """The full measurements, with those that the folder already held."""
    past = [each for each in session.past if each.purpose is Purpose.FULL]
    known = {each.experiment for each in (*past, *skipped)}
    candidates = map(space.experiment, range(len(space)))
    session.note_layers(space.layers)
    return past + session.measure([Request(x, build=build) for x in candidates if x not in known])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-g", "--shapes", required=True)
    parser.add_argument("-o", "--output", required=True)
    parser.add_argument("--build", type=Build, default=Build.EXACT)
    given = parser.parse_args()
    with open_sessions(given.output) as (session,):
        space = space_of(session, distinct_layers(read_layers(given.shapes)))
        print(f"{len(sweep(session, space, given.build)):,} candidates")


if __name__ == "__main__":
    main()
