// Kernels that hang or fault. The first argument chooses which. A stuck kernel ends by itself.

#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include <unistd.h>

__device__ void spin(unsigned milliseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 1'000'000ull * milliseconds);
}

__global__ void early() {}
__global__ void behind() {}
__global__ void aside() {}
__global__ void stuck(unsigned milliseconds) { spin(milliseconds); }
// One GPU cannot hold two ranks of NCCL, so this kernel stands in for a collective.
extern "C" __global__ void ncclDevKernel_AllReduce(unsigned milliseconds) { spin(milliseconds); }

// One thread of the first block is at fault, and the other blocks finish.
__global__ void guilty(int *nowhere, bool asserts) {
    if (blockIdx.x || threadIdx.x) return;
    if (asserts) assert(nowhere);
    else *nowhere = 1;
}

cudaStream_t stream, otherStream;

// Launches `kernel` among others, straight or as a graph.
template <class Launch> void among(bool asGraph, Launch kernel) {
    if (asGraph) cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 100; i++) early<<<1, 32, 0, stream>>>();
    kernel();
    for (int i = 0; i < 5; i++) behind<<<1, 32, 0, stream>>>();
    if (!asGraph) return;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&instance, graph);
    cudaGraphLaunch(instance, stream);
}

// The graph's last node is a branch that is not taken.
void skipBranch() {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphNode_t node;
    cudaGraphCreate(&graph, 0);
    cudaGraphNodeParams branch = {cudaGraphNodeTypeConditional};
    cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph, 0, cudaGraphCondAssignDefault);
    branch.conditional.type = cudaGraphCondTypeIf;
    branch.conditional.size = 1;
    cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &branch);
    cudaGraph_t body = branch.conditional.phGraph_out[0];
    cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
    behind<<<1, 32, 0, stream>>>();
    cudaStreamEndCapture(stream, nullptr);
    cudaGraphInstantiate(&instance, graph);
    if (cudaGraphLaunch(instance, stream) || cudaDeviceSynchronize()) abort();
}

int main(int count, char **arguments) {
    std::string job = arguments[1], way = count > 2 ? arguments[2] : "";
    void *memory;
    cudaMalloc(&memory, 1 << 20);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&otherStream, cudaStreamNonBlocking);
    // A kernel's first launch loads it, and that would wait for the stuck kernel.
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, behind), cudaFuncGetAttributes(&attributes, aside);
    printf("%d\n", getpid()), fflush(stdout);

    if (job == "stuck" || job == "long") {
        unsigned milliseconds = job == "long" ? 13'000 : 25'000;
        among(way == "graph", [=] {
            // Another thread has a buffer of its own, whose work is older and has finished.
            if (way == "thread") std::thread([] { early<<<1, 32, 0, stream>>>(); }).join();
            stuck<<<1, 32, 0, stream>>>(milliseconds);
        });
        aside<<<1, 32, 0, otherStream>>>();
        if (way == "free") cudaFree(memory);
    } else if (job == "rank") {
        if (std::string(getenv("RANK")) == "1") among(false, [] {}), sleep(25);
        among(false, [] { ncclDevKernel_AllReduce<<<1, 32, 0, stream>>>(25'000); });
    } else if (job == "queue") {
        for (int i = 0; i < 130; i++) stuck<<<1, 32, 0, stream>>>(100);
    } else if (job == "branch") {
        skipBranch(), sleep(13);
    } else {
        among(way == "graph", [=] { guilty<<<500, 64, 0, stream>>>(nullptr, job == "assertion"); });  // mark: guilty
        if (!cudaDeviceSynchronize()) return 2;
        if (way == "linger") sleep(2), raise(SIGKILL);
        if (way == "abort") abort();
        if (way == "reset") cudaDeviceReset();
        return 1;
    }
    return cudaDeviceSynchronize();
}
