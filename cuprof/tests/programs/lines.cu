// Launches from known lines. A comment that starts with "mark:" lets a test find its line.

__global__ void fill(float *values) { values[threadIdx.x] = 1; }

template <class T> __global__ void scale(T *values) { values[threadIdx.x] *= 2; }

void step(float *values) {
    scale<<<1, 32>>>(values);  // mark: scale
    for (int round = 0; round < 3; round++) fill<<<1, 32>>>(values);  // mark: fill
}

int main() {
    float *values;
    cudaMalloc(&values, 8 << 20);  // mark: allocate
    for (int number = 0; number < 10; number++) step(values);
    return cudaDeviceSynchronize();
}
