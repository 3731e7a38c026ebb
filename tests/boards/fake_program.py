"""Stands in for ACL's five benchmark programs. It is installed under each of their names.

Files in the folder STATE steer it: `version` holds CL_DEVICE_VERSION, each line of `faults` is part
of an argument list and what then goes wrong, and `delay` holds the seconds that a run takes.
It adds each run's pid and arguments to `runs`. It imports little, so that it starts quickly.
"""

import os
import sys
import time

STATE = "@STATE@"
VERSION = "arm_compute_version=v23.11 Build options: {opencl=1} Git hash=unknown"
VECTORS = (2, 3, 4, 8, 16)
IMAGE_SIDE = 16384


def state(name):
    with open(f"{STATE}/{name}") as file:  # noqa: PTH123
        return file.read()


def cdiv(a, b):
    return -(-a // b)


def kernels(program, numbers):
    """Each kernel's name, global size and milliseconds, or none if ACL would refuse."""
    m, n, k, b, m0, n0, k0, *rest = numbers
    lowp = "gemmlowp" in program
    *_, h0, _, transposed, image = [1, 0, 0, 0, *rest, *([0] if lowp else [])]
    if "native" not in program and "rhs_only" not in program:
        h0 = rest[1]
        if not transposed and m0 not in VECTORS:
            return []
    h0 = h0 or max(n // n0, 1)
    if image and max(n0 * k0 * h0 * cdiv(k, k0) // 4, cdiv(cdiv(n, n0), h0) * b) > IMAGE_SIDE:
        return []
    gws = (1 << (cdiv(n, n0) - 1).bit_length(), 1 << (cdiv(m, m0) - 1).bit_length(), b)
    # 4×4 tiles are the best, until there are fewer rows than that.
    ms = 0.01 + m * n * k * b * 1e-7 * (1 + abs(m0 - min(m, 4)) / 4 + abs(n0 - 4) / 4 + 1 / k0)
    side, texture = "t" if transposed else "nt", "_texture" * image
    if "native" in program:
        return [("gemm_mm_native", gws, ms)]
    if "fused" in program:
        gemm = "gemmlowp_mm_reshaped_only_rhs_t_fused_output_stage_fixedpoint"
        return [("gemmlowp_matrix_a_reduction", (m, b, 1), 0.002), (gemm, gws, ms)]
    if "rhs_only" in program:
        return [(f"gemm_mm_reshaped_only_rhs_{side}{texture}", gws, ms)]
    other = "nt" if transposed else "t"
    return [
        (f"gemm_reshape_lhs_matrix_{other}", (cdiv(k, k0), cdiv(m, m0), b), 0.005),
        (f"gemm{'lowp' * lowp}_mm_reshaped_lhs_{other}_rhs_{side}{texture}", gws, ms),
    ]


def measurements(launched, iterations):
    runs = []
    for name, gws, ms in launched:
        title = "OpenCLTimer/{} GWS[{},{},{}]".format(name, *gws)
        tuned = title + (" LWS[2,1,1]" if gws[0] > 1 else "")
        if iterations == 1:  # the search is recorded: the untuned size, then the candidate
            runs += [(title, ms * 2), (tuned, ms)]
        runs.append((tuned, ms))
    entries = (
        '"{} #{}" : {{"raw" : [{}],"unit" : "ms"}}'.format(
            title, order, ",".join([f"{ms:.4f}"] * max(iterations - 1, 1))
        )
        for order, (title, ms) in enumerate(runs)
    )
    return ",".join(sorted(entries))


def main():
    program = sys.argv[0].rpartition("/")[2]
    options = dict(word.split("=", 1) for word in sys.argv[1:])
    arguments = options["--example_args"]
    with open(f"{STATE}/runs", "a") as runs:  # noqa: PTH123
        runs.write(f"{os.getpid()} {arguments} {os.environ.get('LD_LIBRARY_PATH')}\n")
    faults = [line.split() for line in state("faults").splitlines()]
    fault = next((fault for part, fault in faults if part in f"={arguments}"), None)
    print("Gemm parameters:", flush=True)
    with open(options["--json-file"], "w") as file:  # noqa: PTH123
        time.sleep(3600 if fault == "hang" else float(state("delay")))
        if fault == "segfault":
            os.kill(os.getpid(), 11)
        numbers = [int(word) for word in arguments.split(",") if not word.startswith("--")]
        launched = [] if fault == "launch" else kernels(program, numbers)
        error = '"ERROR: clEnqueueNDRangeKernel; CONTEXT:; Error code: -54; "' * (fault == "launch")
        iterations = int(options["--iterations"])
        file.write(
            f'{{"Version" : "{VERSION}","CommandLine" : "{" ".join(sys.argv)} ",'
            f'"CL_DEVICE_VERSION" : "{state("version")}","Iterations" : "{iterations}",'
            f'"tests" : {{"Examples/{program}" : {{"errors" : [{error}], "expected_errors" : [], '
            f'"infos" : [],"measurements" : {{{measurements(launched, iterations)}}}}}}}}}\n'
        )
    if fault == "cleanup":
        os.kill(os.getpid(), 11)
    sys.exit(1 if error else 0)


main()
