// Launches empty kernels as fast as it can, and writes how long that took to result.json.
//
// launches KERNELS THREADS KERNELS_PER_GRAPH [PAUSE_SECONDS]
//
// With 0 for each graph, every kernel has a launch of its own. The timing starts no sooner than
// PAUSE_SECONDS after the program does, which gives a profiler time to stop.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <cuda_runtime.h>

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

// It returns when the GPU has finished.
void run(const std::vector<Lane> &lanes, long launchesPerLane) {
    std::vector<std::thread> threads;
    for (Lane lane : lanes) {
        threads.emplace_back([=] {
            for (long i = 0; i < launchesPerLane; i++) {
                if (lane.graph) check(cudaGraphLaunch(lane.graph, lane.stream));
                else launch(lane.stream);
            }
            check(cudaStreamSynchronize(lane.stream));
        });
    }
    for (std::thread &thread : threads) thread.join();
}

// getrusage would answer with the parent's peak, if that was higher.
long peakKib() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;)
        if (long kib; word == "VmHWM:" && status >> kib) return kib;
    return 0;
}

int main(int count, char **arguments) {
    Clock::time_point started = Clock::now();
    if (count < 4) return 2;
    long kernels = atol(arguments[1]), threads = atol(arguments[2]), kernelsPerGraph = atol(arguments[3]);
    Seconds pause(count > 4 ? atof(arguments[4]) : 0);

    std::vector<Lane> lanes;
    for (long i = 0; i < threads; i++) lanes.push_back(makeLane(kernelsPerGraph));
    long kernelsPerTurn = threads * std::max(kernelsPerGraph, 1L);
    long turns = std::max(kernels / kernelsPerTurn, 1L);
    long warmUpTurns = std::max(std::min(kernels / 10, 20'000L) / kernelsPerTurn, 1L);

    run(lanes, warmUpTurns);
    std::this_thread::sleep_until(started + pause);
    run(lanes, warmUpTurns);
    Clock::time_point start = Clock::now();
    run(lanes, turns);
    Seconds took = Clock::now() - start, ended = std::chrono::system_clock::now().time_since_epoch();

    FILE *result = fopen("result.json", "w");
    if (!result) return perror("result.json"), 1;
    fprintf(result, R"({"seconds_each": %.6e, "ended": %.6f, "peak_kib": %ld, "launched": %ld, "launched_before_pause": %ld})",
            took.count() / (turns * kernelsPerTurn), ended.count(), peakKib(),
            (turns + 2 * warmUpTurns) * kernelsPerTurn, warmUpTurns * kernelsPerTurn);
    return fclose(result) != 0;
}
