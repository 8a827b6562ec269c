// Each way that memory comes and goes. The first argument chooses one. Each of them holds 256 MiB
// of the GPU's memory at its peak, and does so three times or in three ways.

#include <cstdio>
#include <cstdlib>
#include <string>

#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr size_t MiB = 1 << 20, Peak = 256 * MiB;

#define CHECK(call) \
    if (int status = (call)) fprintf(stderr, "%s gave %d\n", #call, status), exit(99)

__global__ void touch(char *memory) { *memory = 1; }

// This shows whether what came before is known to be gone.
void allocateThePeak() {
    char *memory;
    CHECK(cudaMalloc(&memory, Peak));
    CHECK(cudaFree(memory));
}

cudaStream_t newStream() {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    return stream;
}

cudaMemPool_t newPool() {
    cudaMemPoolProps properties{cudaMemAllocationTypePinned};
    properties.location.type = cudaMemLocationTypeDevice;
    cudaMemPool_t pool;
    CHECK(cudaMemPoolCreate(&pool, &properties));
    return pool;
}

void graph() {
    cudaStream_t stream = newStream();
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    char *memory;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&memory, Peak, stream));
    touch<<<1, 1, 0, stream>>>(memory);
    CHECK(cudaFreeAsync(memory, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&instance, graph));
    for (int round = 0; round < 3; round++) {
        CHECK(cudaGraphLaunch(instance, stream));
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaDeviceGraphMemTrim(0));
    }
}

// The pools give their memory back at a synchronization, a trim, a plain free and their destruction.
void pools() {
    cudaStream_t stream = newStream();
    for (std::string way : {"synchronize", "trim", "free", "destroy"}) {
        cudaMemPool_t pool = newPool();
        uint64_t kept = way == "trim" || way == "destroy" ? UINT64_MAX : 0;
        CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
        char *memory;
        CHECK(cudaMallocFromPoolAsync(&memory, Peak, pool, stream));
        if (way != "free") CHECK(cudaFreeAsync(memory, stream));
        CHECK(cudaStreamSynchronize(stream));
        if (way == "free") CHECK(cudaFree(memory));
        if (way == "trim") CHECK(cudaMemPoolTrimTo(pool, 0));
        if (way == "destroy") CHECK(cudaMemPoolDestroy(pool));
        allocateThePeak();
    }
}

// Half of the peak is still in use when its pool is destroyed, and is freed in either way.
void outlivedPools() {
    cudaStream_t stream = newStream();
    for (bool isAsync : {false, true, false}) {
        cudaMemPool_t pool = newPool();
        char *pooled, *plain;
        CHECK(cudaMallocFromPoolAsync(&pooled, Peak / 2, pool, stream));
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaMemPoolDestroy(pool));
        CHECK(cudaMalloc(&plain, Peak / 2));
        CHECK(cudaFree(plain));
        CHECK(isAsync ? cudaFreeAsync(pooled, stream) : cudaFree(pooled));
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaMalloc(&plain, Peak * 3 / 4));
        CHECK(cudaFree(plain));
    }
}

// One half is never mapped, and the other is mapped three times.
void virtualMemory() {
    CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr addresses;
    CHECK(cudaFree(nullptr));
    CHECK(cuMemAddressReserve(&addresses, 2 * Peak, 0, 0, 0));
    for (int round = 0; round < 3; round++) {
        CUmemGenericAllocationHandle mapped, unmapped;
        CHECK(cuMemCreate(&mapped, Peak / 2, &properties, 0));
        for (int copy = 0; copy < 3; copy++) CHECK(cuMemMap(addresses + copy * Peak / 2, Peak / 2, 0, mapped, 0));
        CHECK(cuMemSetAccess(addresses, 3 * Peak / 2, &access, 1));
        CHECK(cuMemRelease(mapped));
        CHECK(cuMemCreate(&unmapped, Peak / 2, &properties, 0));
        CHECK(cuMemRelease(unmapped));
        CHECK(cuMemUnmap(addresses, 3 * Peak / 2));
    }
}

// Each round has more pieces than the last, so that addresses differ.
void resets() {
    for (int pieces : {1, 4, 16}) {
        char *memory;
        for (int piece = 0; piece < pieces; piece++) CHECK(cudaMalloc(&memory, Peak / pieces));
        CHECK(cudaDeviceReset());
    }
}

void variables() {
    std::string ptx = ".version 7.0\n.target sm_70\n.address_size 64\n"
                      ".visible .global .b8 table[" + std::to_string(Peak) + "];\n"
                      ".visible .entry nothing() { ret; }\n";
    CHECK(cudaFree(nullptr));
    for (int round = 0; round < 3; round++) {
        CUmodule module;
        CUdeviceptr table;
        CHECK(cuModuleLoadData(&module, ptx.c_str()));
        CHECK(cuModuleGetGlobal(&table, nullptr, module, "table"));
        CHECK(cuModuleUnload(module));
    }
}

// The child only maps the parent's memory.
void shared() {
    int ends[2];
    cudaIpcMemHandle_t handle;
    void *memory;
    CHECK(pipe(ends));
    if (fork() == 0) {
        CHECK(read(ends[0], &handle, sizeof handle) != sizeof handle);
        CHECK(cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess));
        CHECK(cudaIpcCloseMemHandle(memory));
        exit(0);
    }
    CHECK(cudaMalloc(&memory, Peak));
    CHECK(cudaIpcGetMemHandle(&handle, memory));
    CHECK(write(ends[1], &handle, sizeof handle) != sizeof handle);
    int childStatus;
    wait(&childStatus);
    CHECK(childStatus);
}

// These take no memory of the GPU's, but they take time.
void slowCalls() {
    void *host = aligned_alloc(4096, 8 * MiB), *managed;
    CHECK(cudaHostRegister(host, 8 * MiB, 0));
    CHECK(cudaHostUnregister(host));
    CHECK(cudaMallocManaged(&managed, 8 * MiB));
#if CUDART_VERSION >= 13000
    CHECK(cudaMemPrefetchAsync(managed, 8 * MiB, cudaMemLocation{cudaMemLocationTypeDevice}, 0));
#else
    CHECK(cudaMemPrefetchAsync(managed, 8 * MiB, 0));
#endif
    CHECK(cudaFree(managed));
    graph(), virtualMemory(), variables();
}

int main(int count, char **words) {
    std::string way = count > 1 ? words[1] : "";
    if (way == "graph") graph();
    else if (way == "pools") pools();
    else if (way == "outlived-pools") outlivedPools();
    else if (way == "virtual") virtualMemory();
    else if (way == "resets") resets();
    else if (way == "variables") variables();
    else if (way == "shared") shared();
    else if (way == "slow-calls") slowCalls();
    else return 2;
}
