// As much of CUDA's runtime as launches.cu needs, over the fake CUPTI.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#define __global__
enum cudaError_t { cudaSuccess };
enum { cudaStreamNonBlocking, cudaStreamCaptureModeGlobal };

struct Stream {
    bool isCapturing;
    long captured, synchronizations;
};
using cudaStream_t = Stream *;
using cudaGraph_t = Stream *;
using cudaGraphExec_t = Stream *;

template <class Function> Function *find(const char *library, const char *name) {
    return reinterpret_cast<Function *>(dlsym(dlopen(getenv(library), RTLD_NOW), name));
}

inline void note(const char *file, uint64_t number) { std::ofstream(getenv(file), std::ios::app) << number << "\n"; }

// As the driver does, unless FAKE_NO_INJECTION is set. The kinds that the tool enables go to FAKE_KINDS,
// and with FAKE_DROPS, CUPTI says that it has dropped five records.
inline bool inject() {
    if (!getenv("CUDA_INJECTION64_PATH") || getenv("FAKE_NO_INJECTION")) return false;
    find<int()>("CUDA_INJECTION64_PATH", "InitializeInjection")();
    if (getenv("FAKE_KINDS")) note("FAKE_KINDS", find<uint64_t()>("CUPTI_PATH", "fakeEnabledKinds")());
    if (getenv("FAKE_DROPS")) find<void(size_t)>("CUPTI_PATH", "fakeDrop")(5);
    return true;
}

inline bool isTraced() {
    static bool isInjected = inject();
    return isInjected;
}

inline cudaError_t cudaLaunchKernel(const void *, int, int, void **, int, cudaStream_t stream) {
    static auto launch = find<void(const char *, int64_t)>("CUPTI_PATH", "fakeLaunch");
    if (stream->isCapturing) stream->captured++;
    else if (isTraced()) launch("empty", 9);
    return cudaSuccess;
}

inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
    if (!isTraced() || find<bool()>("CUPTI_PATH", "fakeLaunchWholeGraph")()) return cudaSuccess;
    for (long i = 0; i < graph->captured; i++) cudaLaunchKernel(nullptr, 1, 1, nullptr, 0, stream);
    return cudaSuccess;
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, int) { return *stream = new Stream{}, cudaSuccess; }
inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) { return stream->isCapturing = true, cudaSuccess; }
inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return stream->isCapturing = false, *graph = stream, cudaSuccess;
}
inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ready, cudaGraph_t graph, int) { return *ready = graph, cudaSuccess; }

// After the warm-up, the core of each turn goes to FAKE_CORES, or 9999 if the thread may use several.
// A traced program ends in its fifth turn with FAKE_CRASH, and hangs there with FAKE_HANG.
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    long turn = stream->synchronizations++;
    if (cpu_set_t cores; turn && getenv("FAKE_CORES") && !sched_getaffinity(0, sizeof cores, &cores))
        note("FAKE_CORES", CPU_COUNT(&cores) == 1 ? sched_getcpu() : 9999);
    if (turn == 10 && isTraced() && getenv("FAKE_CRASH")) fputs("out of luck\n", stderr), _exit(3);
    if (turn == 10 && isTraced() && getenv("FAKE_HANG")) sleep(600);
    return cudaSuccess;
}

inline const char *cudaGetErrorString(cudaError_t) { return ""; }
