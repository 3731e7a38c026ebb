// Sums one row of a quantised LHS, for the term that the RHS's offset adds.
// needs: tile.cl

kernel void KERNEL(global uchar *lhs, uint4 lhs_layout, global SUM *row_sums, int4 size)
{
    const uint row = get_global_id(0), batch = get_global_id(1);
    global T *elements = (global T *)(lhs + ROW_OFFSET(lhs_layout, row, batch));
    const int vectors_per_step = DOT ? 2 : 1;
    const along_k_t ones = {(VECTOR(T, K0))1};

    SUM sum = 0;
    int done = 0;
    for (; done <= K - vectors_per_step * K0; done += vectors_per_step * K0) {
        UNROLLED(i, vectors_per_step) {
            const along_k_t a = {LOAD(T, K0, elements + done + i * K0)};
            sum = add_products(sum, a, ones, K0);
        }
    }
    for (; done < K; ++done) sum += elements[done];
    row_sums[batch * M + row] = sum;
}
