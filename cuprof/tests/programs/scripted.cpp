// A program for the fake CUPTI. It does what its arguments say, one after the other.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <thread>

#include <dlfcn.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

template <class... Arguments> void call(const char *variable, const char *function, Arguments... arguments) {
    void *library = dlopen(getenv(variable), RTLD_NOW);
    reinterpret_cast<void (*)(Arguments...)>(dlsym(library, function))(arguments...);
}

// As cuInit does.
void initialize() { call("CUDA_INJECTION64_PATH", "InitializeInjection"), call("CUPTI_PATH", "fakeCudaHasStarted"); }

void launch(const char *name, long nanoseconds) { call("CUPTI_PATH", "fakeLaunch", name, nanoseconds); }

void say(const std::string &line) { puts(line.c_str()), fflush(stdout); }

sighandler_t olderHandler;
std::atomic<bool> isHandled;
void handle(int signal) {
    if (olderHandler != SIG_DFL) olderHandler(signal);
    write(1, "handled\n", 8);
    isHandled = true;
}

// As many libraries' handlers do, it cleans up and then does what would have happened without it.
void handleAndChain(int number) {
    if (olderHandler != SIG_DFL) return olderHandler(number);
    signal(number, SIG_DFL), raise(number);
}

// The loader stores this address, and not in the table that calls go through.
auto *volatile storedSignal = signal;

void expectDefault(int number) {
    struct sigaction action;
    sigaction(number, nullptr, &action);
    // A library that is loaded now looks the function up afresh.
    auto lookedUp = reinterpret_cast<decltype(&signal)>(dlsym(RTLD_DEFAULT, "signal"));
    for (auto handler : {action.sa_handler, signal(number, SIG_DFL), sysv_signal(number, SIG_DFL), lookedUp(number, SIG_DFL), storedSignal(number, SIG_DFL)})
        if (handler != SIG_DFL) abort();
}

void pushInDomain(const char *domain, const char *name) {
    nvtxEventAttributes_t event{NVTX_VERSION, sizeof event};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = name;
    nvtxDomainRangePushEx(nvtxDomainCreateA(domain), &event);
}

// As XLA does, it creates its domain once, and takes a null handle to mean that there is no NVTX tool.
void showXlaDomain() {
    static nvtxDomainHandle_t domain = nvtxDomainCreateA("TSL");
    say(domain ? "tool" : "none");
}

// Each way in which a payload names a range, with one kernel in each range.
void payloadRanges() {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("lib");
    struct Payload {
        char text[6];
        const char *pointer;
        nvtxStringHandle_t handle;
    } payload{{'i', 'n', 'l', 'i', 'n', 'e'}, "pointer", nvtxDomainRegisterStringA(domain, "registered")};
    constexpr uint64_t Message = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
    nvtxPayloadSchemaEntry_t messages[] = {
        {Message, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, "", "", sizeof payload.text},
        {Message | NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED,
         NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8, "", "", 0, offsetof(Payload, pointer)},
        {Message, NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, "", "", 0, offsetof(Payload, handle)},
        // This one is in a union, and the payload holds another member.
        {Message | NVTX_PAYLOAD_ENTRY_FLAG_POINTER, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING},
    };
    for (auto &message : messages) {
        nvtxPayloadSchemaEntry_t entries[] = {message, {}};
        nvtxPayloadSchemaAttr_t schema{NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES, "schema"};
        schema.fieldMask |= NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE;
        schema.type = &message == &messages[3] ? NVTX_PAYLOAD_SCHEMA_TYPE_UNION : NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
        schema.entries = entries;
        nvtxPayloadData_t data{nvtxPayloadSchemaRegister(domain, &schema), sizeof payload, &payload};
        nvtxRangePushPayload(domain, &data, 1), launch("a", 9), nvtxDomainRangePop(domain);
        nvtxRangeId_t id = nvtxRangeStartPayload(domain, &data, 1);
        launch("a", 9), nvtxRangeEndPayload(domain, id, nullptr, 0), launch("a", 9);
    }
}

// It names the stream that the fake's kernels run on. NVTX's own header for this needs CUDA's.
void nameStream(const char *name) {
    nvtxInitialize(nullptr);
    auto function = reinterpret_cast<void (*)(uintptr_t, const char *)>(nvtxGlobals_v3.nvtxNameCudaStreamA_impl_fnptr);
    if (function) function(0, name);
}

// The program keeps this address once it has looked it up.
int (*storedSubscribe)(void **, void (*)(), void *);
void lookUpSubscribe() {
    storedSubscribe = reinterpret_cast<decltype(storedSubscribe)>(dlsym(dlopen(getenv("CUPTI_PATH"), RTLD_NOW), "cuptiSubscribe"));
}

// It prints CUPTI's answer.
void subscribe() {
    void *handle;
    if (!storedSubscribe) lookUpSubscribe();
    say(std::to_string(storedSubscribe(&handle, [] {}, nullptr)));
}

// Each of NVTX's ways to give a name, with one kernel in each range.
void allOfNvtx() {
    nvtxNameOsThreadA(gettid(), "main"), nvtxNameOsThreadW(gettid(), L"main");
    nvtxDomainHandle_t domain = nvtxDomainCreateA("lib"), wide = nvtxDomainCreateW(L"wide");
    nvtxEventAttributes_t event{NVTX_VERSION, sizeof event};
    nvtxMarkA(nullptr), nvtxMarkW(nullptr), nvtxMarkEx(&event), nvtxDomainMarkEx(domain, nullptr);
    auto work = [] { launch("a", 9); };
    if (nvtxRangePop() >= 0 || nvtxRangePushW(L"wide \u00e9") != 0) abort();
    work(), nvtxRangePop();

    nvtxRangeId_t id = nvtxRangeStartA("started");
    work(), std::thread(nvtxRangeEnd, id).join();
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = "no domain";
    nvtxDomainRangePushEx(nullptr, &event), work(), nvtxRangePop();
    event.messageType = NVTX_MESSAGE_TYPE_UNICODE, event.message.unicode = L"unicode";
    id = nvtxDomainRangeStartEx(wide, &event), work(), nvtxDomainRangeEnd(wide, id);
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    // Each domain has a stack of its own.
    nvtxRangePushA("empty"), nvtxDomainRangePushEx(domain, &event), nvtxRangePop();
    work(), nvtxDomainRangePop(domain), work();
}

// Children that use NVTX, forked while another thread does.
void forkUnderFire() {
    std::atomic<bool> isDone = false;
    std::thread other([&] { while (!isDone) nvtxRangePop(); });
    for (int i = 0; i < 100; i++, wait(nullptr))
        if (!fork()) nvtxMarkA("child"), _exit(0);
    isDone = true, other.join();
}

// Runs `handler` after each few milliseconds of work, wherever the program is.
void interruptWith(sighandler_t handler) {
    itimerval timer{{0, 5000}, {0, 5000}};
    signal(SIGPROF, handler), setitimer(ITIMER_PROF, &timer, nullptr);
}

void useRegistry() { nvtxRangeEnd(nvtxRangeStartA("busy")), nvtxDomainCreateA("busy"); }

void forkAndWait() {
    int status;
    if (!fork()) _exit(0);
    if (wait(&status) < 0 || status) abort();
}

// It forks while a handler of its own needs NVTX. Its fork handlers are older than cuprof's, so they run between those.
void forkWithHandler(const std::string &kind) {
    static std::mutex mutex;
    static std::atomic<int> forks;
    alarm(30);
    if (kind == "lock") pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    if (kind == "prepare") pthread_atfork(useRegistry, useRegistry, nullptr);
    if (kind == "child") pthread_atfork(nullptr, nullptr, [] { alarm(30), useRegistry(), nvtxMarkA("child"); });
    nvtxMarkA("first");
    if (kind == "signal") {
        interruptWith([](int) { forkAndWait(), forks++; });
        while (forks < 20) useRegistry();
        signal(SIGPROF, SIG_IGN);
        return;
    }
    std::thread other([] {
        for (; forks < 100; usleep(1)) {
            std::lock_guard<std::mutex> guard(mutex);
            for (int i = 0; i < 20; i++) useRegistry();
        }
    });
    for (; forks < 100; forks++) forkAndWait();
    other.join();
}

// As the thread ends, the destructor of a key launches a kernel and pops a range.
void popAtThreadExit() {
    pthread_key_t key;
    pthread_key_create(&key, [](void *) {
        launch("late", 9);
        if (nvtxRangePop() < 0) abort();
    });
    pthread_setspecific(key, "");
}

// A signal handler ends the program while an NVTX call holds its lock. cuprof allocates under the
// lock as its queues grow, and the program's `realloc` raises the signal there.
thread_local bool raisesInRealloc;
extern "C" void *__libc_realloc(void *, size_t);
extern "C" void *realloc(void *memory, size_t size) noexcept {
    if (raisesInRealloc && size > 4096) raisesInRealloc = false, raise(SIGUSR1);
    return __libc_realloc(memory, size);
}

void endInsideNvtx(const std::string &function, const char *how) {
    static std::string ending = how;
    alarm(30);
    atexit([] { nvtxRangePop(), useRegistry(); });
    signal(SIGUSR1, [](int) {
        // The agent's thread has time to start waiting for the lock.
        usleep(200'000);
        if (ending == "exec") execlp("true", "true", nullptr);
        ending == "exit" ? exit(0) : _exit(0);
    });
    for (raisesInRealloc = true;;)
        if (function == "push") nvtxRangePushA("busy"), nvtxRangePop();
        else useRegistry();
}

// A payload names a range that has one kernel. Its only entry is a string with these flags and this length.
void payloadString(uint64_t flags, uint64_t length, const std::string &form) {
    union {
        char text[8];
        const char *pointer;
        size_t offset;
    } payload{"text"};
    if (form == "pointer") payload.pointer = "text";
    if (form == "offset") payload.offset = 'A';
    nvtxPayloadSchemaEntry_t entries[] = {{NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE | flags, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, "", "", length}, {}};
    nvtxPayloadSchemaAttr_t schema{NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES, "schema"};
    schema.fieldMask |= NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE;
    schema.type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC, schema.entries = entries;
    nvtxPayloadData_t data{nvtxPayloadSchemaRegister(nullptr, &schema), sizeof payload, &payload};
    nvtxRangePushPayload(nullptr, &data, 1), launch("a", 9), nvtxRangePop();
}

// Another thread goes from one launch of a graph straight into the next.
std::atomic<bool> isReplaying;
std::thread *replayer;
void replay(long milliseconds) {
    isReplaying = true;
    replayer = new std::thread([=] { while (isReplaying) call("CUPTI_PATH", "fakeLingerInGraphLaunch", milliseconds); });
    usleep(50'000);
}

// What it sends itself has to arrive, and nothing else.
void reuseDescriptors() {
    int ends[2];
    char bytes[99];
    for (int descriptor = 3; descriptor < 99; descriptor++) close(descriptor);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    for (int end : ends) write(end, "hello", 5);
    usleep(1'000'000);
    for (int end : ends)
        if (recv(end, bytes, sizeof bytes, MSG_DONTWAIT) != 5) abort();
}

// Has `function` run `file` as a shell that prints its arguments, and a variable. It prints the error if that fails.
void execWith(const std::string &function, const char *file) {
    const char *script = "echo $0 $* $WORD", *list[] = {"sh", "-c", script, "a", "b", "c", "d", "e", nullptr}, *own[] = {"WORD=given", nullptr};
    auto arguments = const_cast<char **>(list), variables = const_cast<char **>(own);
    setenv("WORD", "inherited", true);
    if (function == "execv") execv(file, arguments);
    if (function == "execve") execve(file, arguments, variables);
    if (function == "execvp") execvp(file, arguments);
    if (function == "execvpe") execvpe(file, arguments, variables);
    if (function == "fexecve") fexecve(open(file, O_RDONLY), arguments, variables);
    if (function == "execveat") execveat(AT_FDCWD, file, arguments, variables, 0);
    if (function == "execl") execl(file, "sh", "-c", script, "a", "b", "c", "d", "e", nullptr);
    if (function == "execle") execle(file, "sh", "-c", script, "a", "b", "c", "d", "e", nullptr, variables);
    if (function == "execlp") execlp(file, "sh", "-c", script, "a", "b", "c", "d", "e", nullptr);
    say(strerror(errno));
}

nvtxRangeId_t startedRange;
long launchesAtExit;

// Follows the words after `words` up to the last, or up to a "join", and leaves `words` there.
void follow(char **&words) {
    auto next = [&] { return *++words; };
    auto number = [&] { return atol(next()); };
    while (next()) {
        std::string word = *words;
        if (word == "join") return;
        else if (word == "thread") std::thread(follow, std::ref(words)).join();
        else if (word == "init") initialize();
        else if (word == "init-on-a-thread") std::thread(initialize).join();
        else if (word == "all-of-nvtx") allOfNvtx();
        else if (word == "fork-under-fire") forkUnderFire();
        else if (word == "fork-with-handler") forkWithHandler(next());
        else if (word == "pop-at-thread-exit") popAtThreadExit();
        else if (word == "end-inside-nvtx") endInsideNvtx(words[1], words[2]);
        else if (word == "payload-string") payloadString(atol(words[1]), atol(words[2]), words[3]), words += 3;
        else if (word == "push") nvtxRangePushA(next());
        else if (word == "pop") nvtxRangePop();
        else if (word == "push-in") pushInDomain(words[1], words[2]), words += 2;
        else if (word == "show-xla-domain") showXlaDomain();
        else if (word == "pop-payload") nvtxRangePopPayload(nvtxDomainCreateA(next()), nullptr, 0);
        else if (word == "payload-ranges") payloadRanges();
        else if (word == "start-range") startedRange = nvtxRangeStartA(next());
        else if (word == "end-range") nvtxRangeEnd(startedRange);
        else if (word == "marks") for (long count = number(); count--;) nvtxMarkA("mark");
        else if (word == "name-thread") nvtxNameOsThreadA(gettid(), next());
        else if (word == "name-thread-for-system") prctl(PR_SET_NAME, next());
        else if (word == "name-stream") nameStream(next());
        else if (word == "subscribe") subscribe();
        else if (word == "look-up-subscribe") lookUpSubscribe();
        else if (word == "trace-kernels") call("CUPTI_PATH", "cuptiActivityEnable", 10);
        else if (word == "conditional-node") call("CUPTI_PATH", "fakeCreateNode", 13L);
        else if (word == "ignore") signal(number(), SIG_IGN);
        else if (word == "cancel-self") pthread_cancel(pthread_self());
        else if (word == "spin") for (;;) isHandled.load();
        else if (word == "close-output") close(1);
        else if (word == "load") dlopen(next(), RTLD_NOW);
        else if (word == "call") reinterpret_cast<void (*)()>(dlsym(dlopen(words[1], RTLD_NOW), words[2]))(), words += 2;
        else if (word == "import-proton") reinterpret_cast<void (*)()>(dlsym(dlopen("./libproton.so", RTLD_NOW), "PyInit_libproton"))();
        else if (word == "hold-lock-until-interrupted") call("CUPTI_PATH", "fakeHoldLockUntilInterrupted");
        else if (word == "memory") call("CUPTI_PATH", "fakeMemory", next());
        else if (word == "host-function") call("CUPTI_PATH", "fakeHostFunction");
        else if (word == "launch-at-exit") launchesAtExit = number(), atexit([] { while (launchesAtExit--) launch("late", 9); });
        else if (word == "quick_exit") quick_exit(number());
        else if (word == "chain") olderHandler = signal(number(), handleAndChain);
        else if (word == "start" || word == "stop") call("CUPTI_PATH", "fakeProfilerCall", word == "start");
        else if (word == "capture" || word == "end-capture") call("CUPTI_PATH", "fakeCapture", word == "capture");
        else if (word == "launch-aside") std::thread(launch, next(), 9).detach();
        else if (word == "stop-in-a-call") call("CUPTI_PATH", "fakeStopInACall");
        else if (word == "unhook") call("CUPTI_PATH", "fakeUnhookFunctions");
        else if (word == "expect-one-by-one") call("CUPTI_PATH", "fakeExpectOneByOne");
        else if (word == "graph") call("CUPTI_PATH", "fakeLaunchWholeGraph");
        else if (word == "loop") call("CUPTI_PATH", "fakeLaunchLoop", number());
        else if (word == "replay") replay(number());
        else if (word == "end-replay") isReplaying = false, replayer->join();
        else if (word == "expect-subscriber") call("CUPTI_PATH", "fakeExpectSubscriber", number() != 0);
        else if (word == "hold") call("CUPTI_PATH", "fakeHoldBuffer");
        else if (word == "leftovers") call("CUPTI_PATH", "fakeLeftovers", number());
        else if (word == "blocks") call("CUPTI_PATH", "fakeBlocks", number());
        else if (word == "launch-after-each-kind") call("CUPTI_PATH", "fakeLaunchAfterEachKind");
        else if (word == "take-over") call("CUPTI_PATH", "fakeTakeOver");
        else if (word == "drop") call("CUPTI_PATH", "fakeDrop", number());
        else if (word == "map") mmap(nullptr, 1, PROT_READ, MAP_SHARED, open(next(), O_RDONLY | O_CREAT, 0600), 0);
        else if (word == "open") open(next(), O_RDONLY | O_CREAT, 0600);
        else if (word == "say") say(next());
        else if (word == "pid") say(std::to_string(getpid()));
        else if (word == "sleep") usleep(1000 * number());
        else if (word == "read") getchar();
        else if (word == "exit") exit(number());
        else if (word == "_exit") _exit(number());
        else if (word == "_Exit") _Exit(number());
        else if (word == "expect-default") expectDefault(number());
        else if (word == "reuse-descriptors") reuseDescriptors();
        else if (word == "exec") execlp("true", "true", nullptr);
        else if (word == "exec-with") execWith(words[1], words[2]), words += 2;
        else if (word == "exec-self-bare") execve("/proc/self/exe", words, nullptr);
        else if (word == "raise") raise(number());
        else if (word == "handle") olderHandler = signal(number(), handle);
        else if (word == "until-handled") while (!isHandled) usleep(1000);
        else if (word == "wait") wait(nullptr);
        else if (word == "launch") {  // COUNT NAME NANOSECONDS
            long count = number();
            const char *name = next();
            for (long nanoseconds = number(); count--;) launch(name, nanoseconds);
        } else if (word == "fork") {  // The child does what follows, and the parent goes on after "parent".
            if (fork()) while (std::string(next()) != "parent");
        } else abort();
    }
}

int main(int, char **words) { follow(words); }
