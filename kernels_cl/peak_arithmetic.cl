// Nothing but multiply-adds, in M0 independent chains of N0 lanes. Each step feeds on the last, so
// that no compiler can shorten it. A dot product counts four.
// needs: tile.cl

#if DOT
#define STEP(x) EACH(j, N0, x.lane[j] = ADD_DOT4(x.lane[j], as_uchar4(x.lane[j]), as_uchar4(seed)))
#else
#define STEP(x) x.all = MULTIPLY_ADD(x.all, x.all, (VECTOR(SUM, N0))seed)
#endif

kernel void KERNEL(global SUM *totals, uint rounds)
{
    // Floats settle at a fixed point, far from overflow and from denormals.
    const SUM scale = (SUM)SCALE, seed = scale * (SUM)(get_global_id(0) % 16 + 1);
    sums_t chains[M0];
    EACH(i, M0, EACH(j, N0, chains[i].lane[j] = seed + scale * (i * N0 + j)));
    for (uint done = 0; done < rounds; ++done) EACH(step, STEPS, EACH(i, M0, STEP(chains[i])));

    SUM total = 0;
    EACH(i, M0, EACH(j, N0, total += chains[i].lane[j]));
    totals[get_global_id(0)] = total;
}
