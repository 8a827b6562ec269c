// Keeps a thread busy for that long, by the GPU's own clock.
__device__ void wait_for(unsigned nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}

// Every node of the graph runs this one kernel, so its name does not tell them apart.
extern "C" __global__ void layer(unsigned nanoseconds) { wait_for(nanoseconds); }
