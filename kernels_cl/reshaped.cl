// Both matrices reshaped. They are padded with zeros along K, so no step is partial.
// needs: tile.cl output.cl packed_lhs.cl packed_rhs.cl

kernel void KERNEL(MATRIX(lhs), RHS_SOURCE rhs, LAYOUT(rhs), SIZES, OUTPUT_ARGUMENTS)
{
    const INDEX x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (x * N0 >= N || y * M0 >= M) return;

    global T *block = LHS_START(y, batch);
    position_t position = RHS_START(x, batch);
    sums_t tile[M0];
    CLEAR(tile);

    for (int done = 0; done < K; done += K0) {
#if TRANSPOSE_RHS
        along_k_t a[M0], b[N0];
        EACH(i, M0, a[i].all = LOAD(T, K0, block + i * LHS_VECTOR_STEP));
        EACH(j, N0, b[j].all = load_rhs(rhs, position, j * RHS_VECTOR_STEP));
        ADD_INNER_PRODUCTS(tile, a, b);
#else
        EACH(k, K0, {
            const LANES(T, M0) a = {LOAD(T, M0, block + k * LHS_VECTOR_STEP)};
            const VECTOR(T, N0) b = load_rhs(rhs, position, k * RHS_VECTOR_STEP);
            ADD_OUTER_PRODUCT(tile, a.lane[i], b);
        });
#endif
        block += LHS_BLOCK_STEP;
        RHS_ADVANCE(position, RHS_BLOCK_STEP);
    }
    FINISH(tile, PLACE(y * M0, TILE_COLUMN, batch, (y + 1) * M0 >= M));
}
