// Operands and expected outputs repeat a small pattern from the host, with prime periods.
// `size` and `period` are (columns, rows, batches); `period.s3` is where the pattern starts.
// T is an unsigned integer as wide as the element.

#define PATTERN_ARGUMENTS MATRIX(matrix), uint4 size, global uchar *patterns, uint4 period
#define IS_INSIDE (get_global_id(0) < size.s0 && get_global_id(1) < size.s1)
#define ELEMENT \
    ((global T *)ADDRESS(matrix, 0, get_global_id(1), get_global_id(2)))[get_global_id(0)]

INLINE T pattern_value(global uchar *patterns, uint4 period)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    global T *pattern = (global T *)(patterns + period.s3);
    return pattern[(batch % period.s2 * period.s1 + y % period.s1) * period.s0 + x % period.s0];
}
