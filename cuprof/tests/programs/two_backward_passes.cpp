// A stand-in for libtorch_cpu.so, with the two functions that tell whose backward pass is running.
// Two threads wait in ranges that look alike, while one autograd thread takes turns at their nodes.

#include <cstdlib>
#include <future>
#include <thread>

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/prctl.h>

namespace at {
struct ThreadLocalState {
    ThreadLocalState();
    static void setThreadLocalState(const ThreadLocalState &);
};
ThreadLocalState::ThreadLocalState() {}
void ThreadLocalState::setThreadLocalState(const ThreadLocalState &) {}
}  // namespace at
using State = at::ThreadLocalState;

static void launch(int count) {
    void *function = dlsym(dlopen(getenv("CUPTI_PATH"), RTLD_NOW), "fakeLaunch");
    while (count--) reinterpret_cast<void (*)(const char *, long)>(function)("node", 9);
}

template <class Node> static void run(const State &pass, Node node) {
    State before;
    State::setThreadLocalState(pass), node(), State::setThreadLocalState(before);
}

// Python looks this function up as it imports `torch._C`.
extern "C" void PyInit__C() {}

// The range `A` gets 10 kernels, and `B` gets 70.
extern "C" void train() {
    std::promise<const State *> passes[2];
    std::promise<void> done;
    auto trainer = [&, isDone = done.get_future().share()](int number) {
        nvtxRangePushA(number ? "B" : "A");
        State pass;
        passes[number].set_value(&pass), isDone.wait();
        nvtxRangePop();
    };
    std::thread first(trainer, 0), second(trainer, 1);
    std::thread([&] {
        prctl(PR_SET_NAME, "pt_autograd_0");
        const State &a = *passes[0].get_future().get(), &b = *passes[1].get_future().get();
        for (int round = 0; round < 10; round++) {
            run(a, [] { launch(1); });
            // This node starts a pass of its own, as a checkpoint does, and goes on after that.
            run(b, [&] {
                State inner;
                run(a, [] {}), run(inner, [] { launch(3); }), run(a, [] {}), launch(4);
            });
        }
    }).join();
    done.set_value(), first.join(), second.join();
}
