// Moves one M0 x K0 block of the LHS to its place in the reshaped LHS. ACL runs this every time.
// needs: packed_lhs.cl

kernel void KERNEL(global uchar *plain, uint4 plain_layout, global uchar *lhs, uint4 lhs_layout,
                   int4 size)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    const bool is_short = M_LEFTOVER != 0 && (y + 1) * M0 >= (uint)M;
    const bool is_narrow = K_LEFTOVER != 0 && (x + 1) * K0 >= (uint)K;
    global uchar *first = plain + ROW_OFFSET(plain_layout, y * M0, batch) + x * K0 * sizeof(T);

    LANES(T, K0) rows[M0];
    if (!is_short && !is_narrow) {
        UNROLLED(i, M0) rows[i].all = LOAD(T, K0, first + i * ROW_STRIDE(plain_layout));
    } else {
        UNROLLED(i, M0) UNROLLED(k, K0) {
            const bool exists = (!is_short || i < M_LEFTOVER) && (!is_narrow || k < K_LEFTOVER);
            rows[i].lane[k] = exists ? ((global T *)(first + i * ROW_STRIDE(plain_layout)))[k] : 0;
        }
    }

    global T *block = (global T *)(lhs + LHS_START(y, batch)) + x * LHS_BLOCK_STEP;
#if TRANSPOSE_RHS
    UNROLLED(i, M0) STORE(T, K0, rows[i].all, block + i * LHS_VECTOR_STEP);
#else
    UNROLLED(k, K0) {
        LANES(T, M0) column;
        UNROLLED(i, M0) column.lane[i] = rows[i].lane[k];
        STORE(T, M0, column.all, block + k * LHS_VECTOR_STEP);
    }
#endif
}
