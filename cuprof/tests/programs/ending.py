"""Launches 80 kernels on the fake CUPTI, and at once ends in the way that is named."""

import ctypes
import os
import signal
import sys
import threading
import time


def normally():
    pass


def underscore_exit():
    os._exit(0)


def terminated():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(99)


def keyboard_interrupt():
    # Python ends by sending itself SIGINT, and runs no exit handler of C's.
    raise KeyboardInterrupt


def handler_passes_it_on():
    def handler(number, _frame):
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    signal.signal(signal.SIGTERM, handler)
    terminated()


def handler_is_taken_back():
    before = signal.signal(signal.SIGTERM, lambda *_: None)
    assert before == signal.SIG_DFL
    signal.signal(signal.SIGTERM, before)
    terminated()


def another_thread_exits_meanwhile():
    def watchdog():
        threads = os.listdir("/proc/self/task")
        os.kill(os.getpid(), signal.SIGTERM)
        # cuprof's threads end once it has the signal.
        while os.listdir("/proc/self/task") == threads:
            pass
        os._exit(0)

    threading.Thread(target=watchdog).start()
    time.sleep(99)


def signal_is_ignored():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.kill(os.getpid(), signal.SIGTERM)


# It is loaded first, or cuprof would prefer a real one among Python's packages.
cupti = ctypes.CDLL(os.environ["CUPTI_PATH"])
ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
for _ in range(80):
    cupti.fakeLaunch(b"kernel", ctypes.c_long(1000))
globals()[sys.argv[1]]()
