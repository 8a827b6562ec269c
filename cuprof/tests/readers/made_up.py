"""Writes recordings that no program would give, by the book's page on the format alone."""

import json
import struct
import zlib

HOSTILE_NAMES = [
    'a "quoted", name\\',
    "</script><img src=x onerror='document.title=1'><!--",
    "bell\a, line\nand \x1b[2J\x9b\u202e",
    "a;=1+1;b \ufffd",
    "=1+1",
    " +1+1",
    "-1+1",
    "@SUM(1,1)",
    "'already",
]
H100 = {
    "id": 0,
    "name": "H100",
    "uuid": "",
    "compute_capability": [9, 0],
    "memory_bytes": 0,
    "memory_bytes_per_second": 0,
    "sms": 132,
    "warps_per_sm": 64,
    "blocks_per_sm": 32,
    "registers_per_sm": 65536,
    "shared_bytes_per_sm": 228 << 10,
}


def unsigned(*numbers):
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def signed(number):
    return unsigned(2 * number if number >= 0 else -2 * number - 1)


def string(text):
    return unsigned(len(text.encode())) + text.encode()


def block(kind, process, earliest, plain):
    packed = zlib.compress(plain, 1, wbits=-15)
    fields = kind, process, earliest, len(packed), zlib.crc32(packed)
    header = b"\xb1ock" + struct.pack("<IIQII", *fields)
    return header + struct.pack("<I", zlib.crc32(header)) + packed


def notes(process, *notes):
    return block(1, process, 0, json.dumps(notes).encode())


def on_another_host(recording, host):
    """Returns the bytes of the recording, as if that host had made it. Its first block describes the run."""
    start = recording.index(b"\xb1ock")
    (length,) = struct.unpack_from("<I", recording, start + 20)
    end = start + 32 + length
    (note,) = json.loads(zlib.decompress(recording[start + 32 : end], wbits=-15))
    note["host"] = host
    return recording[:start] + notes(0, note) + recording[end:]


class Story:
    """One process. Times are nanoseconds, and an end of None is unknown."""

    def __init__(
        self, pid=100, host="host", command="program", started=0, launch="launch"
    ):
        self.launch_name = launch
        self.run = {"host": host, "command": command, "started": started}
        self.identity = {"pid": pid, "command": command}
        self.dropped = 0
        self.names, self.events, self.id = {}, [], 0

    def name(self, text):
        return self.names.setdefault(text, len(self.names))

    def add(self, start, end, detail):
        self.events.append((start, end, self.id, detail))
        return self

    def launch(self, start, end, thread=100):
        self.id += 1
        return self.add(start, end, unsigned(0, self.name(self.launch_name), 1, thread))

    def kernel(self, name, start, end, stream=7):
        """It is of the latest launch."""
        size = [10, 2, 1, 256, 1, 1]
        task = unsigned(0, self.name(name), *size, 64, 1024, 0)
        return self.add(start, end, unsigned(1, 0, stream, 0) + task)

    def label(self, variant, text, time, thread):
        return self.add(time, time, unsigned(variant, thread, 0) + string(text))

    def range(self, text, start, end, thread=100):
        self.id += 1
        return self.label(4, text, start, thread).add(end, end, unsigned(5))

    def mark(self, text, time, thread=100):
        return self.label(6, text, time, thread)

    def name_thread(self, text, time, thread=100):
        return self.label(7, text, time, thread)

    def save(self, path, repeats=1):
        """Each repeat follows the one before, in a block of its own."""
        details, ids, starts, durations = [], [], [], []
        last_id = last_end = 0
        for start, end, id, detail in self.events:
            details.append(detail)
            ids.append(signed(id - last_id))
            starts.append(signed(start - last_end))
            durations.append(unsigned(0 if end is None else end - start + 1))
            last_id, last_end = id, start if end is None else end
        first_start, _, first_id, _ = self.events[0]
        earliest = min(event[0] for event in self.events)

        with open(path, "wb") as file:
            file.write(b"CUPROF\r\n\1\0\0\0")
            run = {"note": "run", "cuprof": "", "api": "launch", **self.run}
            file.write(notes(0, run))
            names = [
                {"note": "name", "id": i, "text": t} for t, i in self.names.items()
            ]
            identity = {"note": "process", **self.identity}
            window = {"note": "window_start", "time": 0}
            file.write(notes(1, identity, {"note": "device", **H100}, window, *names))
            for repeat in range(repeats):
                later = repeat * last_end
                ids[0] = signed(first_id + repeat * self.id)
                starts[0] = signed(first_start + later)
                plain = unsigned(len(ids)) + b"".join(
                    details + ids + starts + durations
                )
                file.write(block(2, 1, earliest + later, plain))
            time = repeats * max(event[1] or 0 for event in self.events)
            window = {"note": "window_end", "time": time, "dropped": self.dropped}
            file.write(notes(1, window, {"note": "finished"}))
            file.write(notes(0, {"note": "end", "time": time, "status": 0}))
        return path


def hostile(path):
    """Each of the names is a range's, a mark's, a kernel's and a thread's."""
    story = Story(host=HOSTILE_NAMES[4], command=HOSTILE_NAMES[1])
    for index, name in enumerate(HOSTILE_NAMES):
        time, thread = 1000 * index, 100 + index
        story.name_thread(name, time, thread).range(name, time, time + 900, thread)
        story.mark(name, time + 50, thread).launch(time + 100, time + 200, thread)
        story.kernel(name, time + 300, time + 800)
    return story.save(path)


def late_rank(folder):
    """Writes two ranks' files, with 20 steps of 10 ms. Rank 1 is late for each all-reduce, and most in step 12."""
    files = []
    for rank in (0, 1):
        story = Story(pid=100 + rank)
        story.identity |= {"rank": rank, "world_size": 2}
        for step in range(20):
            start = step * 10**7
            computed = start + 10**6 + rank * (4 if step == 12 else 1) * 10**6
            story.launch(start, start + 10).kernel("compute", start + 100, computed)
            story.launch(start + 20, start + 30)
            story.kernel("ncclDevKernel_AllReduce_Sum_f32", computed, start + 9 * 10**6)
            story.launch(start + 40, start + 50)
            story.kernel("overlapped", start + 7 * 10**6, start + 8 * 10**6, stream=8)
        files.append(story.save(folder / f"{rank}.cuprof"))
    return files


def long_run(path, thousands):
    """That many thousand kernels, each with its call, and in a range for each hundred."""
    story = Story()
    for index in range(1000):
        time = 5000 * index
        if index % 100 == 0:
            story.range("step", time, time + 499_000)
        story.launch(time + 10, time + 3000)
        story.kernel(f"kernel {index % 7}", time + 3500 + index % 97, time + 5000)
    return story.save(path, thousands)
