// Follows each number's Collatz sequence down to 1, in place, and counts the steps.
// Run again on what it leaves, it has nothing to do.
extern "C" __global__ void collatz(unsigned long long *numbers, unsigned *steps) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    unsigned long long n = numbers[i];
    for (; n > 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
    numbers[i] = n;
    steps[i] = count;
}
