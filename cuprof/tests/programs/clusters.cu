// Launches kernels with clusters of several sizes. For each, the program prints its name, and the
// share of the GPU's places for warps that the driver says its clusters can fill.

#include <cstdio>

template <int BLOCKS, int THREADS>
__global__ void grouped() {}

template <int BLOCKS, int THREADS>
bool launch() {
    cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
    size.val.clusterDim = {BLOCKS, 1, 1};
    cudaLaunchConfig_t config = {dim3(4096), dim3(THREADS), 0, 0, &size, 1};
    cudaDeviceProp gpu;
    int clusters;
    if (cudaGetDeviceProperties(&gpu, 0) || cudaOccupancyMaxActiveClusters(&clusters, grouped<BLOCKS, THREADS>, &config))
        return false;
    int room = gpu.multiProcessorCount * gpu.maxThreadsPerMultiProcessor;
    printf("grouped<%d, %d>: %f\n", BLOCKS, THREADS, 100.0 * clusters * BLOCKS * THREADS / room);
    return cudaLaunchKernelEx(&config, grouped<BLOCKS, THREADS>) == cudaSuccess;
}

int main() {
    bool has_launched = launch<2, 1024>() && launch<4, 1024>() && launch<8, 1024>() && launch<2, 64>();
    return !has_launched || cudaDeviceSynchronize();
}
