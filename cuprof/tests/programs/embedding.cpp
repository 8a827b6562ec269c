// Does what a program that embeds Python may do. Python loads this library, and holds the GIL.

#include <cstring>
#include <future>
#include <thread>

extern "C" {

void *PyInterpreterState_Get();
void *PyThreadState_New(void *interpreter);
void PyThreadState_Clear(void *state);
void PyThreadState_Delete(void *state);

struct Allocator {
    void *context, *malloc, *calloc, *realloc;
    void (*free)(void *context, void *address);
};
void PyMem_GetAllocator(int domain, Allocator *);
void PyMem_SetAllocator(int domain, Allocator *);

// The state's memory stays allocated, so that the test can overwrite it without harming the heap.
static void deleteWithoutFreeing(void *state) {
    const int RAW_DOMAIN = 0;
    Allocator usual, leaking;
    PyMem_GetAllocator(RAW_DOMAIN, &usual);
    leaking = usual;
    leaking.free = [](void *, void *) {};
    PyMem_SetAllocator(RAW_DOMAIN, &leaking);
    PyThreadState_Clear(state);
    PyThreadState_Delete(state);
    PyMem_SetAllocator(RAW_DOMAIN, &usual);
}

// A thread makes its first state, and launches after another thread has deleted that state. By then
// other data has overwritten the state's first `bytes`.
void launchWithDeletedState(void (*launch)(const char *, long), size_t bytes) {
    std::promise<void *> made;
    std::promise<void> deleted;
    std::thread thread([&, interpreter = PyInterpreterState_Get()] {
        made.set_value(PyThreadState_New(interpreter));
        deleted.get_future().wait();
        launch("stateless", 1000);
    });
    void *state = made.get_future().get();
    deleteWithoutFreeing(state);
    memset(state, 'A', bytes);
    deleted.set_value();
    thread.join();
}

void launchOnAnotherThread(void (*launch)(const char *, long)) { std::thread(launch, "helper", 1000).join(); }
}
