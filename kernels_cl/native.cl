// Both matrices as they are. The RHS's rows are padded to a multiple of N0.
// needs: tile.cl output.cl

kernel void KERNEL(global uchar *lhs, uint4 lhs_layout, global uchar *rhs, uint4 rhs_layout,
                   int4 size, OUTPUT_ARGUMENTS)
{
    const INDEX x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (x * N0 >= N || y * M0 >= M) return;

    uint lhs_offset = ROW_OFFSET(lhs_layout, SHIFTED_ROW(y), batch);
    uint rhs_offset = ROW_OFFSET(rhs_layout, 0, batch) + x * N0 * sizeof(T);
    sums_t tile[M0];
    CLEAR(tile);

    int done = 0;
    for (; K0 > 1 && done <= K - K0; done += K0) {
        along_k_t a[M0];
        along_n_t b[K0];
        EACH(i, M0, a[i].all = LOAD_LHS(K0, i));
        EACH(k, K0, b[k].all = LOAD(T, N0, rhs + rhs_offset + k * ROW_STRIDE(rhs_layout)));
#if TRANSPOSE_IN_REGISTERS
        along_k_t columns[N0];
        EACH(j, N0, EACH(k, K0, columns[j].lane[k] = b[k].lane[j]));
        ADD_INNER_PRODUCTS(tile, a, columns);
#else
        EACH(k, K0, ADD_OUTER_PRODUCT(tile, a[i].lane[k], b[k].all));
#endif
        lhs_offset += K0 * sizeof(T);
        rhs_offset += K0 * ROW_STRIDE(rhs_layout);
    }
    for (; done < K; ++done) {
        T a[M0];
        EACH(i, M0, a[i] = LOAD_LHS(1, i));
        const VECTOR(T, N0) b = LOAD(T, N0, rhs + rhs_offset);
        ADD_OUTER_PRODUCT(tile, a[i], b);
        lhs_offset += sizeof(T);
        rhs_offset += ROW_STRIDE(rhs_layout);
    }
    FINISH(tile, PLACE(SHIFTED_ROW(y), x * N0, batch, y == 0));
}
