// Reads every value, and counts those that are not zero.
extern "C" __global__ void count_nonzero(const unsigned *values, unsigned length, unsigned *count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    int in_block = __syncthreads_count(i < length && values[i] != 0);
    if (threadIdx.x == 0) atomicAdd(count, in_block);
}
