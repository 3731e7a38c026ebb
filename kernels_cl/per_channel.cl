// Follows output.cl where each column has its own multiplier and shift. Those are the two rows
// after the bias, and are loaded for each tile, as ACL's are.

#undef FINISH
#define FINISH(tile, place) \
    finish_per_channel(tile, place, N * sizeof(int), PASS(dst), bias, column_sums, row_sums, sums_layout, stage)
#define AS_INTS JOIN(as_, VECTOR(int, N0))

INLINE ints_t rescale_lanes(ints_t x, ints_t multipliers, ints_t shifts)
{
    const ints_t right = max(shifts, (ints_t)0), half_step = ((ints_t)1 << right) >> 1;
    const VECTOR(long, N0) product =
        CONVERT(long, N0)(x << max(-shifts, (ints_t)0)) * CONVERT(long, N0)(multipliers);
#if FLOORS_MULTIPLY
    return (CONVERT(int, N0)(product >> 31) + half_step) >> right;
#else
    const ints_t high = CONVERT(int, N0)((product + (1L << 30)) >> 31);
    const ints_t magnitude = (CONVERT(int, N0)(abs(high)) + half_step) >> right;
    return high < 0 ? -magnitude : magnitude;
#endif
}

INLINE void finish_per_channel(private sums_t *tile, place_t place, uint row_bytes, OUTPUT_ARGUMENTS)
{
    const VECTOR(SUM, N0) column_terms = (SUM)stage.s2 + load_columns(bias, place)
        + (SUM)stage.s0 * load_columns(column_sums + place.batch * sums_layout.s0, place);
    const ints_t multipliers = AS_INTS(load_columns(bias + row_bytes, place));
    const ints_t shifts = AS_INTS(load_columns(bias + 2 * row_bytes, place));
    global SUM *row_terms = (global SUM *)(row_sums + place.batch * sums_layout.s1) + place.row;
    outputs_t outputs[M0];
    EACH(i, M0, {
        const SUM row_term = ROW_SUMS ? (SUM)stage.s1 * row_terms[i] : 0;
        const ints_t x = AS_INTS(SUMS(tile, i).all + column_terms + row_term);
        const ints_t shifted = rescale_lanes(x, multipliers, shifts) + stage.s5;
        outputs[i].all = CONVERT(OUT, N0)(clamp(shifted, (ints_t)stage.s6, (ints_t)stage.s7));
    });
    store_tile(outputs, PASS(dst), place);
}
