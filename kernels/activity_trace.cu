// Adds input[i] to sums[i], `rounds` times over, so that the kernel lasts about as
// long as a copy. It is not extern "C": its name reaches CUPTI mangled.
__global__ void accumulate(const float *input, float *sums, unsigned count, unsigned rounds) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    float value = input[i];
    float sum = sums[i];
    for (unsigned round = 0; round < rounds; round++) sum += value;
    sums[i] = sum;
}
