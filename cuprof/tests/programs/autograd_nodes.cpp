// A stand-in for libtorch_cpu.so, with the functions that number and run the nodes of a backward pass.

#include <cstdint>
#include <cstdlib>

#include <dlfcn.h>

uint64_t nextNumber() asm("_ZN2at15sequence_number17get_and_incrementEv");
uint64_t threadNumber() asm("_ZN2at14RecordFunction15currentThreadIdEv");
void runNode(void *, void *, uint64_t *node, void *, void *) asm(
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
    "11InputBufferERKS2_INS0_10ReadyQueueEE");

static uint64_t nodes[2][8], nodeCount;

uint64_t nextNumber() { return 100 + nodeCount++; }
uint64_t threadNumber() { return 1; }
void runNode(void *, void *, uint64_t *, void *, void *) {
    void *launch = dlsym(dlopen(getenv("CUPTI_PATH"), RTLD_NOW), "fakeEnqueue");
    reinterpret_cast<void (*)(const char *, long)>(launch)("gradient", 1000);
}

// A node that is held by `shared_ptr` points to itself. One that is held by `intrusive_ptr` has its
// counts there, and a base class that is one word shorter.
extern "C" void createNode(bool isShared) {
    uint64_t *node = nodes[nodeCount], *fields = node + (isShared ? 3 : 2);
    node[1] = isShared ? reinterpret_cast<uint64_t>(node) : 1;
    fields[0] = nextNumber();
    fields[3] = threadNumber();
}

extern "C" void backward() {
    for (uint64_t *node : nodes) runNode(nullptr, nullptr, node, nullptr, nullptr);
}
