// Keeps a thread busy for that long, by the GPU's own clock.
__device__ void wait_for(unsigned nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}

extern "C" __global__ void spin(unsigned nanoseconds) { wait_for(nanoseconds); }

// Reads every value and writes nothing, unless one is negative. Its time is the memory's.
extern "C" __global__ void search(const float4 *values, unsigned count, unsigned *found) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        float4 four = values[i];
        if (four.x < 0 || four.y < 0 || four.z < 0 || four.w < 0) *found = i;
    }
}
