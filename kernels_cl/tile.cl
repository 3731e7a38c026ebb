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

#if QUANTISED
#define MULTIPLY_ADD(a, b, sum) ((sum) + (a) * (b))
#else
#define MULTIPLY_ADD(a, b, sum) fma(a, b, sum)
#endif

// Adds the first `count` products of a and b to the sum.
INLINE SUM add_products(SUM sum, along_k_t a, along_k_t b, const int count)
{
#if DOT
    UNROLLED(quad, (K0 + 3) / 4) {
        LANES(T, 4) a4, b4;
        UNROLLED(i, 4) {
            const int k = 4 * quad + i;
            a4.lane[i] = k < count ? a.lane[k % K0] : 0;
            b4.lane[i] = k < count ? b.lane[k % K0] : 0;
        }
        if (4 * quad < count) sum = ADD_DOT4(sum, a4.all, b4.all);
    }
#else
    UNROLLED(k, K0) if (k < count) sum = MULTIPLY_ADD((SUM)a.lane[k], (SUM)b.lane[k], sum);
#endif
    return sum;
}

// For a RHS block whose vectors run along K.
INLINE void add_inner_products(private sums_t *tile, private along_k_t *a, private along_k_t *b,
                               const int count)
{
    UNROLLED(i, M0) UNROLLED(j, N0) tile[i].lane[j] = add_products(tile[i].lane[j], a[i], b[j], count);
}

// For a RHS block whose vectors run along N.
INLINE void add_scaled_row(private sums_t *sums, T a, VECTOR(T, N0) b)
{
    sums->all = MULTIPLY_ADD((VECTOR(SUM, N0))((SUM)a), CONVERT(SUM, N0)(b), sums->all);
}

// Loads M0 rows of the plain LHS: K0 elements of each, or one.
INLINE void load_lhs_block(private along_k_t *a, global uchar *lhs, uint offset, uint stride)
{
    UNROLLED(i, M0) a[i].all = LOAD(T, K0, lhs + offset + i * stride);
}

INLINE void load_lhs_column(private along_k_t *a, global uchar *lhs, uint offset, uint stride)
{
    UNROLLED(i, M0) a[i].all = (VECTOR(T, K0))LOAD(T, 1, lhs + offset + i * stride);
}
