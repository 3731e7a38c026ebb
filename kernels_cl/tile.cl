// The arithmetic on one M0 x N0 tile, for every element type. T is an element and SUM a sum:
// the same type for floats, so that f16 sums in half.

typedef LANES(T, K0) along_k_t;
typedef LANES(T, N0) along_n_t;
typedef LANES(SUM, N0) sums_t;

#if DOT == 1
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define ADD_DOT4(sum, a, b) ((sum) + arm_dot(a, b))
#elif DOT == 2
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define ADD_DOT4(sum, a, b) arm_dot_acc(a, b, sum)
#elif DOT == 3
#define ADD_DOT4(sum, a, b) ((sum) + dot(a, b))
#endif

#if FUSED
#define MULTIPLY_ADD(a, b, sum) fma(a, b, sum)
#else
#define MULTIPLY_ADD(a, b, sum) ((sum) + (a) * (b))
#endif

INLINE VECTOR(T, 4) four_lanes(private along_k_t *vector, int first)
{
    LANES(T, 4) four;
    EACH(i, 4, four.lane[i] = first + i < K0 ? vector->lane[first + i] : 0);
    return four.all;
}

INLINE SUM add_products(SUM sum, private along_k_t *a, private along_k_t *b)
{
#if DOT
    EACH(k, K0, if (k % 4 == 0) sum = ADD_DOT4(sum, four_lanes(a, k), four_lanes(b, k)));
#else
    EACH(k, K0, sum = MULTIPLY_ADD((SUM)a->lane[k], (SUM)b->lane[k], sum));
#endif
    return sum;
}

// Row i of a tile. The rows lie last first, as ACL declares them: this order breaks ties in
// NVIDIA's instruction scheduler, and changes some kernels' times by a third.
#define SUMS(tile, i) (tile)[M0 - 1 - (i)]

// These are macros so that the compiler sees constant indices, and keeps the tile in registers.
#define CLEAR(tile) EACH(i, M0, SUMS(tile, i).all = 0)

// For a RHS block whose vectors run along K.
#define ADD_INNER_PRODUCTS(tile, a, b) \
    EACH(i, M0, EACH(j, N0, SUMS(tile, i).lane[j] = add_products(SUMS(tile, i).lane[j], &a[i], &b[j])))

// For one RHS vector along N. `scalar` is the LHS element of row i.
#define ADD_OUTER_PRODUCT(tile, scalar, b) EACH(i, M0, SUMS(tile, i).all = \
    MULTIPLY_ADD((VECTOR(SUM, N0))((SUM)(scalar)), CONVERT(SUM, N0)(b), SUMS(tile, i).all))

// `lanes` elements in row i of the plain LHS.
#define LOAD_LHS(lanes, i) LOAD(T, lanes, lhs + lhs_offset + (i) * lhs_row_stride)
