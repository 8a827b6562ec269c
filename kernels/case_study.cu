// One time step of a hot plate in space, as first written and after each of two fixes.
// A cell trades heat with its neighbours, and radiates some away.
const unsigned SIZE = 4096;

// ANCHOR: by_column
// The plate's edges wrap round.
static __device__ float neighbours(const float *plate, unsigned row, unsigned column) {
    float above = plate[(row - 1) % SIZE * SIZE + column];
    float below = plate[(row + 1) % SIZE * SIZE + column];
    float left = plate[row * SIZE + (column - 1) % SIZE];
    float right = plate[row * SIZE + (column + 1) % SIZE];
    return above + below + left + right;
}

extern "C" __global__ void cool_by_column(float *next, const float *plate) {
    unsigned row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y;
    float t = plate[row * SIZE + column];
    float conducted = 0.2f * (neighbours(plate, row, column) - 4 * t);
    float radiated = 1e-12 * pow((double)t, 4.0);
    next[row * SIZE + column] = t + conducted - radiated;
}
// ANCHOR_END: by_column

extern "C" __global__ void cool_by_row(float *next, const float *plate) {
    // ANCHOR: by_row
    unsigned column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
    // ANCHOR_END: by_row
    float t = plate[row * SIZE + column];
    float conducted = 0.2f * (neighbours(plate, row, column) - 4 * t);
    float radiated = 1e-12 * pow((double)t, 4.0);
    next[row * SIZE + column] = t + conducted - radiated;
}

extern "C" __global__ void cool_without_pow(float *next, const float *plate) {
    unsigned column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
    float t = plate[row * SIZE + column];
    float conducted = 0.2f * (neighbours(plate, row, column) - 4 * t);
    // ANCHOR: without_pow
    float radiated = 1e-12f * (t * t) * (t * t);
    // ANCHOR_END: without_pow
    next[row * SIZE + column] = t + conducted - radiated;
}
