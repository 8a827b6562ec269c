//! The collectives that one process ran.

use std::hash::BuildHasher;
use std::sync::Arc;

use cuprof_format::symbol::Demangled;
use cuprof_format::{CollectiveCall, Event};
use rustc_hash::FxBuildHasher;

use crate::join::Launch;
use crate::recent::Recent;

/// The most collectives that a report keeps of one process, and of all together.
const MAX_RUNS_PER_PROCESS: usize = 500_000;
pub const MAX_RUNS: usize = 4_000_000;

/// The name of each operation, and the letters by which its other spellings are known. An earlier
/// row goes first, since a later one can be a part of it.
const OPERATIONS: [(&str, &str); 9] = [
    ("all_reduce", "allreduce"),
    ("all_gather", "allgather"),
    ("reduce_scatter", "reducescatter"),
    ("all_to_all", "alltoall"),
    ("broadcast", "broadcast"),
    ("send_recv", "send"),
    ("send_recv", "recv"),
    ("reduce", "ncclreduce"),
    ("reduce", "kernelreduce"),
];

/// What all ranks have in common when they take part in one collective.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation {
    pub name: String,
    pub group: Option<String>,
}

impl Operation {
    /// Returns whether all ranks have the same part. A sender or a root can finish early.
    pub fn is_symmetric(&self) -> bool {
        !matches!(&*self.name, "send_recv" | "broadcast" | "reduce")
    }
}

/// One run of a collective's kernel.
#[derive(Clone, Debug)]
pub struct Run {
    pub start: u64,
    pub end: u64,
    pub operation: Arc<Operation>,
    pub bytes: Option<u64>,
}

impl Run {
    /// Returns a number that the same collective has on every rank.
    pub fn signature(&self) -> u64 {
        let has_one_size = self.operation.name == "all_reduce";
        FxBuildHasher.hash_one((&self.operation, self.bytes.filter(|_| has_one_size)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The runs in the order of their starts.
    pub runs: Vec<Run>,
    /// Whether later runs were left out.
    pub is_cut: bool,
}

impl Log {
    pub fn truncate(&mut self, length: usize) {
        self.is_cut |= self.runs.len() > length;
        self.runs.truncate(length);
        self.runs.shrink_to_fit();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Logger {
    pub log: Log,
    /// The keys are hashes of what a kernel and its ranges say.
    operations: Recent<u64, Arc<Operation>>,
}

impl Logger {
    /// Adds a kernel that is a collective. The ranges around its launch can say more than its
    /// symbol does, since NCCL runs several operations with one kernel.
    pub fn add(&mut self, event: &Event, symbol: &str, launch: Option<&Launch>) {
        if self.log.runs.len() == MAX_RUNS_PER_PROCESS {
            self.log.is_cut = true;
            return;
        }
        let ranges = launch.iter().flat_map(|launch| launch.ranges.iter());
        let call = CollectiveCall::of_nested(ranges.map(|range| &range.label));
        let called = call.map(|call| call.operation);
        let group = call.and_then(|call| call.group);
        let key = FxBuildHasher.hash_one((symbol, called, group));
        let operation = self.operations.get_or_insert_with(key, || {
            let (name, group) = (operation_name(called, symbol), group.map(String::from));
            Arc::new(Operation { name, group })
        });
        self.log.runs.push(Run {
            start: event.start,
            end: event.end(),
            operation: operation.clone(),
            bytes: call.and_then(|call| call.bytes),
        });
    }
}

/// Returns the report's name for a collective. `called` is the operation that its outermost range names.
pub fn operation_name(called: Option<&str>, symbol: &str) -> String {
    let known = |text: &str| {
        let letters = text.replace('_', "").to_lowercase();
        let found = OPERATIONS.iter().find(|(_, part)| letters.contains(part));
        found.map(|&(name, _)| name.to_owned())
    };
    let kernel = Demangled::of(symbol).short;
    let kernel = kernel.split('<').next().unwrap_or_default();
    let of_call = called.and_then(|called| known(&format!("nccl{called}")));
    (of_call.or_else(|| known(kernel))).unwrap_or_else(|| kernel.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_has_one_name_however_it_is_spelled() {
        let send = "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*)";
        for (called, symbol, name) in [
            (Some("_all_gather_base"), send, "all_gather"),
            (Some("allreduce"), send, "all_reduce"),
            (Some("reduce"), send, "reduce"),
            (Some("ncclGroupEnd"), send, "send_recv"),
            (
                None,
                "ncclDevKernel_ReduceScatter_Sum_f32",
                "reduce_scatter",
            ),
            (None, "ncclDevKernel_Reduce_Sum_f32", "reduce"),
            (
                None,
                "cross_device_reduce_1stage<float, 2>",
                "cross_device_reduce_1stage",
            ),
        ] {
            assert_eq!(operation_name(called, symbol), name);
        }
    }
}
