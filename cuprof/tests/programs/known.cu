// Work whose counts and sizes are known beforehand. The first argument chooses which.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include <cuda_profiler_api.h>
#include <dlfcn.h>
#include <nvtx3/nvtx3.hpp>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr size_t MiB = 1 << 20;

__global__ void tick() {}

__global__ void spin(unsigned microseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 1000ull * microseconds);
}

// It needs about `Values` registers. `Id` gives each launch a name of its own.
template <int Id, int Values> __global__ void hold(float *memory) {
    if (!memory) return;
    float values[Values];
#pragma unroll
    for (int i = 0; i < Values; i++) values[i] = ((volatile float *)memory)[threadIdx.x + i];
#pragma unroll
    for (int i = 0; i < Values; i++) ((volatile float *)memory)[threadIdx.x + i] = values[Values - 1 - i];
}

// Each thread does `rounds` fused multiply-adds, and no other arithmetic on floats.
__global__ void multiplyAdd(float *values, float one, int rounds) {
    size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    float value = values[index];
#pragma unroll 64
    for (int i = 0; i < rounds; i++) value = fmaf(value, one, one);
    values[index] = value;
}

// It ends once another kernel has run, as a collective waits for other ranks.
__global__ void ncclDevKernel_Wait(volatile int *flag) {
    while (!*flag) {}
}

__global__ void release(volatile int *flag) { *flag = 1; }

using Range = nvtx3::scoped_range;

void finish() {
    if (cudaDeviceSynchronize() || cudaGetLastError()) exit(99);
}

void ticks(int count) {
    for (int i = 0; i < count; i++) tick<<<1, 32>>>();
    finish();
}

void tour() {
    nvtxNameOsThreadA(gettid(), "the main thread");
    Range whole("tour");
    char *device, *pinned, *pooled;
    std::vector<char> pageable(32 * MiB);
    cudaMalloc(&device, 64 * MiB);
    cudaMallocHost(&pinned, 16 * MiB);
    cudaMemset(device, 0, 64 * MiB);
    cudaMemcpy(device, pageable.data(), 32 * MiB, cudaMemcpyHostToDevice);
    ticks(1);
    spin<<<1, 32>>>(1);
    finish();
    {
        Range range("read a file");
        usleep(300'000);
    }
    for (int step = 0; step < 50; step++) {
        Range range("step");
        spin<<<1000, 32>>>(200);
        tick<<<1, 32>>>();
    }
    cudaMemcpy(pinned, device, 16 * MiB, cudaMemcpyDeviceToHost);
    cudaFree(device);
    cudaMallocAsync(&pooled, 8 * MiB, 0);
    cudaFreeAsync(pooled, 0);
    finish();
}

// An `exec` of a file that is no program fails while a kernel of one second is running.
void failedExec(const char *file) {
    spin<<<1, 32>>>(1'000'000);
    execl(file, file, nullptr);
    finish();
}

// Each range has one fault, but for the first.
void faults() {
    char *device;
    std::vector<char> pageable(16 * MiB);
    cudaMalloc(&device, 16 * MiB);
    spin<<<1, 32>>>(1);
    ticks(1);
    auto repeat = [](const char *name, int count, auto work) {
        Range range(name);
        for (int i = 0; i < count; i++) work();
        finish();
    };
    repeat("healthy", 200, [] { spin<<<1000, 32>>>(100); });
    repeat("launch_bound", 2000, [] { tick<<<1, 32>>>(); });
    repeat("waits_in_a_loop", 200, [] { spin<<<1000, 32>>>(5), finish(); });
    repeat("small_grid", 50, [] { spin<<<2, 32>>>(200); });
    repeat("pageable_copies", 5, [&] { cudaMemcpy(device, pageable.data(), 16 * MiB, cudaMemcpyHostToDevice); });
}

template <class Work> cudaGraphExec_t captured(cudaStream_t stream, Work work) {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    work();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&instance, graph, 0);
    return instance;
}

void graph(int nodes, int launches) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaGraphExec_t instance = captured(stream, [&] {
        for (int i = 0; i < nodes; i++) tick<<<1, 32, 0, stream>>>();
    });
    for (int i = 0; i < launches; i++) {
        Range range("replay");
        cudaGraphLaunch(instance, stream);
    }
    finish();
}

// Prints the kernel's name, and the driver's number of blocks for each SM.
template <int Id, int Values> void occupy(int threads, int sharedBytes, int carveOut = -1, bool prefersL1 = false) {
    auto kernel = hold<Id, Values>;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes);
    if (carveOut >= 0) cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carveOut);
    if (prefersL1) cudaFuncSetCacheConfig(kernel, cudaFuncCachePreferL1);
    int blocks = 0;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, sharedBytes);
    kernel<<<1, threads, sharedBytes>>>(nullptr);
    printf("hold<%d, %d>=%d\n", Id, Values, blocks);
}

void occupancy() {
    occupy<0, 1>(256, 0);
    occupy<1, 1>(32, 0);
    occupy<2, 1>(700, 0);
    occupy<3, 30>(96, 0);
    occupy<4, 60>(160, 0);
    occupy<5, 100>(64, 0);
    occupy<6, 200>(128, 0);
    occupy<7, 1>(64, 7000);
    occupy<8, 1>(64, 16384);
    occupy<9, 1>(128, 60000);
    occupy<10, 1>(64, 7000, 25);
    occupy<11, 1>(64, 40000, 10);
    occupy<12, 1>(64, 3000, -1, true);
    finish();
}

// Ten kernels are inside, and are still running when the program says stop.
void profilerCalls() {
    for (int inside : {7, 3}) {
        ticks(5);
        cudaProfilerStart();
        for (int i = 0; i < inside; i++) spin<<<1, 32>>>(2000);
        cudaProfilerStop();
    }
    ticks(5);
}

// Each window has one `tick`, and opens and ends while another thread does `work` again and again.
template <class Work> void windowsBeside(int windows, Work work) {
    std::atomic<bool> isDone = false;
    std::thread other([&] {
        while (!isDone) work();
    });
    for (int i = 0; i < windows; i++) {
        cudaProfilerStart();
        ticks(1);
        cudaProfilerStop();
    }
    isDone = true;
    other.join();
    finish();
}

void windowsUnderGraphs(int windows) {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaGraphExec_t instance = captured(stream, [&] {
        for (int i = 0; i < 10; i++) spin<<<1, 32, 0, stream>>>(0);
    });
    windowsBeside(windows, [&] { cudaGraphLaunch(instance, stream), cudaStreamSynchronize(stream); });
}

const char *const EMPTY_PTX = ".version 7.0\n.target sm_70\n.address_size 64\n.entry nothing() { ret; }";

// Returns whether the driver's function succeeds. This program is not linked with the driver.
template <class... Arguments> bool callDriver(const char *name, Arguments... arguments) {
    static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return !((int (*)(Arguments...))dlsym(driver, name))(arguments...);
}

bool loadAndUnloadModule() {
    void *module;
    return callDriver("cuModuleLoadData", &module, EMPTY_PTX) && callDriver("cuModuleUnload", module);
}

// A library's module is loaded inside the first launch of its kernel.
// If `context` is given, the launch is in that, and not in the one in which the program got the kernel.
bool launchFromNewLibrary(bool throughDriver, void *context) {
    void *library, *kernel, *none = nullptr;
    return callDriver("cuLibraryLoadData", &library, EMPTY_PTX, none, none, 0, none, none, 0) &&
           callDriver("cuLibraryGetKernel", &kernel, library, "nothing") &&
           (!context || callDriver("cuCtxSetCurrent", context)) &&
           (throughDriver ? callDriver("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, none, none, none)
                          : !cudaLaunchKernel(kernel, 1, 1, nullptr)) &&
           callDriver("cuStreamSynchronize", none) && callDriver("cuLibraryUnload", library);
}

void windowsUnderLoads(int windows, std::string loader) {
    finish();
    void *second = nullptr, *popped;
    if (loader == "second-context" && !(callDriver("cuCtxCreate_v2", &second, 0, 0) && callDriver("cuCtxPopCurrent_v2", &popped))) abort();
    windowsBeside(windows, [&] {
        if (cudaSetDevice(0)) abort();
        if (!(loader == "module" ? loadAndUnloadModule() : launchFromNewLibrary(loader != "runtime-launch", second))) abort();
    });
}

// For each number that it reads, it launches so many kernels of 20 ms, and prints the number without waiting for them.
void prompted() {
    finish();
    for (int count; scanf("%d", &count) == 1; fflush(stdout)) {
        for (int i = 0; i < count; i++) spin<<<1, 32>>>(20'000);
        printf("%d\n", count);
    }
    finish();
}

// Steps of 100 kernels and a wait. It prints how many there were.
void steady(int seconds, unsigned microseconds, bool asGraph) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    auto launchAll = [&] {
        for (int i = 0; i < 100; i++) spin<<<1, 32, 0, stream>>>(microseconds);
    };
    cudaGraphExec_t instance = asGraph ? captured(stream, launchAll) : nullptr;
    Range whole("whole");
    int steps = 0;
    using Clock = std::chrono::steady_clock;
    for (auto end = Clock::now() + std::chrono::seconds(seconds); Clock::now() < end; steps++) {
        Range range("step");
        asGraph ? void(cudaGraphLaunch(instance, stream)) : launchAll();
        finish();
    }
    printf("%d\n", steps);
}

// A kernel and a line every 10 ms.
void slowly(int count) {
    for (int i = 1; i <= count; i++) {
        ticks(1);
        printf("%d\n", i);
        fflush(stdout);
        usleep(10'000);
    }
}

// Three thousand kernels finish, and the next is still running when the signal comes.
void stuck(int signal) {
    spin<<<1, 32>>>(1);
    ticks(2999);
    spin<<<1, 32>>>(3'000'000);
    usleep(800'000);
    raise(signal);
}

// Prints the first value, which counts its thread's additions, however often a kernel is replayed.
void arithmetic() {
    float *values, first;
    cudaMalloc(&values, 4 * MiB * sizeof(float));
    cudaMemset(values, 0, 4 * MiB * sizeof(float));
    for (int i = 0; i < 5; i++) {
        Range range("step");
        multiplyAdd<<<4 * MiB / 256, 256>>>(values, 1, 4096);
        multiplyAdd<<<1, 32>>>(values, 1, 100);
        spin<<<1, 32>>>(200);
    }
    graph(2, 3);
    cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
    printf("%.0f\n", first);
}

void collective() {
    int *flag;
    cudaStream_t streams[2];
    for (auto &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&flag, sizeof(int));
    // Loading a kernel at its first launch would wait for the one that is running.
    release<<<1, 1>>>(flag);
    cudaMemset(flag, 0, sizeof(int));
    finish();
    ncclDevKernel_Wait<<<1, 1, 0, streams[0]>>>(flag);
    release<<<1, 1, 0, streams[1]>>>(flag);
    finish();
}

// While one thread launches eight sizes of grid, others copy, capture, launch and unload. It prints
// how often that went wrong.
void bystanders() {
    int *number;
    cudaMalloc(&number, sizeof(int));
    ticks(1);
    std::atomic<int> wrong = 0;
    std::atomic<bool> isDone = false;
    auto repeat = [&](auto work) {
        return std::thread([&, work] {
            cudaStream_t stream;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            for (int round = 0; !isDone; round++, usleep(5000)) wrong += !work(stream, round);
        });
    };
    std::thread others[] = {
        repeat([&](cudaStream_t stream, int round) {
            int back = -1;
            cudaMemcpyAsync(number, &round, sizeof round, cudaMemcpyHostToDevice, stream);
            usleep(2000);
            cudaMemcpyAsync(&back, number, sizeof back, cudaMemcpyDeviceToHost, stream);
            return back == round;
        }),
        repeat([](cudaStream_t stream, int) {
            cudaGraph_t graph;
            cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
            tick<<<1, 32, 0, stream>>>();
            usleep(500);
            return cudaStreamEndCapture(stream, &graph) == cudaSuccess;
        }),
        repeat([](cudaStream_t stream, int) {
            tick<<<1000, 32, 0, stream>>>();
            return cudaGetLastError() == cudaSuccess;
        }),
        repeat([](cudaStream_t, int) { return loadAndUnloadModule(); }),
    };
    for (int i = 0; i < 40; i++, usleep(1300)) spin<<<1 + i % 8, 32>>>(10);
    spin<<<1, 5000>>>(10);  // No block is so large.
    wrong += cudaGetLastError() == cudaSuccess;
    isDone = true;
    for (auto &other : others) other.join();
    finish();
    printf("%d\n", wrong.load());
}

// Of its two kernels, the second takes `microseconds`.
void pair(int microseconds) {
    float *values;
    cudaMalloc(&values, MiB * sizeof(float));
    for (int i = 0; i < 100; i++) {
        Range range("step");
        multiplyAdd<<<MiB / 256, 256>>>(values, 1, 4096);
        spin<<<1000, 32>>>(microseconds);
    }
    finish();
}

template <class Work> void inChild(Work work) {
    if (fork() == 0) work();
    wait(nullptr);
}

// Three workers launch 1, 2 and 3 kernels, and their parent launches 4 and 4 more.
void family() {
    Range beforeCuda("the parent's");
    inChild([] { ticks(1), exit(0); });
    inChild([] { ticks(2), _exit(0); });
    inChild([] { ticks(3), raise(SIGTERM); });
    ticks(4);
    inChild([] { exit(0); });
    inChild([] { _exit(0); });
    inChild([] { execlp("true", "true", nullptr); });
    ticks(4);
}

int main(int count, char **words) {
    std::string mode = count > 1 ? words[1] : "";
    if (mode == "tour") tour();
    else if (mode == "failed-exec") failedExec(words[2]);
    else if (mode == "faults") faults();
    else if (mode == "graph") graph(atoi(words[2]), atoi(words[3]));
    else if (mode == "occupancy") occupancy();
    else if (mode == "profiler-calls") profilerCalls();
    else if (mode == "windows-under-graphs") windowsUnderGraphs(atoi(words[2]));
    else if (mode == "windows-under-loads") windowsUnderLoads(atoi(words[2]), words[3]);
    else if (mode == "slowly") slowly(atoi(words[2]));
    else if (mode == "prompted") prompted();
    else if (mode == "steady") steady(atoi(words[2]), atoi(words[3]), count > 4);
    else if (mode == "stuck") stuck(atoi(words[2]));
    else if (mode == "family") family();
    else if (mode == "arithmetic") arithmetic();
    else if (mode == "collective") collective();
    else if (mode == "bystanders") bystanders();
    else if (mode == "pair") pair(atoi(words[2]));
    else return 2;
}
