// Stand-ins for a framework's kernels. Several operations use each.
extern "C" __global__ void matmul() {}
extern "C" __global__ void reduce() {}
extern "C" __global__ void elementwise() {}
