// Compresses M0 rows of one group of four along K, for sparse.cl. It leaves the two kept values of
// each row, and one word with a four-bit mask for each row. What lies past the matrix counts as 0.
// `size` is M, K, and the groups and rows of tiles to write.

kernel void KERNEL(global T *lhs, global T *values, global uint *masks, uint4 size)
{
    const uint group = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (group >= size.s2 || y >= size.s3) return;

    const uint place = (batch * size.s3 + y) * size.s2 + group;
    uint word = 0;
    for (uint i = 0; i < M0; ++i) {
        const uint row = y * M0 + i;
        T four[4];
        uint mask = 0;
        for (uint k = 0; k < 4; ++k) {
            const uint column = 4 * group + k;
            const bool exists = row < size.s0 && column < size.s1;
            four[k] = exists ? lhs[(batch * size.s0 + row) * size.s1 + column] : (T)0;
            mask |= (uint)(four[k] != 0) << k;
        }
        // A group with more zeros keeps the first of them too.
        if (popcount(mask) < 2) mask |= mask + 1;
        if (popcount(mask) < 2) mask |= mask + 1;
        values[2 * (place * M0 + i)] = mask & 1 ? four[0] : mask & 2 ? four[1] : four[2];
        values[2 * (place * M0 + i) + 1] = mask & 8 ? four[3] : mask & 4 ? four[2] : four[1];
        word |= mask << 4 * i;
    }
    masks[place] = word;
}
