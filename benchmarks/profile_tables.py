"""A table for each operation of `profile`, and the sparse kernel against our best dense one.

python -m benchmarks.profile_tables [--size 2048]
"""

import argparse
from itertools import product

from gemm_tuner.inputs.configs import shipped_configs
from gemm_tuner.problem.measurement import Timing
from gemm_tuner.profile.catalogue import NamedKernel
from gemm_tuner.profile.display import table_text
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from gemm_tuner.profile.run import Profile, profile

TARGET_SPEEDUP = 1.3
KERNELS = "native_8x2x8,reshaped_rhs_only_8x8x4_h16_ir_t,reshaped_8x16x4_v8_h32_il_ir_t"
LOCAL_SIZES = tuple((x, y, 1) for x, y in product((2, 4, 8, 16, 32), (2, 4, 8, 16, 32, 64)))
TIMING = Timing(
    iterations=10, local_sizes=tuple(s for s in LOCAL_SIZES if 32 <= s[0] * s[1] <= 256)
)


def dense_rivals() -> list[str]:
    """The shipped configs with the largest tiles, and larger ones than ACL would use on a Mali."""
    shipped = [c for c in shipped_configs("f32") if c.m0 * c.n0 >= 64 and not c.export_image]
    blocks = ("8x8x2", "8x8x4", "8x8x8", "8x16x2", "8x16x4", "6x16x4")
    return [
        *(str(NamedKernel(config)) for config in shipped),
        *(f"native_8x{n0}x{k0}" for n0, k0 in product((2, 4, 8), (4, 8))),
        *(f"reshaped_rhs_only_{block}_h{h0}_ir_t" for block, h0 in product(blocks, (4, 16))),
        *(
            f"reshaped_{b}_{row}_il_ir_t"
            for b, row in product(blocks, ("v8_h4", "v16_h8", "v8_h32"))
        ),
    ]


def print_dense(size: int) -> Profile:
    half, side = size // 2, max(size // 36, 4)
    problems = [
        Gemm(size, size, size),
        Gemm(half, half, half, alpha=2, beta=0.5, layout_a="column", ldb=half + 64),
        Gemm(half // 2, half // 2, 64, batch=12, layout_b="column"),
        Conv((side, side), 64, 128, batch=8, padding="same"),
        Conv((side, side), 64, 128, batch=8, stride=2, padding=2, dilation=2),
        Conv((side // 4, side // 2, side // 2), 32, 128, batch=2, padding="same"),
    ]
    result = profile(problems, kernels=KERNELS, timing=TIMING)
    print(f"{result.setup.device.name}: {result.peak}")
    for _, rows in result.frame.groupby("operation", sort=False):
        print(f"\n{table_text(rows)}", flush=True)
    return result


def print_sparse(size: int) -> Profile:
    kernels = [*dense_rivals(), "sparse_8x8*", "sparse_8x4*"]
    result = profile(SparseGemm(size, size, size), kernels=kernels, timing=TIMING, clblast=False)
    ranked = result.frame.sort_values("time_us")
    is_sparse = ranked["kernel"].str.startswith("sparse")
    print(f"\n{table_text(ranked[is_sparse | ((~is_sparse).cumsum() <= 3)])}")
    speedup, rivals = ranked["speedup"].max(), (~is_sparse).sum()
    print(
        f"\nSparse over the best of {rivals} dense: {speedup:.2f}× (target {TARGET_SPEEDUP}×)",
        flush=True,
    )
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="M, N and K; the others follow")
    size = parser.parse_args().size
    for result in (print_sparse(size), print_dense(size)):
        if result.fault:
            raise SystemExit(result.fault)


if __name__ == "__main__":
    main()
