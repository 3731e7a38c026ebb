// Nothing but memory traffic: copies the first half of a buffer to the second. A first launch
// fills the buffer instead, with values that no memory controller can compress.

kernel void KERNEL(global uint4 *buffer, uint fills)
{
    const uint i = get_global_id(0);
    if (fills) buffer[i] = (uint4)(0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F) * i;
    buffer[get_global_size(0) + i] = buffer[i];
}
