// Work that is launched from unusual places. The first argument chooses which. With -DCHILDREN or
// -DGRAPHS, the program's device code launches kernels or graphs.

#include <cstdio>
#include <cstdlib>
#include <string>

#include <nvtx3/nvToolsExtCudaRt.h>

__global__ void tick() {}

#if defined(CHILDREN)
__global__ void launcher(cudaGraphExec_t) {
    for (int child = 0; child < 10; child++) tick<<<1, 1>>>();
}
#elif defined(GRAPHS)
__global__ void launcher(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphFireAndForget); }
#else
// It uses the device runtime, and launches nothing.
__global__ void launcher(cudaGraphExec_t) { printf("%s\n", cudaGetErrorName(cudaGetLastError())); }
#endif

cudaStream_t stream;

void finish() {
    if (cudaDeviceSynchronize() || cudaGetLastError()) _Exit(99);
}

void ticks(int count) {
    while (count--) tick<<<1, 1, 0, stream>>>();
    finish();
}

template <class Work> cudaGraphExec_t capture(unsigned long long flags, Work work) {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    work();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&instance, graph, flags);
    return instance;
}

void graphFromDevice() {
    cudaGraphExec_t inner = capture(cudaGraphInstantiateFlagDeviceLaunch, [] { tick<<<1, 1, 0, stream>>>(); });
    cudaGraphUpload(inner, stream);
    cudaGraphLaunch(capture(0, [=] { launcher<<<1, 1, 0, stream>>>(inner); }), stream);
}

void hostNode() {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t instance;
    cudaGraphNodeParams parameters{cudaGraphNodeTypeHost};
    parameters.host.fn = [](void *) {};
    cudaGraphCreate(&graph, 0);
#if CUDART_VERSION >= 13000
    cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters);
#else
    cudaGraphAddNode(&node, graph, nullptr, 0, &parameters);
#endif
    cudaGraphInstantiate(&instance, graph);
    cudaGraphLaunch(instance, stream);
}

// Together with main's one kernel, these launch 111.
void atExit() {
    static struct Destructor {
        ~Destructor() { ticks(10); }
    } destructor;
    atexit([] { ticks(100); });
}

// It prints a line after every thousand launches, and never waits.
void launchForEver() {
    for (;;) {
        for (int launch = 0; launch < 1000; launch++) tick<<<1, 1, 0, stream>>>();
        puts("1000 more"), fflush(stdout);
    }
}

int main(int count, char **words) {
    std::string mode = count > 1 ? words[1] : "";
    cudaStreamCreate(&stream);
    nvtxNameCudaStreamA(stream, "the only stream");
    ticks(1);
    if (mode == "launcher") launcher<<<1, 1>>>(nullptr);
    else if (mode == "graph-from-device") graphFromDevice();
    else if (mode == "host-function") cudaLaunchHostFunc(stream, [](void *) {}, nullptr);
    else if (mode == "host-node") hostNode();
    else if (mode == "at-exit") atExit();
    else if (mode == "for-ever") launchForEver();
    else return 2;
    finish();
}
