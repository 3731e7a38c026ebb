// Fills a buffer with values that no memory controller can compress.

kernel void KERNEL(global uint *buffer)
{
    buffer[get_global_id(0)] = (uint)get_global_id(0) * 0x9E3779B9;
}
