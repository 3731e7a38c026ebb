// The reshaped LHS. Its blocks are transposed exactly when the RHS's are not.

#if TRANSPOSE_RHS
#define LHS_LANES K0
#else
#define LHS_LANES M0
#endif

// Distances in elements: between the blocks of a row, a block's vectors, and steps along K.
#define LHS_SLOT_STEP (INTERLEAVE_LHS ? LHS_LANES : M0 * K0)
#define LHS_VECTOR_STEP (INTERLEAVE_LHS ? LHS_LANES * V0 : LHS_LANES)
#define LHS_BLOCK_STEP (M0 * K0 * V0)

#define LHS_START(y, batch) \
    ((global T *)ADDRESS(lhs, (y) % V0 * LHS_SLOT_STEP * sizeof(T), (y) / V0, batch))
