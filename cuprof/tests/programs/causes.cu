// Ten kernels that are each slow for one reason, and the same ten with that reason removed.
// A comment names the cause on the line that has it, where one line does.
//
// The argument is "slow", "fixed" or "graph". The program prints a checksum of its results.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_fp16.h>
#include <vector>

constexpr int SIDE = 4096;
constexpr int COUNT = SIDE * SIDE;
constexpr int TILE = 32;
constexpr int ROW = 64;
constexpr int PRODUCT_SIDE = 2048;

__device__ int threadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void uncoalesced(const float* in, float* out) {
    const float* row = in + threadNumber() * ROW;
    float largest = 0;
    for (int i = 0; i < ROW; i++) largest = fmaxf(largest, row[i]);  // uncoalesced_access
    out[threadNumber()] = largest;
}

extern "C" __global__ void coalesced(const float* in, float* out) {
    const float* column = in + threadNumber();
    float largest = 0;
    for (int i = 0; i < ROW; i++) largest = fmaxf(largest, column[i * (COUNT / ROW)]);
    out[threadNumber()] = largest;
}

template <int PADDING>
__device__ void transpose(const float* in, float* out) {
    __shared__ float tile[TILE][TILE + PADDING];
    in += (blockIdx.y * SIDE + blockIdx.x) * TILE + threadIdx.x;
    out += (blockIdx.x * SIDE + blockIdx.y) * TILE + threadIdx.x;
    for (int i = 0; i < TILE; i += 4) tile[threadIdx.y + i][threadIdx.x] = in[(threadIdx.y + i) * SIDE];
    __syncthreads();
    for (int i = 0; i < TILE; i += 4) out[(threadIdx.y + i) * SIDE] = tile[threadIdx.x][threadIdx.y + i];  // bank_conflicts
}

extern "C" __global__ void conflicting(const float* in, float* out) { transpose<0>(in, out); }
extern "C" __global__ void padded(const float* in, float* out) { transpose<1>(in, out); }

__device__ void manyValues(const float* in, float* out) {
    float values[64];
#pragma unroll
    for (int i = 0; i < 64; i++) values[i] = in[threadNumber() + i * (COUNT / 64)];
#pragma unroll 1
    for (int round = 0; round < 32; round++) {
#pragma unroll
        for (int i = 0; i < 64; i++) values[i] = values[i] * 0.5f + values[(i + 7) % 64];  // register_spills
    }
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 64; i++) largest = fmaxf(largest, values[i]);
    out[threadNumber()] = largest;
}

// These bounds leave each thread 32 registers.
extern "C" __global__ void __launch_bounds__(1024, 2) spilling(const float* in, float* out) { manyValues(in, out); }
extern "C" __global__ void unbounded(const float* in, float* out) { manyValues(in, out); }

extern "C" __global__ void contended(const float* in, float* out) {
    atomicAdd(&out[threadIdx.x % 2], in[threadNumber()] > 0.5f);  // atomics
}

extern "C" __global__ void reduced(const float* in, float* out) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    int count = 0;
    for (int i = 0; i < ROW; i++) count += in[threadNumber() + i * (COUNT / ROW)] > 0.5f;
    count = __reduce_add_sync(~0u, count);
    if (threadIdx.x % 32 == 0) atomicAdd(&total, count);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(reinterpret_cast<int*>(out), total);
}

extern "C" __global__ void doubles(const float* in, float* out) {
    float x = in[threadNumber()];
#pragma unroll 1
    for (int i = 0; i < 64; i++) x = ((0.3 * x - 0.7) * x + 0.2) * x + 0.6;  // fp64
    out[threadNumber()] = x;
}

extern "C" __global__ void floats(const float* in, float* out) {
    float x = in[threadNumber()];
    for (int i = 0; i < 64; i++) x = ((0.3f * x - 0.7f) * x + 0.2f) * x + 0.6f;
    out[threadNumber()] = x;
}

__device__ float iterate(float x, int rounds) {
    for (int i = 0; i < rounds; i++) x = (0.25f - x * x) * x + 0.125f;  // divergence
    return x;
}

extern "C" __global__ void divergent(const float* in, float* out) {
    out[threadNumber()] = iterate(in[threadNumber()], threadIdx.x % 16 == 0 ? 1024 : 8);
}

extern "C" __global__ void uniform(const float* in, float* out) {
    out[threadNumber()] = iterate(in[threadNumber()], blockIdx.x % 16 == 0 ? 1024 : 8);
}

extern "C" __global__ void scalarProduct(const half* a, const half* b, float* out) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < PRODUCT_SIDE; start += TILE) {
        left[y][x] = a[row * PRODUCT_SIDE + start + x];
        right[y][x] = b[(start + y) * PRODUCT_SIDE + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];  // unused_tensor_cores
        __syncthreads();
    }
    out[row * PRODUCT_SIDE + column] = sum;
}

// Both matrices are stored in the order that the tensor cores take them: a warp's 16 bytes for each
// thread are one tile of 16 by 16. Each warp computes 2 by 2 tiles.
extern "C" __global__ void tensorProduct(const uint4* a, const uint4* b, float4* out) {
    constexpr int TILES = PRODUCT_SIDE / 16;
    int row = 2 * blockIdx.y, column = 2 * (blockIdx.x * blockDim.y + threadIdx.y);
    float4 sums[8] = {};
    for (int k = 0; k < TILES; k++) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            uint4 left = a[((row + i / 4) * TILES + k) * 32 + threadIdx.x];
            uint4 right = b[((column + i / 2 % 2) * TILES + k) * 32 + threadIdx.x];
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                : "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
                : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(i % 2 ? right.z : right.x), "r"(i % 2 ? right.w : right.y));
        }
    }
#pragma unroll
    for (int i = 0; i < 8; i++) out[((row + i / 4) * TILES * 2 + column * 2 + i % 4) * 32 + threadIdx.x] = sums[i];
}

// The next six kernels differ from their twins only in how they are launched.
__device__ void halve(const float* in, float* out) {
    const float4* from = reinterpret_cast<const float4*>(in);
    float4* to = reinterpret_cast<float4*>(out);
    for (int i = threadNumber(); i < COUNT / 4; i += gridDim.x * blockDim.x) {
        float4 v = from[i];
        to[i] = make_float4(v.x / 2, v.y / 2, v.z / 2, v.w / 2);
    }
}

extern "C" __global__ void crowded(const float* in, float* out) { halve(in, out); }
extern "C" __global__ void roomy(const float* in, float* out) { halve(in, out); }
extern "C" __global__ void fewBlocks(const float* in, float* out) { halve(in, out); }
extern "C" __global__ void manyBlocks(const float* in, float* out) { halve(in, out); }
extern "C" __global__ void oneWaveAndABit(const float* in, float* out) { out[threadNumber()] = iterate(in[threadNumber()], 8192); }
extern "C" __global__ void oneWave(const float* in, float* out) { out[threadNumber()] = iterate(in[threadNumber()], 8192); }

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

struct Work {
    float *in, *out;
    half* matrix;
    int sms;
    cudaStream_t stream;

    // Each kernel writes a part of the output that is its own.
    float* part(int number) const { return out + size_t(number) * COUNT; }

    void slow() const {
        uncoalesced<<<COUNT / ROW / 256, 256, 0, stream>>>(in, part(0));
        conflicting<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, 4), 0, stream>>>(in, part(1));
        spilling<<<COUNT / 64 / 256, 256, 0, stream>>>(in, part(2));
        contended<<<2048, 256, 0, stream>>>(in, part(3));
        doubles<<<COUNT / 4 / 256, 256, 0, stream>>>(in, part(4));
        divergent<<<COUNT / 4 / 256, 256, 0, stream>>>(in, part(5));
        scalarProduct<<<dim3(PRODUCT_SIDE / TILE, PRODUCT_SIDE / TILE), dim3(TILE, TILE), 0, stream>>>(matrix, matrix, part(6));
        crowded<<<COUNT / 4 / 32, 32, 48 << 10, stream>>>(in, part(7));
        oneWaveAndABit<<<2 * sms + 4, 1024, 0, stream>>>(in, part(8));
        fewBlocks<<<8, 256, 0, stream>>>(in, part(9));
    }

    void fixed() const {
        const uint4* tiles = reinterpret_cast<const uint4*>(matrix);
        coalesced<<<COUNT / ROW / 256, 256, 0, stream>>>(in, part(0));
        padded<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, 4), 0, stream>>>(in, part(1));
        unbounded<<<COUNT / 64 / 256, 256, 0, stream>>>(in, part(2));
        reduced<<<COUNT / ROW / 256, 256, 0, stream>>>(in, part(3));
        floats<<<COUNT / 4 / 256, 256, 0, stream>>>(in, part(4));
        uniform<<<COUNT / 4 / 256, 256, 0, stream>>>(in, part(5));
        tensorProduct<<<dim3(PRODUCT_SIDE / 128, PRODUCT_SIDE / 32), dim3(32, 4), 0, stream>>>(tiles, tiles, (float4*)part(6));
        roomy<<<COUNT / 4 / 256, 256, 0, stream>>>(in, part(7));
        oneWave<<<2 * sms, 1024, 0, stream>>>(in, part(8));
        manyBlocks<<<COUNT / 4 / 256, 256, 0, stream>>>(in, part(9));
    }
};

int main(int argc, char** argv) {
    const char* mode = argc > 1 ? argv[1] : "slow";
    Work work;
    std::vector<float> values(COUNT);
    for (int i = 0; i < COUNT; i++) values[i] = i % 13 / 16.0f;
    check(cudaDeviceGetAttribute(&work.sms, cudaDevAttrMultiProcessorCount, 0));
    check(cudaStreamCreate(&work.stream));
    check(cudaMalloc(&work.in, COUNT * sizeof(float)));
    check(cudaMalloc(&work.out, 10 * COUNT * sizeof(float)));
    check(cudaMalloc(&work.matrix, PRODUCT_SIDE * PRODUCT_SIDE * sizeof(half)));
    check(cudaMemcpy(work.in, values.data(), COUNT * sizeof(float), cudaMemcpyHostToDevice));
    check(cudaMemset(work.out, 0, 10 * COUNT * sizeof(float)));
    check(cudaMemset(work.matrix, 0x2c, PRODUCT_SIDE * PRODUCT_SIDE * sizeof(half)));

    if (strcmp(mode, "graph") == 0) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        check(cudaStreamBeginCapture(work.stream, cudaStreamCaptureModeGlobal));
        work.slow();
        check(cudaStreamEndCapture(work.stream, &graph));
        check(cudaGraphInstantiate(&executable, graph));
        for (int i = 0; i < 8; i++) check(cudaGraphLaunch(executable, work.stream));
    } else {
        for (int i = 0; i < 8; i++) strcmp(mode, "fixed") == 0 ? work.fixed() : work.slow();
    }
    check(cudaGetLastError());

    for (int number = 0; number < 10; number++) {
        check(cudaMemcpy(values.data(), work.part(number), COUNT * sizeof(float), cudaMemcpyDeviceToHost));
        double sum = 0;
        for (float value : values) sum += value;
        printf("%.17g\n", sum);
    }
}
