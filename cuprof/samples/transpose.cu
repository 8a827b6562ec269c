// Scales a matrix and transposes it, in three versions. Build one with
//     nvcc -lineinfo -DVERSION=1 transpose.cu -o transpose

constexpr int SIDE = 8192;
constexpr int TILE = 32;
constexpr int ROWS = 4;

#if VERSION == 1
// ANCHOR: direct
__global__ void transpose(const float* in, float* out) {
    int x = blockIdx.x * TILE + threadIdx.x;
    int y = blockIdx.y * TILE + threadIdx.y;
    for (int i = 0; i < TILE; i += ROWS)
        out[x * SIDE + y + i] = 0.5f * in[(y + i) * SIDE + x] + 1.0f;
}
// ANCHOR_END: direct
#else
constexpr int PADDING = VERSION == 3;

// ANCHOR: tiled
__global__ void transpose(const float* in, float* out) {
    __shared__ float tile[TILE][TILE + PADDING];
    int x = threadIdx.x, y = threadIdx.y;
    in += (blockIdx.y * SIDE + blockIdx.x) * TILE;
    out += (blockIdx.x * SIDE + blockIdx.y) * TILE;
    for (int i = 0; i < TILE; i += ROWS)
        tile[y + i][x] = in[(y + i) * SIDE + x];
    __syncthreads();
    for (int i = 0; i < TILE; i += ROWS)
        out[(y + i) * SIDE + x] = 0.5f * tile[x][y + i] + 1.0f;
}
// ANCHOR_END: tiled
#endif

int main() {
    float *in, *out;
    size_t bytes = sizeof(float) * SIDE * SIDE;
    if (cudaMalloc(&in, bytes) || cudaMalloc(&out, bytes) || cudaMemset(in, 0, bytes)) return 1;
    for (int round = 0; round < 10; round++)
        transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, ROWS)>>>(in, out);
    return cudaDeviceSynchronize();
}
