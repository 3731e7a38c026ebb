// What follows the sums: bias, activation or requantisation, and the store of a tile's valid part.

#define ADD_NOTHING 0
#define ADD_ROW 1
#define ADD_MATRIX 2

// M_LEFTOVER is M % M0 and N_LEFTOVER is N % N0. The counts matter only in a tile that is cut.
typedef struct { INDEX row; size_t column; INDEX batch; bool is_short, is_narrow; int rows, columns; } place_t;
typedef LANES(OUT, N0) outputs_t;

#define PLACE(row, column, batch, in_short_row) ((place_t){ \
    row, column, batch, M_LEFTOVER != 0 && (in_short_row), \
    N_LEFTOVER != 0 && (INDEX)(column) + N0 >= N, M_LEFTOVER, N_LEFTOVER})

// x * N0. Derived from the 64-bit id, as ACL's comes out, it leaves the same registers to the loop.
#define TILE_COLUMN ((get_global_id(0) * N0) & (INDEX)-1)

// Kernels that read the plain LHS cut the first row of tiles, which then overlaps the second.
#define SHIFTED_ROW(y) (uint)max(0, (int)((y) * M0) - (int)((M0 - M_LEFTOVER) % M0))

#define HAS_ROW(place, i) (!(place).is_short || (i) < (place).rows)

// Reads no further than column N.
INLINE VECTOR(SUM, N0) load_columns(global uchar *row, place_t place)
{
    global SUM *first = (global SUM *)row + place.column;
    if (!place.is_narrow) return LOAD(SUM, N0, first);
    sums_t values = {0};
    EACH(j, N0, if (j + 1 < N0 && j < place.columns) values.lane[j] = first[j]);
    return values.all;
}

INLINE void store_tile(private outputs_t *tile, MATRIX(dst), place_t place)
{
    global uchar *first = ADDRESS(dst, place.column * sizeof(OUT), place.row, place.batch);
#define ROW(i) ((global OUT *)(first + (i) * dst_row_stride))
    if (!place.is_narrow && !place.is_short) {
        EACH(i, M0, STORE(OUT, N0, tile[i].all, ROW(i)));
    } else if (!place.is_narrow) {
        EACH(i, M0, if (i + 1 < M0 && i < place.rows) STORE(OUT, N0, tile[i].all, ROW(i)));
    } else {
        EACH(i, M0, if (HAS_ROW(place, i))
            EACH(j, N0, if (j + 1 < N0 && j < place.columns) ROW(i)[j] = tile[i].lane[j]));
    }
}

#if REQUANTISE

typedef VECTOR(int, N0) ints_t;

// `stage` holds the LHS offset, the RHS offset, K times both, the multiplier, the shift, the
// output's zero point and the two bounds. `sums_layout` holds the batch strides, in bytes, of the
// column sums and the row sums.
#define OUTPUT_ARGUMENTS MATRIX(dst), global uchar *bias, \
    global uchar *column_sums, global uchar *row_sums, uint2 sums_layout, int8 stage
#define FINISH(tile, place) \
    finish(tile, place, PASS(dst), bias, column_sums, row_sums, sums_layout, stage)

INLINE ints_t rescale(ints_t x, int multiplier, int shift)
{
    const int right = max(shift, 0), half_step = (1 << right) >> 1;
    const VECTOR(long, N0) product = CONVERT(long, N0)(x << max(-shift, 0)) * (long)multiplier;
#if FLOORS_MULTIPLY
    return (CONVERT(int, N0)(product >> 31) + half_step) >> right;
#else
    const ints_t high = CONVERT(int, N0)((product + (1L << 30)) >> 31);
    const ints_t magnitude = (CONVERT(int, N0)(abs(high)) + half_step) >> right;
    return high < 0 ? -magnitude : magnitude;
#endif
}

INLINE void finish(private sums_t *tile, place_t place, OUTPUT_ARGUMENTS)
{
    const VECTOR(SUM, N0) column_terms = (SUM)stage.s2 + load_columns(bias, place)
        + (SUM)stage.s0 * load_columns(column_sums + place.batch * sums_layout.s0, place);
    global SUM *row_terms = (global SUM *)(row_sums + place.batch * sums_layout.s1) + place.row;
    outputs_t outputs[M0];
    EACH(i, M0, {
        const SUM row_term = ROW_SUMS ? (SUM)stage.s1 * row_terms[i] : 0;
        const ints_t x = JOIN(as_, VECTOR(int, N0))(SUMS(tile, i).all + column_terms + row_term);
        const ints_t shifted = rescale(x, stage.s3, stage.s4) + stage.s5;
        // Vector bounds, because Oclgrind gets scalar ones wrong.
        outputs[i].all = CONVERT(OUT, N0)(clamp(shifted, (ints_t)stage.s6, (ints_t)stage.s7));
    });
    store_tile(outputs, PASS(dst), place);
}

#else

// `scales` holds alpha and beta, which count only with ADD_MATRIX.
#define OUTPUT_ARGUMENTS \
    MATRIX(dst), MATRIX(addend), float2 scales
#define FINISH(tile, place) finish(tile, place, PASS(dst), PASS(addend), scales)

INLINE void finish(private sums_t *tile, place_t place, OUTPUT_ARGUMENTS)
{
#if ADDEND == ADD_ROW
    const VECTOR(SUM, N0) bias = load_columns(addend + addend_start, place);
    EACH(i, M0, SUMS(tile, i).all += bias);
#elif ADDEND == ADD_MATRIX
    EACH(i, M0, if (HAS_ROW(place, i)) {
        global uchar *row = ADDRESS(addend, 0, place.row + i, place.batch);
        SUMS(tile, i).all = (SUM)scales.s0 * SUMS(tile, i).all + (SUM)scales.s1 * load_columns(row, place);
    });
#endif
    outputs_t outputs[M0];
    EACH(i, M0, outputs[i].all = RELU ? max(SUMS(tile, i).all, (VECTOR(SUM, N0))0) : SUMS(tile, i).all);
    store_tile(outputs, PASS(dst), place);
}

#endif
