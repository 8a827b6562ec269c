//! Made-up traces in the layout of `torch.profiler`'s. Times are in microseconds.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

pub const MAIN: u64 = 100;
pub const AUTOGRAD: u64 = 101;
pub const BASE_NS: u64 = 1_700_000_000_000_000_000;

#[derive(Clone, Default)]
pub struct Trace {
    pub events: Vec<Value>,
    /// The rank and the world size.
    pub rank: Option<(u32, u32)>,
    last_id: u64,
}

impl Trace {
    pub fn span(
        &mut self,
        category: &str,
        name: &str,
        thread: u64,
        (start, end): (u64, u64),
        args: Value,
    ) {
        self.events.push(json!({
            "ph": "X", "cat": category, "name": name, "pid": MAIN, "tid": thread,
            "ts": start, "dur": end - start, "args": args,
        }));
    }

    pub fn call(&mut self, name: &str, thread: u64, time: u64) {
        self.last_id += 1;
        let args = json!({"correlation": self.last_id});
        self.span("cuda_runtime", name, thread, (time, time + 1), args);
    }

    /// Adds work that the latest call launched.
    pub fn work(&mut self, category: &str, name: &str, stream: u64, times: (u64, u64)) {
        let args = json!({
            "correlation": self.last_id, "device": 0, "stream": stream, "bytes": 4096,
            "grid": [1000, 1, 1], "block": [256, 1, 1], "registers per thread": 128, "shared memory": 0,
        });
        self.span(category, name, stream, times, args);
        self.events.last_mut().unwrap()["pid"] = 0.into();
    }

    pub fn kernel(&mut self, name: &str, thread: u64, launched: u64, times: (u64, u64)) {
        self.call("cudaLaunchKernel", thread, launched);
        self.work("kernel", name, 7, times);
    }

    pub fn step(&mut self, number: u64, times: (u64, u64)) {
        let name = format!("ProfilerStep#{number}");
        self.span("user_annotation", &name, MAIN, times, json!({}));
    }

    pub fn all_reduce(&mut self, group: &str, launched: u64, times: (u64, u64)) {
        let args = json!({
            "Collective name": "allreduce", "In msg nelems": 1024, "dtype": "BFloat16",
            "Process Group Name": group,
        });
        self.span(
            "cpu_op",
            "record_param_comms",
            MAIN,
            (launched, launched + 2),
            args,
        );
        self.call("cudaLaunchKernel", MAIN, launched);
        self.work(
            "kernel",
            "ncclDevKernel_Generic(ncclDevKernelArgs)",
            20,
            times,
        );
    }

    pub fn json(&self) -> Value {
        let mut trace = json!({
            "schemaVersion": 1,
            "baseTimeNanoseconds": BASE_NS + u64::from(self.rank.unwrap_or_default().0),
            "deviceProperties": [{
                "id": 0, "name": "H100", "computeMajor": 9, "computeMinor": 0, "numSms": 132,
                "maxThreadsPerMultiprocessor": 2048, "regsPerMultiprocessor": 65536,
                "sharedMemPerMultiprocessor": 233_472,
            }],
            "traceEvents": self.events,
        });
        if let Some((rank, world_size)) = self.rank {
            trace["distributedInfo"] = json!({"rank": rank, "world_size": world_size});
        }
        trace
    }

    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(fs::write(path, format!("{:#}", self.json()))?)
    }
}

/// Returns three steps of 100 ms. In each, the host loads data for 60 ms, and then launches a
/// copy, a forward kernel of 10 ms, a backward kernel of 20 ms and an optimizer's of 5 ms.
pub fn training() -> Trace {
    let mut trace = Trace::default();
    let python = |trace: &mut Trace, name, times| {
        trace.span("python_function", name, MAIN, times, json!({}));
    };
    python(&mut trace, "train.py(30): <module>", (0, 400_000));
    trace.kernel("earlier", MAIN, 94_000, (95_000, 100_000));
    for step in 1..4 {
        let at = |start, end| (step * 100_000 + start, step * 100_000 + end);
        let time = |time| at(time, time).0;
        trace.step(550 + step, at(0, 100_000));
        python(&mut trace, "train.py(5): load", at(0, 60_000));
        python(&mut trace, "queue.py(154): get", at(1, 59_999));
        python(&mut trace, "train.py(20): step", at(60_000, 70_000));
        trace.call("cudaMemcpyAsync", MAIN, time(60_000));
        trace.work(
            "gpu_memcpy",
            "Memcpy HtoD (Pageable -> Device)",
            7,
            at(60_010, 65_000),
        );

        trace.span(
            "user_annotation",
            "forward",
            MAIN,
            at(60_100, 61_000),
            json!({}),
        );
        python(&mut trace, "nn.Module: Net_0", at(60_100, 61_000));
        python(&mut trace, "model.py(9): forward", at(60_101, 60_999));
        python(
            &mut trace,
            "torch/nn/functional.py(7): relu",
            at(60_200, 60_900),
        );
        python(
            &mut trace,
            "<built-in method relu of type object at 0x7f>",
            at(60_201, 60_899),
        );
        let numbered = json!({"Sequence number": step});
        trace.span(
            "cpu_op",
            "aten::relu",
            MAIN,
            at(60_300, 60_800),
            numbered.clone(),
        );
        let relu = "void at::native::relu<float>(float*, int)";
        trace.kernel(relu, MAIN, time(60_300), at(65_000, 75_000));

        trace.span(
            "user_annotation",
            "backward",
            MAIN,
            at(62_000, 63_000),
            json!({}),
        );
        let engine = "<built-in method run_backward of torch._C._EngineBase object at 0x7f>";
        python(&mut trace, engine, at(62_001, 62_999));
        let node = "autograd::engine::evaluate_function: ReluBackward0";
        trace.span("cpu_op", node, AUTOGRAD, at(62_100, 62_900), numbered);
        trace.kernel("relu_grad", AUTOGRAD, time(62_200), at(75_000, 95_000));
        trace.kernel("update", MAIN, time(64_000), at(95_000, 100_000));
    }
    trace
}

/// Writes ranks 0 to 2 of a job of four, with 20 steps of a kernel and an all-reduce. The kernel
/// overlaps the all-reduce's first 500 µs, and the transfer takes 1 ms. Rank 1 starts it 3 ms after
/// the others, except that rank 2 is 2 ms late in the last step instead. Rank 0 lacks its second
/// all-reduce, and the clocks of ranks 1 and 2 are ahead by 7 ms and by an hour.
pub fn save_ranks(folder: &Path) -> Result<()> {
    for (rank, clock) in [(0, 0), (1, 7000), (2, 3_600_000_000)] {
        let (mut trace, mut random) = (Trace::default(), fastrand::Rng::with_seed(1));
        trace.rank = Some((rank, 4));
        let mut start = clock;
        for step in 0..20 {
            let (late_rank, delay) = if step == 19 { (2, 2000) } else { (1, 3000) };
            let on_time = start + random.u64(5000..6000);
            let own = on_time + if rank == late_rank { delay } else { 0 };
            let end = on_time + delay + 1000;
            trace.step(step, (start, end));
            trace.kernel("gemm", MAIN, start, (start + 5, own + 500));
            if (rank, step) != (0, 1) {
                trace.all_reduce("0", start + 10, (own, end));
            }
            start = end;
        }
        trace.save(folder.join(format!("rank-{rank}.json")))?;
    }
    Ok(())
}
