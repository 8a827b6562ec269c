"""Launches kernels on the fake CUPTI, from the kind of Python code that is named.

Each kernel's name is the stack that Python itself gives for its launch. A comment that starts with
"mark:" lets a test find its line.
"""

import asyncio
import ctypes
import os
import sys
import threading
import time

fake = ctypes.CDLL(os.environ["CUPTI_PATH"])

# A test may have compiled a library. Its functions are called with the GIL held.
library = ctypes.PyDLL("./library.so") if os.path.exists("library.so") else None


def enqueue(name, microseconds=1):
    fake.fakeEnqueue(name.encode(), 1000 * microseconds)  # mark: enqueue


def launch():
    frames, frame = [], sys._getframe(1)
    while frame:
        frames.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    enqueue("|".join(reversed(frames)))


class Block:
    def forward(self):
        launch()


class Built:
    def __init__(self):
        launch()


def generator():
    yield launch()
    yield from (launch() for _ in range(2))


async def coroutine():
    await asyncio.sleep(0)
    launch()


def kinds_of_code():
    Block().forward()
    list(generator())
    asyncio.run(coroutine())
    # This call goes through C, which leaves an entry frame.
    sorted([1], key=lambda _: launch())
    try:
        raise ValueError
    except ValueError:
        launch()
    for _ in range(200):
        # By the end, the interpreter has specialized the loop.
        print(
            end="",
            flush=launch(),
        )
        Built()
    for file in ["café.py", "模型.py", "🐍.py"]:
        far_apart = "for _ in 'ab':\n" + "\n" * 700 + " launch()\n" + " x = 1\n" * 400
        exec(compile(far_apart + "launch()", file, "exec"), globals())  # noqa: S102


def subclasses():
    """One method is called from one line, for two classes."""
    for name in ["First", "Second"]:
        type(name, (Block,), {})().forward()


def reused_code():
    """Each code object is freed at once, so the next gets its address."""
    for number in range(300):
        code = compile(
            "\n" * (number % 7) + "launch()", f"made{number % 50}.py", "exec"
        )
        exec(code)  # noqa: S102
        del code


def many_threads():
    barrier = threading.Barrier(100)

    def work(depth):
        if depth:
            return work(depth - 1)
        barrier.wait()
        for _ in range(20):
            launch()
            time.sleep(0.005)

    threads = [threading.Thread(target=work, args=[n % 10]) for n in range(100)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def deep_recursion():
    def recurse(depth):
        if depth % 100 == 0:
            enqueue("deep")
        if depth:
            recurse(depth - 1)
        else:
            time.sleep(0.1)

    sys.setrecursionlimit(20_000)
    threading.stack_size(256 << 20)
    thread = threading.Thread(target=recurse, args=[9999])
    thread.start()
    thread.join()


def endless_code():
    """Prints the MiB that the process holds after each third of the work."""
    for third in range(3):
        for number in range(40_000):
            exec(compile("enqueue('made')", f"<made {third} {number}>", "exec"))  # noqa: S102
        time.sleep(1)
        with open("/proc/self/statm") as statm:
            print(int(statm.read().split()[1]) >> 8)


def shutting_down():
    class LaunchesAtExit:
        def __del__(self, launch=fake.fakeEnqueue):
            launch(b"at exit", 9)

    def forever():
        while True:
            enqueue("daemon")
            time.sleep(0)

    sys.keeps = LaunchesAtExit()
    for _ in range(8):
        threading.Thread(target=forever, daemon=True).start()
    time.sleep(0.1)


def deleted_states():
    for overwritten_bytes in [0, 24, 100, 264]:
        library.launchWithDeletedState(fake.fakeEnqueue, overwritten_bytes)


def backward_pass():
    library.createNode(True)  # mark: shared node
    library.createNode(False)  # mark: intrusive node
    library.backward()  # mark: backward


def other_thread():
    """A thread with no Python launches, while this one waits for it."""
    enqueue("first")
    library.launchOnAnotherThread(fake.fakeEnqueue)  # mark: join


def training():
    for _ in range(30):
        time.sleep(0.03)  # mark: load
        enqueue("forward", 2000)
        enqueue("loss", 100)
        enqueue("sgd", 500)
        fake.fakeSynchronize()  # mark: wait


def graph():
    fake.fakeCaptureNode()  # mark: first node
    fake.fakeCaptureNode()  # mark: second node
    fake.fakeInstantiate()  # mark: instantiate
    time.sleep(float(sys.argv[2]))
    for _ in range(10):
        fake.fakeReplay()


def memory():
    fake.fakeAllocate(1, 100)  # mark: freed early
    fake.fakeAllocate(1, -100)
    for address in range(2, 6):
        fake.fakeAllocate(address, 30)  # mark: kept
    fake.fakeAllocate(6, 10)  # mark: at the peak
    fake.fakeAllocate(6, -10)
    enqueue("work")


start_cuda = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection
if "--start-on-a-thread" in sys.argv:
    starter = threading.Thread(target=start_cuda)
    starter.start()
    starter.join()
    time.sleep(0.2)
else:
    start_cuda()
globals()[sys.argv[1]]()
