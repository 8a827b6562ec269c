// Neighbouring threads read floats that are `stride` apart.
static __device__ void copy(float *out, const float *in, unsigned stride) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i * stride];
}

// The same code under three names, which the program launches with different strides.
extern "C" __global__ void copy_row(float *out, const float *in, unsigned stride) {
    copy(out, in, stride);
}
extern "C" __global__ void copy_column(float *out, const float *in, unsigned stride) {
    copy(out, in, stride);
}
extern "C" __global__ void copy_either(float *out, const float *in, unsigned stride) {
    copy(out, in, stride);
}
