// The plain LHS and the reshaped RHS.
// needs: tile.cl output.cl packed_rhs.cl

// `step` is the distance between a block's vectors.
INLINE void add_block(private sums_t *tile, private along_k_t *a, RHS_SOURCE rhs,
                      position_t position, uint step)
{
#if TRANSPOSE_RHS
    along_k_t b[N0];
    UNROLLED(j, N0) b[j].all = load_rhs(rhs, position, j * step);
    add_inner_products(tile, a, b, K0);
#else
    UNROLLED(k, K0) {
        const VECTOR(T, N0) b = load_rhs(rhs, position, k * step);
        UNROLLED(i, M0) add_scaled_row(tile + i, a[i].lane[k], b);
    }
#endif
}

kernel void KERNEL(global uchar *lhs, uint4 lhs_layout, RHS_SOURCE rhs, uint4 rhs_layout,
                   int4 size, OUTPUT_ARGUMENTS)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (x * N0 >= (uint)N || y * M0 >= (uint)M) return;

    uint lhs_offset = ROW_OFFSET(lhs_layout, SHIFTED_ROW(y), batch);
    position_t position = RHS_START(x, batch);
    sums_t tile[M0];
    UNROLLED(i, M0) tile[i].all = 0;
    along_k_t a[M0];

    int done = 0;
    for (; done <= K - K0; done += K0) {
        load_lhs_block(a, lhs, lhs_offset, ROW_STRIDE(lhs_layout));
        add_block(tile, a, rhs, position, RHS_VECTOR_STEP);
        lhs_offset += K0 * sizeof(T);
        RHS_ADVANCE(position, RHS_BLOCK_STEP);
    }

#if TRANSPOSE_RHS && EXPORT_IMAGE
    // A pixel cannot be read in part, so the rest of K is one more step, filled up with zeros.
    if (done < K) {
        UNROLLED(i, M0) a[i].all = 0;
        for (int k = 0; k < K - done; ++k, lhs_offset += sizeof(T))
            UNROLLED(i, M0) a[i].lane[k] = LOAD(T, 1, lhs + lhs_offset + i * ROW_STRIDE(lhs_layout));
        add_block(tile, a, rhs, position, RHS_VECTOR_STEP);
    }
#elif TRANSPOSE_RHS
    for (; done < K; ++done, lhs_offset += sizeof(T), RHS_ADVANCE(position, 1)) {
        along_k_t b[N0];
        load_lhs_column(a, lhs, lhs_offset, ROW_STRIDE(lhs_layout));
        UNROLLED(j, N0)
            b[j].all = (VECTOR(T, K0))LOAD(T, 1, rhs + position + j * RHS_VECTOR_STEP * sizeof(T));
        add_inner_products(tile, a, b, 1);
    }
#else
    for (; done < K; ++done, lhs_offset += sizeof(T), RHS_ADVANCE(position, RHS_VECTOR_STEP)) {
        load_lhs_column(a, lhs, lhs_offset, ROW_STRIDE(lhs_layout));
        const VECTOR(T, N0) b = load_rhs(rhs, position, 0);
        UNROLLED(i, M0) add_scaled_row(tile + i, a[i].lane[0], b);
    }
#endif
    // Where the first two rows of tiles overlap, the quantised kernel stores from both.
    FINISH(tile, PLACE(SHIFTED_ROW(y), x * N0, batch, !QUANTISED && y == 0));
}
