// Added to the fake CUPTI. It fills buffers and returns them in two steps, so that only the
// second is timed.

#include <vector>

static std::vector<Buffer> filled;

struct Records {
    uint8_t *bytes;
    size_t used;
};

// Fills the buffers with launches of 40 kernels in turn, each a call and a kernel that takes 1 ns.
// Returns how many launches there are.
extern "C" size_t fillBuffers(Records *places, size_t count) {
    static std::string names[40];
    for (size_t i = 0; i < 40; i++) names[i] = "kernel_" + std::to_string(i) + std::string(100, 'x');

    size_t launches = 0, maxRecords;
    CUpti_ActivityAPI call{CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, 1, 2};
    CUpti_ActivityKernel10 kernel{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    kernel.start = 3, kernel.end = 4;
    filled.assign(count, {});
    for (Buffer &buffer : filled) {
        requestBuffer(&buffer.bytes, &buffer.size, &maxRecords);
        for (; buffer.used + sizeof call + sizeof kernel <= buffer.size; buffer.used += sizeof call + sizeof kernel) {
            kernel.name = names[launches++ % 40].c_str();
            memcpy(buffer.bytes + buffer.used, &call, sizeof call);
            memcpy(buffer.bytes + buffer.used + sizeof call, &kernel, sizeof kernel);
        }
        *places++ = {buffer.bytes, buffer.used};
    }
    return launches;
}

extern "C" void returnBuffers() {
    for (Buffer &buffer : filled) giveBack(buffer);
}
