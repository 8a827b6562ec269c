// Keeps a thread busy for that long, by the GPU's own clock.
__device__ void wait_for(unsigned nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}

// Stand-ins for a model's kernels, whose times are known.
extern "C" __global__ void augment(unsigned nanoseconds) { wait_for(nanoseconds); }
extern "C" __global__ void gemm(unsigned nanoseconds) { wait_for(nanoseconds); }
extern "C" __global__ void relu(unsigned nanoseconds) { wait_for(nanoseconds); }
extern "C" __global__ void update(unsigned nanoseconds) { wait_for(nanoseconds); }
