static __device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Runs for a time that is known beforehand, by the GPU's own clock.
extern "C" __global__ void spin(unsigned long long duration) {
    unsigned long long end = nanoseconds() + duration;
    while (nanoseconds() < end) {}
}
