// Moves one M0 x K0 block of the LHS to its place in the reshaped LHS. ACL runs this every time.
// needs: packed_lhs.cl

kernel void KERNEL(MATRIX(plain), MATRIX(lhs), SIZES)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    const bool is_short = M_LEFTOVER != 0 && (y + 1) * M0 >= (uint)M;
    const bool is_narrow = K_LEFTOVER != 0 && (x + 1) * K0 >= (uint)K;
    global uchar *first = plain + OFFSET(plain, 0, y * M0, batch) + x * K0 * sizeof(T);

    // As in ACL, the last vector comes first.
    LANES(T, K0) rows[M0];
#define ROW ((global T *)(first + (M0 - 1 - back) * plain_row_stride))
#define HAS_ROW (!is_short || M0 - 1 - back < M_LEFTOVER)
    EACH(i, M0, rows[i].all = 0);
    if (!is_short && !is_narrow) {
        EACH(back, M0, rows[M0 - 1 - back].all = LOAD(T, K0, ROW));
    } else if (!is_narrow) {
        EACH(back, M0, if (back && HAS_ROW) rows[M0 - 1 - back].all = LOAD(T, K0, ROW));
    } else {
        EACH(back, M0, if (HAS_ROW)
            EACH(k, K0, if (k + 1 < K0 && k < K_LEFTOVER) rows[M0 - 1 - back].lane[k] = ROW[k]));
    }

    global T *block = LHS_START(y, batch) + x * LHS_BLOCK_STEP;
#if TRANSPOSE_RHS
    EACH(back, M0, STORE(T, K0, rows[M0 - 1 - back].all, block + (M0 - 1 - back) * LHS_VECTOR_STEP));
#else
    EACH(back, K0, {
        const int k = K0 - 1 - back;
        LANES(T, M0) column;
        EACH(i, M0, column.lane[i] = rows[i].lane[k]);
        STORE(T, M0, column.all, block + k * LHS_VECTOR_STEP);
    });
#endif
}
