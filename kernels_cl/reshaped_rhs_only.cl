// The plain LHS and the reshaped RHS.
// needs: tile.cl output.cl packed_rhs.cl

#if TRANSPOSE_RHS
#define ADD_BLOCK(tile, a) do { \
    along_k_t b[N0]; \
    EACH(j, N0, b[j].all = load_rhs(rhs, position, j * RHS_VECTOR_STEP)); \
    ADD_INNER_PRODUCTS(tile, a, b); \
} while (0)
#else
#define ADD_BLOCK(tile, a) EACH(k, K0, { \
    const VECTOR(T, N0) b = load_rhs(rhs, position, k * RHS_VECTOR_STEP); \
    ADD_OUTER_PRODUCT(tile, a[i].lane[k], b); \
})
#endif

kernel void KERNEL(MATRIX(lhs), RHS_SOURCE rhs, LAYOUT(rhs), SIZES, OUTPUT_ARGUMENTS)
{
    const INDEX x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (x * N0 >= N || y * M0 >= M) return;

    uint lhs_offset = OFFSET(lhs, 0, SHIFTED_ROW(y), batch);
    position_t position = RHS_START(x, batch);
    sums_t tile[M0];
    CLEAR(tile);

    int done = 0;
    for (; done <= K - K0; done += K0) {
        along_k_t a[M0];
        EACH(i, M0, a[i].all = LOAD_LHS(K0, i));
        ADD_BLOCK(tile, a);
        lhs_offset += K0 * sizeof(T);
        RHS_ADVANCE(position, RHS_BLOCK_STEP);
    }

#if TRANSPOSE_RHS && EXPORT_IMAGE
    // A pixel cannot be read in part, so the rest of K is one more step, filled up with zeros.
    if (done < K) {
        along_k_t a[M0];
        EACH(i, M0, a[i].all = 0);
        for (int k = 0; k < K - done; ++k, lhs_offset += sizeof(T))
            EACH(i, M0, a[i].lane[k] = LOAD_LHS(1, i));
        ADD_BLOCK(tile, a);
    }
#else
    for (; done < K; ++done) {
        T a[M0];
        EACH(i, M0, a[i] = LOAD_LHS(1, i));
#if TRANSPOSE_RHS
        SUM b[N0];
        EACH(j, N0, b[j] = LOAD(T, 1, rhs + position + j * RHS_VECTOR_STEP * sizeof(T)));
        EACH(i, M0, EACH(j, N0, SUMS(tile, i).lane[j] = MULTIPLY_ADD((SUM)a[i], b[j], SUMS(tile, i).lane[j])));
#else
        const VECTOR(T, N0) b = load_rhs(rhs, position, 0);
        ADD_OUTER_PRODUCT(tile, a[i], b);
#endif
        lhs_offset += sizeof(T);
        RHS_ADVANCE(position, TRANSPOSE_RHS ? 1 : RHS_VECTOR_STEP);
    }
#endif
    // Where the first two rows of tiles overlap, the quantised kernel stores from both.
    FINISH(tile, PLACE(SHIFTED_ROW(y), TILE_COLUMN, batch, !QUANTISED && y == 0));
}
