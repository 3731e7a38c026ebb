// Both matrices as they are. The RHS's rows are padded to a multiple of N0.
// needs: tile.cl output.cl

kernel void KERNEL(MATRIX(lhs), MATRIX(rhs), SIZES, OUTPUT_ARGUMENTS)
{
    const INDEX x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (x * N0 >= N || y * M0 >= M) return;

    uint lhs_offset = OFFSET(lhs, 0, SHIFTED_ROW(y), batch);
    uint rhs_offset = OFFSET(rhs, x * N0 * sizeof(T), 0, batch);
    sums_t tile[M0];
    CLEAR(tile);

    int done = 0;
    for (; K0 > 1 && done <= K - K0; done += K0) {
        along_k_t a[M0];
        along_n_t b[K0];
        EACH(i, M0, a[i].all = LOAD_LHS(K0, i));
        EACH(k, K0, b[k].all = LOAD(T, N0, rhs + rhs_offset + k * rhs_row_stride));
#if TRANSPOSE_IN_REGISTERS
        along_k_t columns[N0];
        EACH(j, N0, EACH(k, K0, columns[j].lane[k] = b[k].lane[j]));
        ADD_INNER_PRODUCTS(tile, a, columns);
#else
        EACH(k, K0, ADD_OUTER_PRODUCT(tile, a[i].lane[k], b[k].all));
#endif
        lhs_offset += K0 * sizeof(T);
        rhs_offset += K0 * rhs_row_stride;
    }
    for (; done < K; ++done) {
        T a[M0];
        EACH(i, M0, a[i] = LOAD_LHS(1, i));
        const VECTOR(T, N0) b = LOAD(T, N0, rhs + rhs_offset);
        ADD_OUTER_PRODUCT(tile, a[i], b);
        lhs_offset += sizeof(T);
        rhs_offset += rhs_row_stride;
    }
    FINISH(tile, PLACE(SHIFTED_ROW(y), TILE_COLUMN, batch, y == 0));
}
