// Usage: push_and_pop THREADS BURSTS RANGES
//
// The threads start each burst together, and each pushes and pops RANGES ranges. For each burst of
// each thread, this program prints the nanoseconds that a push and a pop took.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

using namespace std::chrono;

// The agent sends its queue about once in this time.
constexpr milliseconds Pause{100};

void call(const char *variable, const char *function) {
    reinterpret_cast<void (*)()>(dlsym(dlopen(getenv(variable), RTLD_NOW), function))();
}

int main(int, char **arguments) {
    int threadCount = atoi(arguments[1]), bursts = atoi(arguments[2]), ranges = atoi(arguments[3]);
    // These two calls stand for cuInit.
    call("CUDA_INJECTION64_PATH", "InitializeInjection");
    call("CUPTI_PATH", "fakeCudaHasStarted");
    // NVTX attaches to its tool at its first call, and ignores other threads' calls meanwhile.
    nvtxInitialize(nullptr);

    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, threadCount);
    auto run = [&] {
        for (int burst = 0; burst < bursts; burst++) {
            std::this_thread::sleep_for(Pause);
            pthread_barrier_wait(&barrier);
            auto start = steady_clock::now();
            for (int range = 0; range < ranges; range++) {
                nvtxRangePushA("decoder.layer.forward");
                nvtxRangePop();
            }
            duration<double, std::nano> elapsed = steady_clock::now() - start;
            printf("%f\n", elapsed.count() / ranges);
        }
    };
    std::vector<std::thread> threads;
    while (threadCount--) threads.emplace_back(run);
    for (auto &thread : threads) thread.join();
}
