// Launches empty kernels as fast as it can, in turns, as `overhead` asks. src/worker.rs describes the protocol.
//
// launches KERNELS_PER_GRAPH
//
// There is a thread for each of LAUNCHING_CORES. In one iteration, each thread launches its graph.
// With 0 kernels for each graph, it launches one kernel.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <thread>
#include <vector>

#include <cuda_runtime.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>

using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;

__global__ void empty() {}

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
    exit(1);
}

void launch(cudaStream_t stream) {
    check(cudaLaunchKernel(reinterpret_cast<const void *>(empty), 1, 32, nullptr, 0, stream));
}

// What one thread launches with.
struct Lane {
    cudaStream_t stream = nullptr;
    cudaGraphExec_t graph = nullptr;
};

Lane makeLane(long kernelsPerGraph) {
    Lane lane;
    check(cudaStreamCreateWithFlags(&lane.stream, cudaStreamNonBlocking));
    if (kernelsPerGraph) {
        cudaGraph_t captured;
        check(cudaStreamBeginCapture(lane.stream, cudaStreamCaptureModeGlobal));
        for (long i = 0; i < kernelsPerGraph; i++) launch(lane.stream);
        check(cudaStreamEndCapture(lane.stream, &captured));
        check(cudaGraphInstantiate(&lane.graph, captured, 0));
    }
    return lane;
}

// This function returns when the GPU has finished.
void run(Lane lane, long iterations) {
    for (long i = 0; i < iterations; i++) {
        if (lane.graph) check(cudaGraphLaunch(lane.graph, lane.stream));
        else launch(lane.stream);
    }
    check(cudaStreamSynchronize(lane.stream));
}

void fail(const char *what) {
    perror(what);
    exit(1);
}

void pinThisThread(int core) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores)) fail("sched_setaffinity");
}

int connectToOverhead() {
    sockaddr_un address = {AF_UNIX, "turns"};
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connection, reinterpret_cast<sockaddr *>(&address), sizeof address)) fail("connect");
    return connection;
}

// All threads meet at the barrier as a turn starts, and as it ends. A turn of 0 iterations ends them.
// The threads last from turn to turn, since CUPTI gives each new thread a buffer of its own.
pthread_barrier_t barrier;
long iterationsInTurn;

bool takeTurn(Lane lane) {
    pthread_barrier_wait(&barrier);
    if (!iterationsInTurn) return false;
    run(lane, iterationsInTurn);
    pthread_barrier_wait(&barrier);
    return true;
}

int main(int count, char **arguments) {
    const char *warmUp = getenv("WARM_UP_ITERATIONS"), *coreList = getenv("LAUNCHING_CORES");
    if (count != 2 || !warmUp || !coreList) return 2;
    std::vector<int> cores;
    std::vector<Lane> lanes;
    std::istringstream words(coreList);
    for (int core; words >> core;) {
        cores.push_back(core);
        lanes.push_back(makeLane(atol(arguments[1])));
        run(lanes.back(), atol(warmUp));
    }

    pthread_barrier_init(&barrier, nullptr, lanes.size());
    std::vector<std::thread> others;
    for (size_t i = 1; i < lanes.size(); i++) {
        others.emplace_back([&, i] {
            pinThisThread(cores[i]);
            while (takeTurn(lanes[i])) continue;
        });
    }
    cpu_set_t backgroundCores;
    sched_getaffinity(0, sizeof backgroundCores, &backgroundCores);
    pinThisThread(cores[0]);

    int connection = connectToOverhead();
    FILE *requests = fdopen(connection, "r");
    while (fscanf(requests, "%ld", &iterationsInTurn) == 1) {
        Clock::time_point start = Clock::now();
        takeTurn(lanes[0]);
        dprintf(connection, "%.9f\n", Seconds(Clock::now() - start).count());
    }
    iterationsInTurn = 0;
    takeTurn(lanes[0]);
    for (std::thread &thread : others) thread.join();
    // A batch's processes end together, and would otherwise take turns on one core.
    sched_setaffinity(0, sizeof backgroundCores, &backgroundCores);
}
