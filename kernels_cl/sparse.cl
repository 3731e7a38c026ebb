// A 2:4 sparse LHS, as compress.cl leaves it, and a RHS that is padded with zeros to whole tiles.
// A work-item holds four rows of the RHS in registers, and multiplies only the two that each LHS
// row keeps. Registers cannot be indexed, so it branches. SPAN neighbours share their LHS rows,
// and so a warp branches as one. Each has VECTORS tiles of M0 x 4, which lie SPAN tiles apart.
// With STAGE, a work-group of SPAN x STAGE first copies GROUPS groups of four into local memory.
// needs: tile.cl output.cl

typedef VECTOR(T, 4) quad_t;

#define REPEAT(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define KEEPS(k) (mask & 1u << (4 * i + (k)))
#define ADD(value, k) \
    REPEAT(j, VECTORS) SUMS(tile[j], i).all = \
        MULTIPLY_ADD((quad_t)(value), b[k][j], SUMS(tile[j], i).all)

// `pairs` holds the kept values of two LHS rows in each element, and `rows` the RHS's four rows.
#define ADD_GROUP(kept, pairs, rows, row_step) { \
    const uint mask = kept; \
    quad_t a[M0 / 2], b[4][VECTORS]; \
    REPEAT(i, M0 / 2) a[i] = (pairs)[i]; \
    REPEAT(k, 4) REPEAT(j, VECTORS) b[k][j] = (rows)[k * (row_step) + j * SPAN]; \
    REPEAT(i, M0) { \
        const T first = i % 2 ? a[i / 2].z : a[i / 2].x, second = i % 2 ? a[i / 2].w : a[i / 2].y; \
        if (KEEPS(0)) { \
            ADD(first, 0); \
            if (KEEPS(1)) { ADD(second, 1); } \
            else if (KEEPS(2)) { ADD(second, 2); } \
            else { ADD(second, 3); } \
        } else if (KEEPS(1)) { \
            ADD(first, 1); \
            if (KEEPS(2)) { ADD(second, 2); } \
            else { ADD(second, 3); } \
        } else { \
            ADD(first, 2); \
            ADD(second, 3); \
        } \
    } \
}

#if STAGE
__attribute__((reqd_work_group_size(SPAN, STAGE, 1)))
#endif
kernel void KERNEL(global const quad_t *restrict values, global const uint *restrict masks,
                   global const quad_t *restrict rhs, SIZES, OUTPUT_ARGUMENTS)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    const uint lane = x % SPAN, first_tile = x / SPAN * SPAN * VECTORS + lane;
    const uint groups = ((uint)K + 4 * GROUPS - 1) / (4 * GROUPS) * GROUPS;
    const uint rhs_step = get_global_size(0) * VECTORS, lhs_row = batch * get_global_size(1) + y;
    values += lhs_row * groups * (M0 / 2);
    masks += lhs_row * groups;
    rhs += batch * 4 * groups * rhs_step + first_tile;

    sums_t tile[VECTORS][M0];
    REPEAT(j, VECTORS) REPEAT(i, M0) tile[j][i].all = 0;
#if STAGE
    local quad_t near_rhs[4 * GROUPS][SPAN * VECTORS], near_values[STAGE][GROUPS * M0 / 2];
    local uint near_masks[STAGE][GROUPS];
    const uint row = get_local_id(1);
#endif
    for (uint done = 0; done < groups; done += GROUPS) {
#if STAGE
        barrier(CLK_LOCAL_MEM_FENCE);
        REPEAT(k, 4 * GROUPS / STAGE) REPEAT(j, VECTORS)
            near_rhs[k * STAGE + row][j * SPAN + lane] = rhs[(k * STAGE + row) * rhs_step + j * SPAN];
        if (lane < GROUPS * M0 / 2) near_values[row][lane] = values[lane];
        if (lane < GROUPS) near_masks[row][lane] = masks[lane];
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 1") // the branches already strain the instruction cache
        for (int group = 0; group < GROUPS; ++group)
            ADD_GROUP(near_masks[row][group], near_values[row] + group * (M0 / 2),
                      &near_rhs[0][0] + 4 * group * SPAN * VECTORS + lane, SPAN * VECTORS)
#else
        ADD_GROUP(*masks, values, rhs, rhs_step)
#endif
        values += GROUPS * M0 / 2;
        masks += GROUPS;
        rhs += 4 * GROUPS * rhs_step;
    }

    REPEAT(j, VECTORS) {
        const uint column = 4 * (first_tile + j * SPAN);
        if (column < (uint)N && y * M0 < (uint)M)
            FINISH(tile[j], PLACE(y * M0, column, batch, (y + 1) * M0 >= (uint)M));
    }
}
