// One record of each kind, laid out by a release's own headers. KERNEL and the like
// are defined as that release's newest struct. Whatever is not set is junk.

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
    kernel.isSharedMemoryCarveoutRequested = 0;
    // What each release gives on an H100, for a kernel that prefers L1 cache.
    kernel.cacheConfig.both = CUPTI_API_VERSION >= 130200 ? 0x20 : 0x02;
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

template <typename Record> Record blank(CUpti_ActivityKind kind) {
    Record record;
    memset(&record, 0, sizeof record);
    record.kind = kind;
    return record;
}

template <typename Record> void emit(const Record &record) { fakeEmit(&record, sizeof record); }

extern "C" void emitEveryKind() {
#define EMIT(kind, Record) emit(blank<Record>(kind));
    EACH_KIND(EMIT) EACH_KIND(EMIT) EACH_KIND(EMIT)
}

extern "C" void emitUnions() {
    auto name = blank<CUpti_ActivityName>(CUPTI_ACTIVITY_KIND_NAME);
    name.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD;
    name.objectId.pt.processId = 1, name.objectId.pt.threadId = 2;
    emit(name);
    name.objectKind = CUPTI_ACTIVITY_OBJECT_STREAM;
    name.objectId.dcs.deviceId = 3, name.objectId.dcs.contextId = 4, name.objectId.dcs.streamId = 5;
    emit(name);

    auto sensor = blank<CUpti_ActivityEnvironment>(CUPTI_ACTIVITY_KIND_ENVIRONMENT);
    sensor.environmentKind = CUPTI_ACTIVITY_ENVIRONMENT_SPEED;
    sensor.data.speed.smClock = 6, sensor.data.speed.memoryClock = 7;
    sensor.data.speed.clocksThrottleReasons = CUPTI_CLOCKS_THROTTLE_REASON_HW_SLOWDOWN;
    emit(sensor);
    sensor.environmentKind = CUPTI_ACTIVITY_ENVIRONMENT_POWER;
    sensor.data.power.power = 9, sensor.data.power.powerLimit = 10;
    emit(sensor);

    auto memory = blank<MEMORY4>(CUPTI_ACTIVITY_KIND_MEMORY2);
    memory.memoryPoolConfig.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
    memory.memoryPoolConfig.address = 11;
    emit(memory);

    auto data = blank<MARKERDATA>(CUPTI_ACTIVITY_KIND_MARKER_DATA);
    data.payloadKind = CUPTI_METRIC_VALUE_KIND_DOUBLE, data.payload.metricValueDouble = 1.5;
    data.flags = CUPTI_ACTIVITY_FLAG_MARKER_COLOR_ARGB, data.color = 12;
    emit(data);

    auto bridge = blank<CUpti_ActivityPcie>(CUPTI_ACTIVITY_KIND_PCIE);
    bridge.type = CUPTI_PCIE_DEVICE_TYPE_BRIDGE, bridge.attr.bridgeAttr.secondaryBus = 13;
    emit(bridge);

    auto link = blank<NVLINK>(CUPTI_ACTIVITY_KIND_NVLINK);
    link.typeDev0 = CUPTI_DEV_TYPE_GPU, link.typeDev1 = CUPTI_DEV_TYPE_NPU;
    memset(&link.idDev0, 14, sizeof link.idDev0);
    link.physicalNvLinkCount = 2;
#if CUPTI_API_VERSION >= 130200
    link.portDev0 = static_cast<uint32_t *>(malloc(8));
    link.portDev1 = static_cast<uint32_t *>(malloc(8));
#endif
    link.portDev0[0] = 15, link.portDev0[1] = 16;
    link.portDev1[0] = 17, link.portDev1[1] = CUPTI_NVLINK_INVALID_PORT;
    link.bandwidth = 18, link.nvswitchConnected = 1;
    emit(link);
}
