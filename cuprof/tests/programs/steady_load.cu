// Keeps the GPU at one known load, for `cuprof top` to watch. It prints "ready", works until its
// input is closed, and then prints how much it did in each second, and in each cycle of an SM.
//
// copy     reads 1 GiB of DRAM and writes another, and counts those bytes
// product  multiplies BF16 matrices on the tensor cores, and counts the operations
// spin     runs one block that only waits
// upload   copies pinned memory to the GPU, and counts the bytes

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cublas_v2.h>
#include <poll.h>
#include <string>

constexpr size_t BYTES = 1 << 30, UPLOAD_BYTES = 128 << 20;
constexpr int SIDE = 8192;
// So much is launched at once that the GPU hardly waits for the host.
constexpr int LAUNCHES_AT_ONCE = 20;
constexpr double MAX_SECONDS = 60;

__global__ void copy(const float4* from, float4* to) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i];
}

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

// Under load, the clock that NVML gives can be well above the real one. Each SM counts by itself.
__global__ void readCycles(long long* cycles) {
    unsigned sm;
    asm("mov.u32 %0, %%smid;" : "=r"(sm));
    if (sm == 0) *cycles = clock64();
}

void check(int status, const char* what) {
    if (status == 0) return;
    fprintf(stderr, "%s failed with status %d\n", what, status);
    exit(1);
}

bool isInputClosed() {
    pollfd input{0, POLLIN, 0};
    return poll(&input, 1, 0) > 0;
}

long long cyclesNow() {
    static long long* cycles = nullptr;
    if (!cycles) check(cudaMallocHost(&cycles, sizeof *cycles), "cudaMallocHost");
    readCycles<<<10'000, 32>>>(cycles);
    check(cudaDeviceSynchronize(), "reading the cycles");
    return *cycles;
}

int main(int count, char** arguments) {
    std::string load = count > 1 ? arguments[1] : "";
    void *in, *out, *pinned = nullptr;
    cublasHandle_t cublas = nullptr;
    check(cudaMalloc(&in, BYTES), "cudaMalloc");
    check(cudaMalloc(&out, BYTES), "cudaMalloc");
    // Multiplying zeros takes little power, so the clock stays steady.
    check(cudaMemset(in, 0, BYTES), "cudaMemset");
    if (load == "product") check(cublasCreate(&cublas), "cublasCreate");
    if (load == "upload") check(cudaMallocHost(&pinned, UPLOAD_BYTES), "cudaMallocHost");

    auto launch = [&]() -> double {
        if (load == "copy") {
            copy<<<BYTES / sizeof(float4) / 256, 256>>>(static_cast<float4*>(in), static_cast<float4*>(out));
            return 2.0 * BYTES;
        } else if (load == "product") {
            float one = 1, zero = 0;
            check(cublasGemmEx(cublas, CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, in, CUDA_R_16BF, SIDE,
                               static_cast<char*>(in) + BYTES / 2, CUDA_R_16BF, SIDE, &zero, out, CUDA_R_16BF, SIDE,
                               CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                  "cublasGemmEx");
            return 2.0 * SIDE * SIDE * SIDE;
        } else if (load == "upload") {
            check(cudaMemcpyAsync(in, pinned, UPLOAD_BYTES, cudaMemcpyHostToDevice), "cudaMemcpyAsync");
            return UPLOAD_BYTES;
        }
        check(load != "spin", "choosing copy, product, spin or upload");
        spin<<<1, 32>>>(5'000'000);
        return 1;
    };
    launch();
    check(cudaDeviceSynchronize(), "the first launch");
    long long firstCycle = cyclesNow();
    puts("ready");
    fflush(stdout);

    auto start = std::chrono::steady_clock::now();
    double work = 0, seconds = 0;
    do {
        for (int i = 0; i < LAUNCHES_AT_ONCE; i++) work += launch();
        check(cudaDeviceSynchronize(), "a launch");
        seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    } while (!isInputClosed() && seconds < MAX_SECONDS);
    printf("%f\n%f\n", work / seconds, work / (cyclesNow() - firstCycle));
}
