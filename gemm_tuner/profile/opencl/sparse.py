"""The sparse kernel's arguments and local sizes."""

import numpy as np
from msgspec.structs import replace

from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.layout import Layout
from gemm_tuner.profile.buffers import SPARSE_HEIGHTS, SPARSE_SPAN, sparse_storage
from gemm_tuner.profile.case import Case, CaseRequest
from gemm_tuner.profile.operands import Array
from gemm_tuner.runners.opencl.driver import Driver
from gemm_tuner.runners.opencl.programs import Kernel
from gemm_tuner.runners.opencl.steps import NO_ADDEND
from gemm_tuner.runners.opencl.timer import Step
from gemm_tuner.runners.opencl.workspace import Workspace


class Unsupported(Exception):
    """The built kernel asks for more than the device has."""


def sparse_step(case: Case, kernel: Kernel, workspace: Workspace, rhs: Array, dst: Layout) -> Step:
    """Also writes the padded RHS."""
    config, buffers = case.kernel.config, workspace.buffers
    storage = sparse_storage(case.problem, config)
    padded = storage["packed_rhs"]
    gaps = [(0, whole - given) for whole, given in zip(padded[:3], rhs.shape, strict=True)]
    workspace.driver.write(buffers["packed_rhs"], np.pad(rhs, gaps))
    gws = padded.columns // config.n0, storage["masks"].rows, padded.batches
    operands = (buffers[name] for name in ("values", "masks", "packed_rhs"))
    output = buffers["dst"], *dst.arguments, *NO_ADDEND
    return Step(
        Role.GEMM, str(case.kernel), kernel, gws, (*operands, *case.problem.shape[:3], *output)
    )


def _launches(step: Step, lws: Size3, driver: Driver) -> bool:
    launches = driver.launch(step.kernel.handle, step.arguments, step.gws, [lws])
    return all(driver.wait(driver.fence(launches)).stamps_ns)


def with_sparse_sizes(request: CaseRequest, step: Step, driver: Driver) -> CaseRequest:
    """A kernel that uses local memory runs at its one local size, and at no other."""
    timing, height = request.timing, request.case.kernel.config.v0
    if not height:
        # ACL's sizes would split a warp between rows of tiles.
        sizes = timing.local_sizes or tuple((SPARSE_SPAN, y, 1) for y in SPARSE_HEIGHTS)
        return replace(request, timing=replace(timing, local_sizes=sizes))
    needed, most = step.kernel.resources.local_bytes or 0, driver.info["LOCAL_MEM_SIZE"]
    if needed > most:
        raise Unsupported(f"needs {needed:,} bytes of local memory; the device has {most:,}")
    lws = SPARSE_SPAN, height, 1
    if not (step.kernel.allows(lws, step.gws) and _launches(step, lws, driver)):
        raise Unsupported(f"needs work-groups of {SPARSE_SPAN}x{height}, which the device refuses")
    step.kernel.has_run = True  # or the timer would first launch a lone work-item
    samples = replace(timing, iterations=timing.samples)
    return replace(request, timing=samples, pinned=((Role.GEMM, lws),))
