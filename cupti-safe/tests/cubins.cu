// For tests/cubins.rs: each way in which a kernel's instructions come from elsewhere.
#line 1 "/project/include/helpers.h"
__device__ __forceinline__ float square(float value) {
    return value * value;
}

__device__ __forceinline__ float norm(float x, float y) {
    float sum = square(x);
    sum += square(y);
    return sqrtf(sum);
}
#line 1 "relative/kernels.cu"
static __device__ __noinline__ float called(float value, unsigned rounds) {
    for (unsigned round = 0; round < rounds; round++)
        value = fmaf(value, 0.5f, square(value));
    return value;
}

__device__ __noinline__ double exported(double value) {
    return 1.0 / value;
}

extern "C" __global__ void inlining(float *values) {
    unsigned i = threadIdx.x;
    values[i] = norm(values[i], values[i + 1]);
}

extern "C" __global__ void calling(float *values, double *wide, unsigned rounds) {
    unsigned i = threadIdx.x;
    values[i] = called(values[i], rounds);
    wide[i] = exported(wide[i]);
}

template <class Number> __global__ void dividing(Number *values, unsigned rounds) {
    values[threadIdx.x] = called(values[0], rounds) / values[1];
}
template __global__ void dividing(float *, unsigned);
template __global__ void dividing(long *, unsigned);

extern "C" __global__ void empty() {}
