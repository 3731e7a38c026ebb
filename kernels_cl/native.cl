// Both matrices as they are. The RHS's rows are padded to a multiple of N0.
// needs: tile.cl output.cl

// Adds the first `count` rows of a RHS block.
INLINE void add_block(private sums_t *tile, private along_k_t *a, private along_n_t *b,
                      const int count)
{
#if TRANSPOSE_IN_REGISTERS
    along_k_t columns[N0];
    UNROLLED(j, N0) UNROLLED(k, K0) columns[j].lane[k] = k < count ? b[k].lane[j] : 0;
    add_inner_products(tile, a, columns, count);
#else
    UNROLLED(k, K0) if (k < count) UNROLLED(i, M0) add_scaled_row(tile + i, a[i].lane[k], b[k].all);
#endif
}

kernel void KERNEL(global uchar *lhs, uint4 lhs_layout, global uchar *rhs, uint4 rhs_layout,
                   int4 size, OUTPUT_ARGUMENTS)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (x * N0 >= (uint)N || y * M0 >= (uint)M) return;

    uint lhs_offset = ROW_OFFSET(lhs_layout, SHIFTED_ROW(y), batch);
    uint rhs_offset = ROW_OFFSET(rhs_layout, 0, batch) + x * N0 * sizeof(T);
    sums_t tile[M0];
    UNROLLED(i, M0) tile[i].all = 0;
    along_k_t a[M0];
    along_n_t b[K0];

    int done = 0;
    for (; K0 > 1 && done <= K - K0; done += K0) {
        load_lhs_block(a, lhs, lhs_offset, ROW_STRIDE(lhs_layout));
        UNROLLED(k, K0) b[k].all = LOAD(T, N0, rhs + rhs_offset + k * ROW_STRIDE(rhs_layout));
        add_block(tile, a, b, K0);
        lhs_offset += K0 * sizeof(T);
        rhs_offset += K0 * ROW_STRIDE(rhs_layout);
    }
    for (; done < K; ++done) {
        load_lhs_column(a, lhs, lhs_offset, ROW_STRIDE(lhs_layout));
        b[0].all = LOAD(T, N0, rhs + rhs_offset);
        add_block(tile, a, b, 1);
        lhs_offset += sizeof(T);
        rhs_offset += ROW_STRIDE(rhs_layout);
    }
    FINISH(tile, PLACE(SHIFTED_ROW(y), x * N0, batch, y == 0));
}
