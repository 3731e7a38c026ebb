// Moves one block of the RHS to its place in the reshaped RHS. ACL does this once and nobody
// times it, so one build serves every layout: `steps` holds the distances, in elements, between
// the blocks of a row, steps along K, a block's columns and a block's rows.

kernel void KERNEL(MATRIX(plain), MATRIX(rhs), uint n, uint k, uint2 block_size, uint4 steps)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    const uint n0 = block_size.s0, k0 = block_size.s1, h0 = rhs_blocks_per_row;
    if (x * n0 >= n || y * k0 >= k) return;

    global T *block = (global T *)ADDRESS(rhs, 0, x / h0, batch) + x % h0 * steps.s0 + y * steps.s1;
    for (uint j = 0; j < k0; ++j) {
        global T *row = (global T *)ADDRESS(plain, 0, y * k0 + j, batch) + x * n0;
        const uint columns = y * k0 + j < k ? n - x * n0 : 0;
        for (uint i = 0; i < n0; ++i) block[i * steps.s2 + j * steps.s3] = i < columns ? row[i] : 0;
    }
}
