// cuBLAS multiplies two matrices in FP32, TF32 and BF16, and a kernel copies a gigabyte.

#include <cstdio>
#include <cublas_v2.h>

constexpr int SIDE = 4096;
constexpr size_t BYTES = 1 << 30;

// These values are small, whether they are read as floats or as pairs of BF16.
__global__ void fill(unsigned* values) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = 0x3c003c00 | (i * 2654435761u & 0x807f807f);
}

__global__ void copy(const float4* from, float4* to) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i];
}

int main() {
    float *in, *out, one = 1, zero = 0;
    cublasHandle_t cublas;
    if (cudaMalloc(&in, BYTES) || cudaMalloc(&out, BYTES) || cublasCreate(&cublas)) return 1;
    fill<<<BYTES / 4 / 256, 256>>>(reinterpret_cast<unsigned*>(in));
    auto multiply = [&](cudaDataType type, cublasComputeType_t arithmetic) {
        return cublasGemmEx(cublas, CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, in, type, SIDE, in + SIDE * SIDE,
                            type, SIDE, &zero, out, type, SIDE, arithmetic, CUBLAS_GEMM_DEFAULT);
    };
    for (int round = 0; round < 8; round++) {
        if (multiply(CUDA_R_32F, CUBLAS_COMPUTE_32F) || multiply(CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32) ||
            multiply(CUDA_R_16BF, CUBLAS_COMPUTE_32F))
            return 1;
        copy<<<BYTES / 16 / 256, 256>>>(reinterpret_cast<float4*>(in), reinterpret_cast<float4*>(out));
    }
    return cudaDeviceSynchronize();
}
