// Prints the blocks per SM that the toolkit works out, for the rows that a test puts in.

#include <cstdio>

#include <cuda_occupancy.h>

int blocks(int major, int minor, int warps, size_t kib, int threads, int registers, size_t shared, int percent) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = major;
    gpu.computeMinor = minor;
    gpu.numSms = 1;
    gpu.warpSize = 32;
    gpu.maxThreadsPerBlock = 1024;
    gpu.maxThreadsPerMultiprocessor = 32 * warps;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.reservedSharedMemPerBlock = major >= 8 ? 1024 : 0;
    gpu.sharedMemPerMultiprocessor = kib << 10;
    gpu.sharedMemPerBlock = gpu.sharedMemPerBlockOptin = (kib << 10) - gpu.reservedSharedMemPerBlock;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = shared;
    cudaOccDeviceState state;
    state.carveoutConfig = percent;

    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, 0)) return -1;
    return result.activeBlocksPerMultiprocessor;
}

#define ROW(...) printf(#__VA_ARGS__ ": %d\n", blocks(__VA_ARGS__));

int main() { ROWS }
