// Writes an operand.
// needs: pattern.cl

kernel void KERNEL(PATTERN_ARGUMENTS)
{
    if (IS_INSIDE) ELEMENT = pattern_value(patterns, period);
}
