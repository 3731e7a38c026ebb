"""gemm-tuner profile: each operation's own options. Those they share are in profile_run.py."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from gemm_tuner.cli.profile_run import run
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from gemm_tuner.profile.sizes import span

command = typer.Typer(
    help="Time and verify single operations.\n\n"
    "SIZES is a number, a list such as 64,100, or a range such as 64:1024:64 or 64:1024:*2. "
    "Every combination is run with every chosen kernel.",
    no_args_is_help=True,
)


def _operation(name: str) -> Callable[[Callable[..., list[Any]]], None]:
    """Makes a command from a function that returns problems, and adds the options of `run`."""

    def register(problems: Callable[..., list[Any]]) -> None:
        own = signature(problems).parameters
        _, *shared = signature(run).parameters.values()

        @wraps(problems)
        def both(**given: Any) -> None:
            sizes = {each: given.pop(each) for each in own}
            run(problems(**sizes), **given)

        parameters = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in (*own.values(), *shared)]
        both.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.command(name)(both)

    return register


def _option(name: str, text: str, metavar: str = "SIZES") -> Any:
    return typer.Option(name, metavar=metavar, help=text)


M = Annotated[str, _option("--m", "Rows of A and of the output, such as 64,100 or 64:1024:64.")]
N = Annotated[str, _option("--n", "Columns of B and of the output.")]
K = Annotated[str, _option("--k", "Columns of A and rows of B.")]
Batch = Annotated[str, _option("--batch", "Batches.")]
Channels = Annotated[str, _option("--channels", "Input channels, such as 16,24 or 16:256:*2.")]
Filters = Annotated[str, _option("--filters", "Output channels.")]
Window = Annotated[str, _option("--window", "A filter's size.")]
Stride = Annotated[str, _option("--stride", "From one window to the next.")]
Padding = Annotated[str, _option("--padding", "Zeros on each side, or same.")]
Dilation = Annotated[str, _option("--dilation", "From one tap to the next.")]


@_operation("gemm")
def _gemm(
    m: M = "256",
    n: N = "256",
    k: K = "256",
    batch: Batch = "1",
    alpha: Annotated[str, _option("--alpha", "Scales A·B.", "NUMBERS")] = "1",
    beta: Annotated[str, _option("--beta", "Scales C.", "NUMBERS")] = "0",
    layout_a: Annotated[str, _option("--layout-a", "row, column or both.", "ORDERS")] = "row",
    layout_b: Annotated[str, _option("--layout-b", "row, column or both.", "ORDERS")] = "row",
    lda: Annotated[str | None, _option("--lda", "A's leading dimension, in elements.")] = None,
    ldb: Annotated[str | None, _option("--ldb", "B's.")] = None,
    ldc: Annotated[str | None, _option("--ldc", "C's and the output's.")] = None,
    stride_a: Annotated[
        str | None, _option("--stride-a", "Elements from one A to the next; 0 shares one A.")
    ] = None,
    stride_b: Annotated[str | None, _option("--stride-b", "The same for B.")] = None,
    stride_c: Annotated[
        str | None, _option("--stride-c", "Elements from one C, or output, to the next.")
    ] = None,
) -> list[Gemm]:
    """alpha·A·B + beta·C, with any strategy and type.

    A is the LHS and B the RHS. Leading dimensions and strides leave no gaps unless given. An
    operand in column order is transposed on the device, and that time is shown apart.

    \b
    Examples:
      gemm-tuner profile gemm --m 64:1024:64 --n 256 --k 256
      gemm-tuner profile gemm --alpha 2 --beta 0.5 --layout-a row,column --inputs gaussian
      gemm-tuner profile gemm --batch 8 --lda 320 --stride-b 0 --kernels 'native_4x*'
    """
    matrices = {"m": m, "n": n, "k": k, "batch": batch, "alpha": alpha, "beta": beta}
    layouts = {"layout_a": layout_a, "layout_b": layout_b, "lda": lda, "ldb": ldb, "ldc": ldc}
    strides = {"stride_a": stride_a, "stride_b": stride_b, "stride_c": stride_c}
    return span(Gemm, {**matrices, **layouts, **strides})


@_operation("conv2d")
def _conv2d(
    size: Annotated[str, _option("--size", "The input's height and width: 56 or 56x28.")] = "28",
    channels: Channels = "32",
    filters: Filters = "64",
    batch: Batch = "1",
    window: Window = "3",
    stride: Stride = "1",
    padding: Padding = "0",
    dilation: Dilation = "1",
) -> list[Conv]:
    """An NHWC convolution, lowered to a GEMM on the device as in ACL.

    Size, window, stride, padding and dilation take one number for both axes, or HxW. The time of
    im2col is shown apart; a 1x1 window with stride 1 and no padding needs none.

    \b
    Examples:
      gemm-tuner profile conv2d --size 56 --channels 64 --filters 64 --padding same
      gemm-tuner profile conv2d --size 17 --window 1x7,7x1 --stride 1,2 -d qasymm8
    """
    counts = {"size": size, "channels": channels, "filters": filters, "batch": batch}
    steps = {"window": window, "stride": stride, "padding": padding, "dilation": dilation}
    return span(Conv, counts | steps, axes=2)


@_operation("conv3d")
def _conv3d(
    size: Annotated[str, _option("--size", "Depth, height and width: 16 or 8x28x28.")] = "12",
    channels: Channels = "16",
    filters: Filters = "32",
    batch: Batch = "1",
    window: Window = "3",
    stride: Stride = "1",
    padding: Padding = "0",
    dilation: Dilation = "1",
) -> list[Conv]:
    """An NDHWC convolution, lowered to a GEMM on the device.

    Size, window, stride, padding and dilation take one number for all axes, or DxHxW. The time of
    im2col is shown apart.

    \b
    Examples:
      gemm-tuner profile conv3d --size 8x28x28 --channels 16 --filters 32 --padding same
      gemm-tuner profile conv3d --size 16 --window 3x1x1 --stride 2x1x1 --dilation 1,2
    """
    counts = {"size": size, "channels": channels, "filters": filters, "batch": batch}
    steps = {"window": window, "stride": stride, "padding": padding, "dilation": dilation}
    return span(Conv, counts | steps, axes=3)


@_operation("sparse-gemm")
def _sparse_gemm(m: M = "256", n: N = "256", k: K = "256", batch: Batch = "1") -> list[SparseGemm]:
    """A·B with a 2:4 sparse A, beside the dense time.

    A keeps two of every four neighbours along K. It is compressed on the device, and that time is
    shown apart. Dense kernels run on the same operands; the speed-up is over the best of them.

    \b
    Examples:
      gemm-tuner profile sparse-gemm --m 2048 --n 2048 --k 2048
      gemm-tuner profile sparse-gemm --k 256:4096:*2 --kernels 'sparse_8x*,reshaped_8x*'
    """
    return span(SparseGemm, {"m": m, "n": n, "k": k, "batch": batch})
