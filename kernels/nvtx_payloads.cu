// Stands in for a training step: it keeps a thread busy for a microsecond for each token.
extern "C" __global__ void train(unsigned tokens) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 1000ull * tokens);
}
