// Runs twice around an experiment. With ticket 0 it poisons the output with what is certainly
// wrong. With another it compares, and leaves in `verdict` the ticket, which proves that it ran,
// the count of wrong elements, the first of them and the count of damaged guard bytes.
// needs: pattern.cl

#define GUARD_VALUE 0xA5

kernel void KERNEL(PATTERN_ARGUMENTS, volatile global uint *verdict, uint ticket)
{
    const uint x = get_global_id(0), y = get_global_id(1), batch = get_global_id(2);
    if (IS_INSIDE) {
        const T expected = pattern_value(patterns, period);
        if (!ticket) {
            ELEMENT = ~expected;
        } else if (ELEMENT != expected) {
            atomic_inc(verdict + 1);
            atomic_min(verdict + 2, (batch * size.s1 + y) * size.s0 + x);
        }
    }
    if (batch != 0) return;

    // As many guard bytes follow the output as precede it.
    const uint guard_bytes = matrix_start, output_bytes = size.s2 * matrix_batch_stride;
    const uint width = get_global_size(0), height = get_global_size(1);
    for (uint i = y * width + x; i < 2 * guard_bytes; i += width * height) {
        global uchar *guard = matrix + (i < guard_bytes ? i : i + output_bytes);
        if (!ticket) *guard = GUARD_VALUE;
        else if (*guard != GUARD_VALUE) atomic_inc(verdict + 3);
    }
    if (x != 0 || y != 0) return;
    verdict[0] = ticket;
    if (!ticket) verdict[1] = verdict[3] = 0, verdict[2] = UINT_MAX;
}
