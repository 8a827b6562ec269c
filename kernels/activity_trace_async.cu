// Two kernels that do nothing, so that launching them is all the work there is.
extern "C" __global__ void tick() {}
extern "C" __global__ void tock() {}
