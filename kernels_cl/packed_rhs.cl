// Reading the reshaped RHS, from a buffer or through an image. A block is a few vectors: N0 that
// run along K if TRANSPOSE_RHS, else K0 that run along N.

#if TRANSPOSE_RHS
#define RHS_LANES K0
#else
#define RHS_LANES N0
#endif

// Distances in elements: between the blocks of a row, a block's vectors, and steps along K.
#define RHS_SLOT_STEP (INTERLEAVE_RHS ? RHS_LANES : N0 * K0)
#define RHS_VECTOR_STEP (INTERLEAVE_RHS ? RHS_LANES * H0 : RHS_LANES)
#define RHS_BLOCK_STEP (N0 * K0 * H0)

#if EXPORT_IMAGE

// Positions are pixels of four elements, and the layout's batch stride counts image rows.
#define RHS_SOURCE read_only image2d_t
typedef int2 position_t;
#define RHS_START(x, batch) \
    (int2)((uint)(x) % H0 * (RHS_SLOT_STEP / 4), (uint)(x) / H0 + (uint)(batch) * rhs_batch_stride)
#define RHS_ADVANCE(position, elements) ((position).x += (elements) / 4)

INLINE VECTOR(T, RHS_LANES) load_rhs(RHS_SOURCE rhs, position_t position, uint elements)
{
    union { VECTOR(T, RHS_LANES) all; VECTOR(T, 4) pixel[RHS_LANES / 4]; } vector;
    EACH(i, 4, if (i < RHS_LANES / 4)
        vector.pixel[i] = READ_IMAGE(rhs, position + (int2)(elements / 4 + i, 0)));
    return vector.all;
}

#else

#define RHS_SOURCE global uchar *
#define RHS_ADVANCE(position, elements) ((position) += (elements) * sizeof(T))
#define RHS_SLOT(x) ((x) % H0 * RHS_SLOT_STEP * sizeof(T))

// As in ACL, one kernel walks a pointer and the other a 32-bit offset.
#if WALKS_POINTER
typedef global uchar *position_t;
#define RHS_START(x, batch) ADDRESS(rhs, RHS_SLOT(x), (x) / H0, batch)
#define RHS_ADDRESS(position) (position)
#else
typedef uint position_t;
#define RHS_START(x, batch) OFFSET(rhs, RHS_SLOT(x), (x) / H0, batch)
#define RHS_ADDRESS(position) (rhs + (position))
#endif

INLINE VECTOR(T, RHS_LANES) load_rhs(RHS_SOURCE rhs, position_t position, uint elements)
{
    return LOAD(T, RHS_LANES, RHS_ADDRESS(position) + elements * sizeof(T));
}

#endif
