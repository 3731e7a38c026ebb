// Lowers an NDHWC input to a GEMM's LHS: a row for each output position, which holds the window's
// taps one after another, each with all its channels. NHWC has a depth of 1.
// T is as wide as a few channels, and `channels` counts in Ts. An int4 is width, height and depth.

INLINE int4 position(int index, int4 extent)
{
    return (int4)(index % extent.x, index / extent.x % extent.y, index / extent.x / extent.y, 0);
}

kernel void KERNEL(global T *input, global T *lhs, int channels, int4 size, int4 window,
                   int4 stride, int4 dilation, int4 padding, int4 outputs, uint filler)
{
    const int column = get_global_id(0), row = get_global_id(1), batch = get_global_id(2);
    const int columns = window.x * window.y * window.z * channels;
    const int rows = outputs.x * outputs.y * outputs.z;
    if (column >= columns || row >= rows) return;

    const int4 tap = position(column / channels, window);
    const int4 at = position(row, outputs) * stride + tap * dilation - padding;
    T value = (T)filler;
    if (at.x >= 0 && at.y >= 0 && at.z >= 0 && at.x < size.x && at.y < size.y && at.z < size.z) {
        const int pixel = ((batch * size.z + at.z) * size.y + at.y) * size.x + at.x;
        value = input[pixel * channels + column % channels];
    }
    lhs[(batch * rows + row) * columns + column] = value;
}
