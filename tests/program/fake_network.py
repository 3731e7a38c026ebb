"""Stands in for a network in ACL, with the habits of the real programs.

By its name it is a benchmark_graph_* program, Arm NN's ExecuteNetwork, or a user's own program
that takes two paths. The file STATE/state.json sets its speeds and faults.
"""

import json
import os
import random
import re
import signal
import sys
import time
from itertools import pairwise
from pathlib import Path

STATE = Path("@STATE@")
state = json.loads((STATE / "state.json").read_text())
TAIL = f"{state['gpu']}_MP132"
POINTWISE = "add_bias_broadcast_bias_3di_3do_fused_activation_"
SMALL, LARGE = (2, 2, 4, 8, 1, 1, 0), (4, 4, 4, 16, 1, 1, 0)
# Other kernels have a name, a global size and a key. GEMMs have a key's flags, the output's
# height, N, K, the output's depth, and ACL's own config. Most are SqueezeNet's.
NETWORK = [
    ("im2col3x3_nhwc", (2, 12769, 1), "im2col3x3_nhwc_f32_1_27_12769_nhwc"),
    (POINTWISE.replace("3di_", ""), 113, 64, 27, 113, LARGE),
    ("pooling_layer_MxN_nhwc", (128, 14, 14), "pooling_layer_f32_nhwc_14_14_256_nhwc"),
    (POINTWISE, 14, 64, 384, 14, SMALL),
    ("", 16, 256, 64, 36, LARGE),
    (POINTWISE, 14, 64, 512, 14, SMALL),
    ("direct_convolution_nhwc", (2, 1024, 1), "direct_convolution_nhwc_f32_1_0_0_1_1_8"),
    (POINTWISE, 14, 64, 384, 14, SMALL),
    ("", 16, 256, 64, 36, LARGE),
    (POINTWISE.replace("fused_activation_", ""), 14, 64, 384, 14, SMALL),
    ("softmax_x", (1, 1, 1), "softmax_f32_0_1000"),
]


def answer(mlgo, kind, shape):
    row = re.search(rf"(\d+), {state['gpu']}, \d+, f32, [\w-]+, static, {kind},", mlgo)
    if not row or state["ignores_file"]:
        return None
    tree = mlgo.split(f"<heuristic, {row[1]}>")[1].split("</")[0]
    nodes = {node[1]: node for line in tree.strip().splitlines() for node in [line.split(", ")]}
    m, n, k, b = shape
    features = {"m": m, "n": n, "k": k, "b": b, "r_mn": m / n, "r_mk": m / k, "r_nk": n / k}
    features |= {"r_mnk": m * k / n, "workload": m * n * b / 20}
    node = nodes["0"]
    while node[0] == "b":
        node = nodes[node[7] if features[node[3]] <= float(node[6]) else node[8]]
    return node[3]


def words(*values):
    return "_".join(str(value).lower() for value in values)


def gemm_kernels(mlgo, flags, height, n, k, depth, default):
    """Yields each kernel's name, global size, key and time."""
    m, b = (height * depth, state["batch"]) if "3do" in flags else (height, depth)
    is_reshaped = answer(mlgo, "gemm-type", (m, n, k, b)) == "reshaped"
    kind = "gemm-config-reshaped" + "-only-rhs" * (not is_reshaped)
    config = json.loads(answer(mlgo, kind, (m, n, k, b)) or "[1,1]")
    m0, n0, k0, *rest = default if config[1] == 1 else config
    tile, sizes = f"{m0},{n0},{k0}", words("f32", height, n, k, depth, m0, n0, k0)
    if tile == state["crashes_on"].get(str(k)):
        print("terminate called after throwing an instance of 'cl::Error'", file=sys.stderr)
        os.abort()
    if is_reshaped:
        v0, h0, il, ir, tr, _ = rest
        v0, h0, blocks = max(1, min(v0, m // m0)), min(h0 or n // n0, n // n0), -(-m // m0)
        packed = m0 * k0 * v0 * -(-k // k0), -(-blocks // v0)
        key = words("3d_" * ("3di" in flags) + "f32", *packed, b, m0, k0, v0, bool(il), not tr)
        name, gws = "gemm_reshape_lhs_matrix_", (-(-k // k0), blocks, b)
        yield name + ("nt" if tr else "t"), gws, name + key, state["reshape_us"]
        name = "gemm_mm_reshaped_" + ("lhs_nt_rhs_t" if tr else "lhs_t_rhs_nt")
        key = words(name, flags.replace("3di_", "") + sizes, v0, h0, bool(il), bool(ir))
    else:
        h0, ir, tr, _ = rest
        name = "gemm_mm_reshaped_only_rhs_" + ("t" if tr else "nt")
        key = words(name, "no_pad_y", flags + sizes, min(h0 or n // n0, n // n0), bool(ir))
    x, y = (1 << (-(-size // block) - 1).bit_length() for size, block in ((n, n0), (m, m0)))
    factors = state["factors"]
    names = (f"{k} {tile} plain" * ("activation" not in flags), f"{k} {tile}", tile)
    factor = next((factors[each] for each in names if each in factors), 1)
    launch_us = state["hidden_launch_us"].get(str(k), 0) * ("[8,4,4," in mlgo)
    yield name, (x, y, b), key, m * n * k * b / 2e5 * factor + launch_us


def run(mlgo_path, rows, tunes, iterations):
    """Each launch's label and times."""
    mlgo = Path(mlgo_path).read_text() if Path(mlgo_path).is_file() else ""
    noise, launches = random.Random(len((STATE / "runs").read_text().splitlines())), []
    level = state["level"] * noise.lognormvariate(0, state["run_noise"])
    for entry in NETWORK:
        for name, gws, key, us in [(*entry, 8)] if len(entry) == 3 else gemm_kernels(mlgo, *entry):
            key, is_gemm = f"{key}_{TAIL}", name.startswith("gemm_mm")
            if tunes:
                rows.setdefault(key, state["tuners_pick"] if is_gemm else "2;1;1")
            lws = [*map(int, rows.get(key, "32;4;1" if is_gemm else "0;0;0").split(";"))]
            fits = all(0 < local <= total for local, total in zip(lws, gws, strict=True))
            label = "{} GWS[{},{},{}]".format(name, *gws) + " LWS[{},{},{}]".format(*lws) * fits
            us *= level * (state["factors"].get("{}x{}".format(*lws), 1) if is_gemm else 1)
            times = [round(us * noise.lognormvariate(0, 0.01), 3) for _ in range(iterations)]
            launches.append((label, [3 * times[0], *times[1:]]))
    return launches


def load(path):
    lines = Path(path).read_text().splitlines()[1:] if Path(path).is_file() else []
    return dict(line.split(";", 1) for line in lines)


def save(path, rows):
    lines = [f"{key};{rows[key]}" for key in sorted(rows, key=lambda key: key[::-1])]
    Path(path).write_text("\n".join(["lws", *lines, ""]))


def inference_ms(launches):
    return [round(0.1 + sum(each) / 1e3, 3) for each in zip(*(t for _, t in launches), strict=True)]


def graph(arguments):
    outer = [each.partition("=")[::2] for each in arguments]
    inner = [x for name, value in outer if name == "--example_args" for x in value.split(",")]
    options = {name: value.split(" ")[0] for name, _, value in (x.partition("=") for x in inner)}
    tunes = [False, *(x == "--enable-tuner" for x in inner if "enable-tuner" in x)][-1]
    outer, rows = dict(outer), load(options["--tuner-file"])
    is_on_gpu = options.get("--target") == "CL"
    launches = run(options["--mlgo-file"], rows, tunes, int(outer["--iterations"])) * is_on_gpu
    series = {"Wall clock/Wall clock time": (inference_ms(launches) or [9, 9], "ms")}
    series |= {f"OpenCLTimer/{x} #{i}": (t, "us") for i, (x, t) in enumerate(launches)}
    times = {key: {"raw": t[1:] or t, "unit": unit} for key, (t, unit) in sorted(series.items())}
    Path(outer["--json-file"]).write_text(
        '{"Version" : "arm_compute_version=v52.3.0 Build options: {} Git hash=unknown",'
        f'"CommandLine" : "{" ".join(sys.argv)} ","CL_DEVICE_VERSION" : "OpenCL 3.0 CUDA",'
        f'"Iterations" : "{outer["--iterations"]}","tests" : {{"Examples/benchmark_graph" : '
        '{"errors" : [], "expected_errors" : [], "infos" : [],"measurements" : '
        f"{json.dumps(times if '--instruments' in outer else {})}}}}}}}"
    )
    if tunes and is_on_gpu:
        save(options["--tuner-file"], rows)


def execute_network(arguments):
    options = dict(pairwise(arguments))
    path, iterations = options["--tuning-path"], int(options["--iterations"])
    rows, tunes = load(path), options["--tuning-level"] != "0"
    profiles, known = "--event-based-profiling" in arguments, len(rows)
    launches = run(options["--MLGOTuningFilePath"], rows, tunes, iterations)
    if profiles and iterations > 1 and len(rows) > known:
        os.kill(os.getpid(), signal.SIGSEGV)
    layers = {}
    for number, (label, times) in enumerate(launches, 90):
        once = [("gemm_reshape_rhs_matrix_t GWS[8,7,1]", [11.1] + [0] * (iterations - 1))]
        entries = enumerate([*once * label.startswith("gemm_mm"), (label, times)])
        layers[f"Conv2D:0:{number}_ClConvolution2dWorkload_Execute_#{number}"] = {
            "type": "Event"
        } | {
            f"OpenClKernelTimer/{i}: {x}_#{number}": {"type": "Measurement", "raw": t, "unit": "us"}
            for i, (x, t) in entries
        }
    profile = {"ArmNN": {"inference_measurements_#73": {"type": "Event", "Execute_#76": layers}}}
    print("Info: ArmNN v33.0.0\nInfo: Initialization time: 35.73 ms.")
    for number, ms in enumerate(inference_ms(launches), 1):
        print(f"Info: Execution time: {ms:.2f} ms.")
        if profiles and number == iterations:
            print(json.dumps(profile, indent="\t"))
        print(f"Info: Inference time: {ms:.2f} ms\n")
    if tunes:
        save(path, rows)


def own_program(arguments):
    mlgo_path, tuner_path = [*arguments, ""][:2]
    rows = load(tuner_path)
    for ms in inference_ms(run(mlgo_path, rows, True, 4))[1:]:
        print(f"frame 640x480 took {ms} ms")
    if tuner_path:
        save(tuner_path, rows)


def main():
    with (STATE / "runs").open("a") as runs:
        print(
            json.dumps(
                {
                    "pid": os.getpid(),
                    "cwd": str(Path.cwd()),
                    "words": sys.argv[1:],
                    "x": os.environ.get("X"),
                }
            ),
            file=runs,
        )
    if len((STATE / "runs").read_text().splitlines()) >= state["fails_from"]:
        print("loading the model", flush=True)
        time.sleep(state["hangs_s"])
        sys.exit("out of memory")
    name = Path(sys.argv[0]).name
    kind = graph if "graph" in name else execute_network if "Execute" in name else own_program
    kind(sys.argv[1:])


main()
