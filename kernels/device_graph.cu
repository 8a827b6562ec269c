// For the test of DeviceGraph records: launches a graph from the GPU.
extern "C" __global__ void launch_graph(cudaGraphExec_t graph) {
    cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}
