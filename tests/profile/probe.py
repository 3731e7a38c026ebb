"""Runs in the driver's child process, and hands back the arrays that `profile` keeps there."""

from gemm_tuner.profile.opencl import testbed


def run(host, case):
    bed = testbed.Testbed(host.bench, case)
    bed.load(case.request)
    finding = bed.checker(case).check(bed.run(case.request)[1])
    yield bed.operands, finding
