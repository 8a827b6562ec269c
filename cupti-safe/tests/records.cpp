// One record of each kind, laid out by a release's own headers. KERNEL and the like
// are defined as that release's newest struct. Whatever is not set is junk.

#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

template <typename Record> Record junk(CUpti_ActivityKind kind) {
    Record record;
    memset(&record, 0xAB, sizeof record);
    record.kind = kind;
    record.start = 1000;
    record.end = 1250;
    record.correlationId = 9;
    return record;
}

template <typename Record> Record gpuWork(CUpti_ActivityKind kind) {
    auto record = junk<Record>(kind);
    record.deviceId = 1;
    record.contextId = 2;
    record.streamId = 3;
    record.graphId = 4;
#if CUPTI_API_VERSION >= 130000
    record.isDeviceLaunched = 0;
#endif
    return record;
}

static char kernelName[] = "_Z5scaleIfEvPT_i";

extern "C" void spoilStrings() { kernelName[0] = 'X'; }

extern "C" void emitSamples() {
    auto kernel = gpuWork<KERNEL>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    kernel.name = kernelName;
    kernel.gridX = 10, kernel.gridY = 11, kernel.gridZ = 12;
    kernel.blockX = 13, kernel.blockY = 14, kernel.blockZ = 15;
    kernel.clusterX = 16, kernel.clusterY = 17, kernel.clusterZ = 18;
    kernel.registersPerThread = 19;
    kernel.staticSharedMemory = 20;
    kernel.dynamicSharedMemory = 21;
    kernel.localMemoryPerThread = 22;
#if CUPTI_API_VERSION >= 130100
    kernel.priority = -1;
#endif
    fakeEmit(&kernel, sizeof kernel);

    auto copy = gpuWork<MEMCPY>(CUPTI_ACTIVITY_KIND_MEMCPY);
    copy.bytes = 5000000000;
    copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    copy.dstKind = 99;
    copy.flags = CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC;
#if CUPTI_API_VERSION >= 26
    copy.copyCount = 6;
#endif
    fakeEmit(&copy, sizeof copy);

    auto memset = gpuWork<MEMSET>(CUPTI_ACTIVITY_KIND_MEMSET);
    memset.bytes = 64;
    memset.value = 7;
    memset.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    memset.flags = 0;
    fakeEmit(&memset, sizeof memset);

    auto call = junk<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_DRIVER);
    call.cbid = CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2;
    call.processId = 30;
    call.threadId = 0x80000001;
    call.returnValue = 2;
    fakeEmit(&call, sizeof call);

    call.kind = CUPTI_ACTIVITY_KIND_RUNTIME;
    call.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
    fakeEmit(&call, sizeof call);

    call.cbid = 60000;
    fakeEmit(&call, sizeof call);
}
