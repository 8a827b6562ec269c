// The kernels of a toy training loop. Each has one thread for each element of a square matrix,
// and blocks as wide as the matrix.
__device__ unsigned element() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void fill(float *out, const float *, const float *) {
    out[element()] = (element() % 7) * 0.001f - 0.002f;
}

extern "C" __global__ void matmul(float *out, const float *a, const float *b) {
    float sum = 0;
    for (unsigned k = 0; k < blockDim.x; k++)
        sum += a[blockIdx.x * blockDim.x + k] * b[k * blockDim.x + threadIdx.x];
    out[element()] = sum;
}

extern "C" __global__ void relu(float *out, const float *a, const float *) {
    out[element()] = fmaxf(a[element()], 0);
}

extern "C" __global__ void relu_grad(float *out, const float *a, const float *gradient) {
    out[element()] = a[element()] > 0 ? gradient[element()] : 0;
}

extern "C" __global__ void sgd(float *weights, const float *gradient, const float *) {
    weights[element()] -= 0.01f * gradient[element()];
}
