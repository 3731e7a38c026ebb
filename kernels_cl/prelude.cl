// Shared by every kernel of a program. Each kernel then follows with its own parameters, which
// are macros. A size such as H0 is a number, or the argument that holds it.

#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define INLINE static inline __attribute__((always_inline))

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// Writes the statement out `count` times, with i a constant. A compiler weighs a loop before it
// has tidied the loops inside, so `#pragma unroll` would change how it unrolls the loop along K.
#define EACH(i, count, statement) do { JOIN(EACH_, count)(i, statement) } while (0)
#define AT(i, value, statement) { enum { i = value }; statement; }
#define EACH_1(i, s) AT(i, 0, s)
#define EACH_2(i, s) EACH_1(i, s) AT(i, 1, s)
#define EACH_3(i, s) EACH_2(i, s) AT(i, 2, s)
#define EACH_4(i, s) EACH_3(i, s) AT(i, 3, s)
#define EACH_5(i, s) EACH_4(i, s) AT(i, 4, s)
#define EACH_6(i, s) EACH_5(i, s) AT(i, 5, s)
#define EACH_7(i, s) EACH_6(i, s) AT(i, 6, s)
#define EACH_8(i, s) EACH_7(i, s) AT(i, 7, s)
#define EACH_16(i, s) EACH_8(i, s) AT(i, 8, s) AT(i, 9, s) AT(i, 10, s) AT(i, 11, s) \
    AT(i, 12, s) AT(i, 13, s) AT(i, 14, s) AT(i, 15, s)

// A vector of one lane is a scalar.
#define SUFFIX_1
#define SUFFIX_2 2
#define SUFFIX_3 3
#define SUFFIX_4 4
#define SUFFIX_8 8
#define SUFFIX_16 16
#define VECTOR(type, lanes) JOIN(type, JOIN(SUFFIX_, lanes))
#define CONVERT(type, lanes) JOIN(convert_, VECTOR(type, lanes))
#define LANES(type, lanes) union { VECTOR(type, lanes) all; type lane[lanes]; }

// These paste before expanding, because some drivers define `vload` itself as a macro.
#define vload1(index, address) ((address)[index])
#define vstore1(value, index, address) ((address)[index] = (value))
#define LOAD_(type, lanes, address) vload##lanes(0, (global type *)(address))
#define LOAD(type, lanes, address) LOAD_(type, lanes, address)
#define STORE_(type, lanes, value, address) vstore##lanes(value, 0, (global type *)(address))
#define STORE(type, lanes, value, address) STORE_(type, lanes, value, address)

// A matrix is a buffer and four numbers: where it starts and its strides, in bytes, then for a
// reshaped matrix the blocks in a row. A batch stride of 0 shares one matrix among all batches.
// NVIDIA's compiler loads neighbouring arguments in pairs, and then schedules the loop along K
// differently. The gaps keep the numbers apart, as they are in ACL.
#define LAYOUT(name) uint name##_row_stride, uint name##_blocks_per_row, \
    uint name##_start, uint name##_gap_1, uint name##_batch_stride, uint name##_gap_2
#define MATRIX(name) global uchar *name, LAYOUT(name)
#define PASS(name) name, name##_row_stride, name##_blocks_per_row, name##_start, 0, name##_batch_stride, 0
#define OFFSET(name, bytes, row, batch) \
    ((row) * name##_row_stride + (uint)(bytes) + name##_start + (batch) * name##_batch_stride)
#define ADDRESS(name, bytes, row, batch) \
    (name + (bytes) + (row) * name##_row_stride + name##_start + (batch) * name##_batch_stride)
#define SIZES int m_given, int n_given, int k_given
