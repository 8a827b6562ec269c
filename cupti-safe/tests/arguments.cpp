// Plays the exit of each function whose arguments are decoded. Every call has the
// same values, set by name in the release's own struct for that very function.

static const auto STREAM = reinterpret_cast<CUstream>(7);
static const auto FROM = reinterpret_cast<void *>(100), TO = reinterpret_cast<void *>(200);
static void *allocated = reinterpret_cast<void *>(300);

static void play(CUpti_CallbackDomain domain, uint32_t id, const char *name, const void *arguments) {
    uint32_t success = 0;
    CUpti_CallbackData data = {CUPTI_API_EXIT, name, arguments, &success, "kernel"};
    data.context = reinterpret_cast<CUcontext>(1);
    for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
        data.callbackSite = site;
        fakeCallback(domain, id, &data);
    }
}

#define PLAY(api, function, ...)                                                          \
    {                                                                                     \
        function##_params p = {};                                                         \
        __VA_ARGS__;                                                                      \
        play(CUPTI_CB_DOMAIN_##api##_API, CUPTI_##api##_TRACE_CBID_##function, #function, &p); \
    }

#define DRIVER_SHAPE(x) \
    x.gridDimX = 1, x.gridDimY = 2, x.gridDimZ = 3, x.blockDimX = 4, x.blockDimY = 5, x.blockDimZ = 6, \
    x.sharedMemBytes = 9, x.hStream = STREAM
#define RUNTIME_SHAPE(x) x.gridDim = {1, 2, 3}, x.blockDim = {4, 5, 6}, x.stream = STREAM
#define COPY(from, to, count) p.from = decltype(p.from)(FROM), p.to = decltype(p.to)(TO), p.count = 50
#define ALLOCATE(result, size) p.result = decltype(p.result)(&allocated), p.size = 50
#define FREE(address) p.address = decltype(p.address)(allocated)

extern "C" void playEveryFunction() {
    CUlaunchConfig driverConfig = {};
    DRIVER_SHAPE(driverConfig);
    cudaLaunchConfig_t runtimeConfig = {};
    RUNTIME_SHAPE(runtimeConfig), runtimeConfig.dynamicSmemBytes = 9;

    PLAY(DRIVER, cuLaunchKernel, DRIVER_SHAPE(p))
    PLAY(DRIVER, cuLaunchKernel_ptsz, DRIVER_SHAPE(p))
    PLAY(DRIVER, cuLaunchCooperativeKernel, DRIVER_SHAPE(p))
    PLAY(DRIVER, cuLaunchKernelEx, p.config = &driverConfig)
    PLAY(RUNTIME, cudaLaunchKernel_v7000, RUNTIME_SHAPE(p), p.sharedMem = 9)
    PLAY(RUNTIME, cudaLaunchKernel_ptsz_v7000, RUNTIME_SHAPE(p), p.sharedMem = 9)
    PLAY(RUNTIME, cudaLaunchCooperativeKernel_v9000, RUNTIME_SHAPE(p), p.sharedMem = 9)
    PLAY(RUNTIME, cudaLaunchKernelExC_v11060, p.config = &runtimeConfig)

    PLAY(DRIVER, cuMemcpy, COPY(src, dst, ByteCount))
    PLAY(DRIVER, cuMemcpyAsync, COPY(src, dst, ByteCount), p.hStream = STREAM)
    PLAY(DRIVER, cuMemcpyHtoD_v2, COPY(srcHost, dstDevice, ByteCount))
    PLAY(DRIVER, cuMemcpyHtoDAsync_v2, COPY(srcHost, dstDevice, ByteCount), p.hStream = STREAM)
    PLAY(DRIVER, cuMemcpyDtoH_v2, COPY(srcDevice, dstHost, ByteCount))
    PLAY(DRIVER, cuMemcpyDtoHAsync_v2, COPY(srcDevice, dstHost, ByteCount), p.hStream = STREAM)
    PLAY(DRIVER, cuMemcpyDtoD_v2, COPY(srcDevice, dstDevice, ByteCount))
    PLAY(DRIVER, cuMemcpyDtoDAsync_v2, COPY(srcDevice, dstDevice, ByteCount), p.hStream = STREAM)
    PLAY(DRIVER, cuMemcpyPeer, COPY(srcDevice, dstDevice, ByteCount))
    PLAY(DRIVER, cuMemcpyPeerAsync, COPY(srcDevice, dstDevice, ByteCount), p.hStream = STREAM)
    PLAY(RUNTIME, cudaMemcpy_v3020, COPY(src, dst, count), p.kind = cudaMemcpyDeviceToHost)
    PLAY(RUNTIME, cudaMemcpyAsync_v3020, COPY(src, dst, count), p.kind = cudaMemcpyDefault, p.stream = STREAM)
    PLAY(RUNTIME, cudaMemcpyPeer_v4000, COPY(src, dst, count))
    PLAY(RUNTIME, cudaMemcpyPeerAsync_v4000, COPY(src, dst, count), p.stream = STREAM)

    PLAY(DRIVER, cuMemAlloc_v2, ALLOCATE(dptr, bytesize))
    PLAY(DRIVER, cuMemAllocManaged, ALLOCATE(dptr, bytesize))
    PLAY(DRIVER, cuMemAllocHost_v2, ALLOCATE(pp, bytesize))
    PLAY(DRIVER, cuMemHostAlloc, ALLOCATE(pp, bytesize))
    PLAY(DRIVER, cuMemAllocAsync, ALLOCATE(dptr, bytesize), p.hStream = STREAM)
    PLAY(DRIVER, cuMemAllocFromPoolAsync, ALLOCATE(dptr, bytesize), p.hStream = STREAM)
    PLAY(RUNTIME, cudaMalloc_v3020, ALLOCATE(devPtr, size))
    PLAY(RUNTIME, cudaMallocManaged_v6000, ALLOCATE(devPtr, size))
    PLAY(RUNTIME, cudaMallocHost_v3020, ALLOCATE(ptr, size))
    PLAY(RUNTIME, cudaHostAlloc_v3020, ALLOCATE(pHost, size))
    PLAY(RUNTIME, cudaMallocAsync_v11020, ALLOCATE(devPtr, size), p.hStream = STREAM)
    PLAY(RUNTIME, cudaMallocFromPoolAsync_v11020, ALLOCATE(ptr, size), p.stream = STREAM)

    PLAY(DRIVER, cuMemFree_v2, FREE(dptr))
    PLAY(DRIVER, cuMemFreeHost, FREE(p))
    PLAY(DRIVER, cuMemFreeAsync, FREE(dptr), p.hStream = STREAM)
    PLAY(RUNTIME, cudaFree_v3020, FREE(devPtr))
    PLAY(RUNTIME, cudaFreeHost_v3020, FREE(ptr))
    PLAY(RUNTIME, cudaFreeAsync_v11020, FREE(devPtr), p.hStream = STREAM)

    PLAY(DRIVER, cuLaunchKernelEx, p.config = nullptr)
    PLAY(DRIVER, cuMemsetD8Async, )
    PLAY(DRIVER, cuStreamSynchronize, )
    PLAY(DRIVER, cuCtxGetCurrent, )
}
