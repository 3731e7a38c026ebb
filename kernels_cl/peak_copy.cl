// Nothing but memory traffic: copies the first half of a buffer to the second, WORDS at a time.

kernel void KERNEL(global VECTOR(uint, WORDS) *buffer)
{
    buffer[get_global_size(0) + get_global_id(0)] = buffer[get_global_id(0)];
}
