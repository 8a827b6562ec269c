// A program with a profiler of its own. It declares what it needs, so it builds with no headers.
//
//   own_profiler two-copies FIRST SECOND   shows whether the first CUPTI can make way for a second
//   own_profiler before|after CUPTI        profiles itself, from before or after CUDA's start
//   own_profiler traces-before CUPTI       traces kernels from before it, and does not subscribe
//   own_profiler copies-before CUPTI       does the same with copies alone
//   own_profiler waits-before CUPTI        registers its buffer callbacks before it, and enables nothing
//   own_profiler enables-before CUPTI      enables memsets before it, and registers its buffer callbacks after
//   own_profiler ids-before CUPTI          chooses the system's thread ids before it, and subscribes after
//   own_profiler stored CUPTI              looks up cuptiSubscribe before it, and calls that after
//   own_profiler never CUPTI               only loads CUPTI before CUDA starts
//
// It prints what CUPTI answered. It exits with 4 if its profiler has lost its records or its settings.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *load(const char *path) { return dlopen(path, RTLD_NOW); }

static void nothing(void) {}

static void giveBuffer(void **buffer, size_t *size, size_t *maxRecords) { *buffer = malloc(*size = 1 << 16), *maxRecords = 0; }

static size_t bytesOfRecords;

static void takeBuffer(void *context, unsigned stream, void *buffer, size_t size, size_t used) { bytesOfRecords += used, free(buffer); }

static int subscribe(void *cupti, void **handle) {
    int (*function)(void **, void (*)(void), void *) = dlsym(cupti, "cuptiSubscribe");
    return function(handle, nothing, NULL);
}

static int profile(const char *path) {
    void *cupti = load(path), *handle;
    int (*registerCallbacks)(void (*)(void), void (*)(void)) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    int status = subscribe(cupti, &handle);
    return status ? status : registerCallbacks(nothing, nothing);
}

static void startCuda(void) { ((int (*)(unsigned))dlsym(load("libcuda.so.1"), "cuInit"))(0); }

static int clearMemory(void) {
    void *driver = load("libcuda.so.1"), *context, *memory;
    return ((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0) ||
           ((int (*)(void *))dlsym(driver, "cuCtxSetCurrent"))(context) ||
           ((int (*)(void **, size_t))dlsym(driver, "cuMemAlloc_v2"))(&memory, 4096) ||
           ((int (*)(void *, char, size_t))dlsym(driver, "cuMemsetD8_v2"))(memory, 0, 4096) ||
           ((int (*)(void))dlsym(driver, "cuCtxSynchronize"))();
}

int main(int count, char **words) {
    int status;
    if (count == 4 && !strcmp(words[1], "two-copies")) {
        void *first = load(words[2]), *handle;
        startCuda();
        if (subscribe(first, &handle)) return 3;
        if (((int (*)(void *))dlsym(first, "cuptiUnsubscribe"))(handle)) return 3;
        if (((int (*)(void))dlsym(first, "cuptiFinalize"))()) return 3;
        dlclose(first);
        status = profile(words[3]);
    } else if (count == 3 && !strcmp(words[1], "before")) {
        status = profile(words[2]);
        startCuda();
    } else if (count == 3 && (!strcmp(words[1], "traces-before") || !strcmp(words[1], "copies-before"))) {
        const int concurrentKernels = 10, copies = 1;
        const int kind = strcmp(words[1], "traces-before") ? copies : concurrentKernels;
        void *cupti = load(words[2]);
        int (*registerCallbacks)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
        status = registerCallbacks(giveBuffer, nothing);
        status |= ((int (*)(int))dlsym(cupti, "cuptiActivityEnable"))(kind);
        startCuda();
    } else if (count == 3 && !strcmp(words[1], "waits-before")) {
        int (*registerCallbacks)(void *, void *) = dlsym(load(words[2]), "cuptiActivityRegisterCallbacks");
        status = registerCallbacks(giveBuffer, nothing);
        startCuda();
    } else if (count == 3 && !strcmp(words[1], "enables-before")) {
        const int memsets = 2, forced = 1;
        void *cupti = load(words[2]);
        status = ((int (*)(int))dlsym(cupti, "cuptiActivityEnable"))(memsets);
        startCuda();
        status |= ((int (*)(void *, void *))dlsym(cupti, "cuptiActivityRegisterCallbacks"))(giveBuffer, takeBuffer);
        if (clearMemory()) return 3;
        status |= ((int (*)(unsigned))dlsym(cupti, "cuptiActivityFlushAll"))(forced);
        if (!bytesOfRecords) return 4;
    } else if (count == 3 && !strcmp(words[1], "ids-before")) {
        const int systemIds = 1;
        int ids;
        void *cupti = load(words[2]);
        status = ((int (*)(int))dlsym(cupti, "cuptiSetThreadIdType"))(systemIds);
        startCuda();
        status |= profile(words[2]);
        status |= ((int (*)(int *))dlsym(cupti, "cuptiGetThreadIdType"))(&ids);
        if (ids != systemIds) return 4;
    } else if (count == 3 && !strcmp(words[1], "after")) {
        startCuda();
        status = profile(words[2]);
        // A program whose profiler is refused goes on with its work.
        if (status && clearMemory()) return 3;
    } else if (count == 3 && !strcmp(words[1], "stored")) {
        void *handle;
        int (*stored)(void **, void (*)(void), void *) = dlsym(load(words[2]), "cuptiSubscribe");
        startCuda();
        status = stored(&handle, nothing, NULL);
    } else if (count == 3 && !strcmp(words[1], "never")) {
        status = !load(words[2]);
        startCuda();
    } else {
        return 2;
    }
    printf("%d\n", status);
}
