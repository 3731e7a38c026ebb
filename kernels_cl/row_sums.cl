// Sums one row of a quantised LHS, for the term that the RHS's offset adds.
// needs: tile.cl

#if DOT
#define VECTORS_PER_STEP 2
#else
#define VECTORS_PER_STEP 1
#endif

kernel void KERNEL(MATRIX(lhs), global SUM *row_sums, SIZES)
{
    const uint row = get_global_id(0), batch = get_global_id(1);
    global T *elements = (global T *)ADDRESS(lhs, 0, row, batch);
    along_k_t ones = {(VECTOR(T, K0))1};

    SUM sum = 0;
    int done = 0;
    for (; done <= K - VECTORS_PER_STEP * K0; done += VECTORS_PER_STEP * K0) {
        EACH(i, VECTORS_PER_STEP, {
            along_k_t a = {LOAD(T, K0, elements + done + i * K0)};
            sum = add_products(sum, &a, &ones);
        });
    }
    for (; done < K; ++done) sum += elements[done];
    row_sums[batch * M + row] = sum;
}
