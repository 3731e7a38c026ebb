// Requantises the native kernel's raw sums, N0 to a work-item.
// needs: tile.cl output.cl

kernel void KERNEL(MATRIX(raw), SIZES, OUTPUT_ARGUMENTS)
{
    const uint x = get_global_id(0), row = get_global_id(1), batch = get_global_id(2);
    const place_t place = PLACE(row, x * N0, batch, false);
    sums_t tile[1] = {{load_columns(ADDRESS(raw, 0, row, batch), place)}};
    FINISH(tile, place);
}
