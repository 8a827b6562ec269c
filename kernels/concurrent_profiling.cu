// A kernel that waits for DRAM. Each thread adds 1 to every `step`-th value.
extern "C" __global__ void increment(float *values, unsigned count) {
    unsigned step = gridDim.x * blockDim.x;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step)
        values[i] += 1.0f;
}

// A kernel that only computes. Each thread does `rounds` multiply-adds on one value.
extern "C" __global__ void iterate(float *values, unsigned rounds) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = values[i];
    for (unsigned round = 0; round < rounds; round++) value = fmaf(value, 0.5f, 1.0f);
    values[i] = value;
}
