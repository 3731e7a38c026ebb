"""gemm-tuner profile: each operation's own options. Those they share are in profile_run.py."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gemm_tuner.cli import options
from gemm_tuner.cli.profile_run import run
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType, Layer
from gemm_tuner.profile.problems import Conv, Gemm, SparseGemm
from gemm_tuner.profile.sizes import span

_MATRIX_SIZES = ("m", "n", "k", "batch")


class _GemmByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_unnamed = args and args[0].startswith("-") and args[0] not in ctx.help_option_names
        return super().parse_args(ctx, ["gemm", *args] if is_unnamed else args)


command = typer.Typer(
    cls=_GemmByDefault,
    help="Time and verify single operations.\n\n"
    "SIZES is a number, a list such as 64,100, or a range such as 64:1024:64 or 64:1024:*2. "
    "Every combination is run with every chosen kernel.",
    no_args_is_help=True,
)


def _listed(
    data_type: DataType | None,
    shapes: options.ShapesOption = [],  # noqa: B006
    dim: options.DimOption = None,
    sample: options.InputOption = None,
    matmul: options.MatmulOption = False,
    fast_math: options.FastMathOption = False,
    target: options.TargetOption = None,
) -> list[Layer]:
    """The layers of -g, which an operation on matrices takes in place of its sizes."""
    if not shapes:
        return []
    from gemm_tuner.inputs.layers import read_layers

    dims, inputs = options.parse_dims(dim), options.parse_inputs(sample)
    layers = read_layers(
        shapes, data_type, dims, matmul=matmul, fast_math=fast_math, inputs=inputs, target=target
    )
    if len(types := dict.fromkeys(layer.data_type for layer in layers)) > 1:
        given = f"{' and '.join(types)} layers; choose one with -d"
        raise InputError(expected("-g", "shapes of one data type", given))
    return layers


def _sized_like(layer: Layer, sizes: dict[str, Any]) -> dict[str, Any]:
    own = dict(zip(_MATRIX_SIZES, map(str, layer.shape), strict=True))
    if layer.variant.shared_rhs and layer.shape.b > 1 and sizes.get("stride_b", "") is None:
        own["stride_b"] = "0"
    return sizes | own


def _operation(name: str) -> Callable[[Callable[..., list[Any]]], None]:
    """Makes a command from a function that returns problems, and adds the options of `run`."""

    def register(problems: Callable[..., list[Any]]) -> None:
        own = signature(problems).parameters
        listing = [*signature(_listed).parameters.values()][1:] if "m" in own else []
        _, *shared = signature(run).parameters.values()

        @wraps(problems)
        def both(**given: Any) -> None:
            sizes = {each: given.pop(each) for each in own}
            layers = _listed(given["data_type"], **{p.name: given.pop(p.name) for p in listing})
            if not layers:
                return run(problems(**sizes), **given)
            if any(sizes[each] != own[each].default for each in _MATRIX_SIZES):
                raise InputError("-g gives the sizes, so it excludes --m, --n, --k and --batch")
            found = [each for layer in layers for each in problems(**_sized_like(layer, sizes))]
            given["data_type"] = layers[0].data_type
            return run(found, **given)

        every = (*own.values(), *listing, *shared)
        parameters = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in every]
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
    ldb: Annotated[str | None, _option("--ldb", "B's leading dimension.")] = None,
    ldc: Annotated[
        str | None, _option("--ldc", "The leading dimension of C and the output.")
    ] = None,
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
      gemm-tuner profile gemm -g bert_tiny --kernels 'reshaped_rhs_only 4,4,4,16,1,1,0'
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
