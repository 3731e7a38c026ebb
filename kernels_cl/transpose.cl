// Turns a matrix in column order into one in row order, RUN rows to a work-item, so that each uses
// much of the cache line that it fetches. `size` is columns and rows. T is as wide as the element.

kernel void KERNEL(MATRIX(given), global T *matrix, uint2 size)
{
    const uint column = get_global_id(0), first = get_global_id(1) * RUN, batch = get_global_id(2);
    if (column >= size.s0) return;

    global T *line = (global T *)ADDRESS(given, 0, column, batch);
    for (uint row = first; row < min(first + RUN, size.s1); ++row)
        matrix[(batch * size.s1 + row) * size.s0 + column] = line[row];
}
