"""Runs in the driver's process, and hands back what the kernels read and wrote."""

from contextlib import contextmanager
from struct import pack

import numpy as np
import pytest
from msgspec.structs import replace

from gemm_tuner.problem.experiment import Strategy
from gemm_tuner.problem.geometry import Role, packed_lhs, packed_rhs, rhs_batches
from gemm_tuner.problem.layout import GUARD_BYTES, dense
from gemm_tuner.problem.memory import buffer_sizes
from gemm_tuner.problem.reference import element_type
from gemm_tuner.runners.opencl import source
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.programs import Programs
from gemm_tuner.runners.opencl.steps import Steps

_RETIRED = []  # Oclgrind confuses a new buffer with a freed one at the same address


def _read(bench, name, dtype, shape, offset=0):
    memory = bench.driver.read(bench.workspace.buffers[name], np.uint8)
    return np.ndarray(shape, dtype, memory, offset).copy()


def run(host, request, wipes=True):
    """The observation, then the whole operands, bias, output and output stage."""
    bench, experiment = host.bench, request.experiment
    _RETIRED.extend(bench.workspace.buffers.values())
    bench.workspace.buffers.clear()  # buffers of the exact size, for Oclgrind to guard
    with pytest.MonkeyPatch.context() as patch:
        if not wipes:  # Oclgrind takes filled buffers for uninitialised ones
            patch.setattr(bench.workspace, "clear", lambda *_: None)
        (observation,) = bench.measure([request])
    m, n, k, b = experiment.shape
    element = element_type(experiment.data_type, experiment.variant)
    sums = element if experiment.data_type.is_float else np.int32
    output = sums if experiment.config.strategy is Strategy.RESHAPED else element
    yield (
        observation,
        _read(bench, "lhs", element, (b, m, k)),
        _read(bench, "rhs", element, (rhs_batches(experiment), k, n)),
        _read(bench, "bias", sums, (1 + 2 * experiment.variant.per_channel, n)),
        _read(bench, "dst", output, (b, m, n), GUARD_BYTES),
        bench.workspace.stage,
    )


def reshape(host, experiment, lhs, rhs):
    """Both reshaped matrices. What no kernel wrote is 0."""
    bench = host.bench
    bench.workspace.load(experiment, bench.patterns.of(experiment), buffer_sizes(experiment))
    bench.driver.write(bench.workspace.buffers["lhs"], lhs)
    bench.driver.write(bench.workspace.buffers["rhs"], rhs)
    steps = Steps(experiment, bench.workspace)
    steps.reset()
    spec = bench.chooser.timed(experiment, "generic")[Role.RESHAPE_LHS]
    (step,) = steps.timed({Role.RESHAPE_LHS: spec})
    bench.sampler.timer.enqueue(step, [(0, 0, 0)])
    packs = {"packed_lhs": packed_lhs(experiment), "packed_rhs": packed_rhs(experiment)}
    batches = experiment.shape.b
    yield [_read(bench, x, np.float32, (batches, p.height, p.width)) for x, p in packs.items()]


def requantise(host, experiment, x, stage, floors_multiply):
    """The output stage's kernel on one sum."""
    bench = host.bench
    spec = KernelChooser(bench.device, floors_multiply).timed(experiment, "generic")
    kernel = bench.programs.kernel(spec[Role.OUTPUT_STAGE])
    raw, zeros, dst = (bench.driver.upload(np.int32([v])) for v in (x, 0, 0))
    one = dense(1, 1, 4).arguments
    arguments = raw, *one, 1, 1, 1, dst, *one, zeros, zeros, zeros, bytes(8), pack("8i", *stage)
    bench.driver.launch(kernel.handle, arguments, (1, 1, 1), [(0, 0, 0)])
    yield int(bench.driver.read(dst, np.uint8)[0])


@contextmanager
def _other_kernels(bench, edits, device):
    """Builds from edited sources, which have cache keys of their own."""

    def edited(file):
        text = original(file)
        for old, new in edits.get(file, ()):
            assert old in text
            text = text.replace(old, new)
        return text

    def forget():
        for function in (source._with_needs, source.source_digest, source.function_name):
            function.cache_clear()

    original, programs = source.read, Programs(bench.driver)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "read", edited)
        patch.setattr(bench.workspace, "programs", programs)
        patch.setattr(bench, "chooser", KernelChooser(device, floors_multiply=True))
        forget()
        yield
    forget()


def run_edited(host, requests, edits, device_fields):
    """The requests on the true kernels, and right after that on edited ones."""
    bench = host.bench
    before = list(bench.measure(requests))
    with _other_kernels(bench, edits, replace(bench.device, **device_fields)):
        after = list(bench.measure(requests))
    yield before, after
