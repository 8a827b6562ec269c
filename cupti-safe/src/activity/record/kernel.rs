//! Kernel records.

use crate::faults::Fault;
use crate::{Dim3, GraphNodeId, Name, Timestamp};

view! {
    /// One run of a kernel on the GPU.
    #[doc(alias = "CUpti_ActivityKernel")]
    pub struct Kernel: CUpti_ActivityKernel13 + gpu_work {
        /// Returns the kernel's name.
        pub fn name(name) -> Name<'a> { name }
        /// Returns the launch's number in its context. The driver counts those that are not traced
        /// too. A graph's kernels are numbered once, and keep their numbers from run to run.
        pub fn launch_number(gridId) -> u64 { gridId as u64 }
        /// Returns the size of the grid, in blocks.
        pub fn grid(gridX, gridY, gridZ) -> Dim3 {
            Dim3::new(gridX as u32, gridY as u32, gridZ as u32)
        }
        /// Returns the size of a block, in threads.
        pub fn block(blockX, blockY, blockZ) -> Dim3 {
            Dim3::new(blockX as u32, blockY as u32, blockZ as u32)
        }
        /// Returns the size of a cluster, in blocks, if the launch used clusters.
        pub fn cluster(clusterX, clusterY, clusterZ) -> Option<Dim3> {
            (clusterX != 0).then_some(Dim3::new(clusterX, clusterY, clusterZ))
        }
        /// Returns how many registers each thread has.
        pub fn registers_per_thread(registersPerThread) -> u32 { registersPerThread.into() }
        /// Returns each block's shared memory that the kernel's source declares.
        pub fn static_shared_bytes(staticSharedMemory) -> u32 { staticSharedMemory as u32 }
        /// Returns each block's shared memory that the launch asked for.
        pub fn dynamic_shared_bytes(dynamicSharedMemory) -> u32 { dynamicSharedMemory as u32 }
        /// Returns how much of an SM's shared memory the program asked to have, where the rest
        /// serves as L1 cache. That is its carve-out, or what its cache configuration comes to.
        pub fn preferred_shared_percent(
            isSharedMemoryCarveoutRequested, sharedMemoryCarveoutRequested, cacheConfig; version
        ) -> Option<u8> {
            // `Fault::CacheConfigSwapped`: half of the byte is the `CUfunc_cache` that was asked
            // for. From 13.2 on that is the high half, against the headers.
            let shift = if Fault::CacheConfigSwapped.affects(version) { 4 } else { 0 };
            match (isSharedMemoryCarveoutRequested, (cacheConfig >> shift) & 0xf) {
                (1.., _) => Some(sharedMemoryCarveoutRequested),
                (0, 1) => Some(100),
                (0, 2) => Some(0),
                (0, 3) => Some(50),
                _ => None,
            }
        }
        /// Returns each thread's local memory, which holds what does not fit in registers.
        pub fn local_bytes_per_thread(localMemoryPerThread) -> u32 { localMemoryPerThread }
        /// Returns when the driver put the launch in its buffer of commands, or `None` without
        /// [`Setting::QueueTimes`](crate::activity::Setting::QueueTimes).
        pub fn queued(queued, submitted) -> Option<Timestamp> {
            // `Fault::StaleQueueTime`: once `cuptiActivityEnableLatencyTimestamps` has been on,
            // CUPTI 13.5 leaves an old time in `queued`.
            Timestamp::if_known(submitted).and(Timestamp::if_known(queued))
        }
        /// Returns when the launch came up on the GPU. This time needs the same setting as
        /// `queued`.
        pub fn submitted(submitted) -> Option<Timestamp> { Timestamp::if_known(submitted) }
        /// Returns the node of the graph that the kernel ran as, if any.
        pub fn graph_node_id(graphNodeId) -> Option<GraphNodeId> {
            (graphNodeId != 0).then_some(GraphNodeId(graphNodeId))
        }
    }
    since (12, 0) {
        /// Returns how many of the kernel's clusters the GPU can hold at once, if the launch used clusters.
        pub fn max_active_clusters(maxActiveClusters) -> Option<u32> {
            (maxActiveClusters != 0).then_some(maxActiveClusters)
        }
    }
    since (13, 0) {
        /// Returns whether the kernel is part of a graph that the GPU launched itself.
        pub fn is_device_launched(isDeviceLaunched) -> Option<bool> { Some(isDeviceLaunched != 0) }
    }
    since (13, 1) {
        /// Returns the launch's priority. Lower numbers go first.
        pub fn priority(priority) -> Option<i32> { Some(priority) }
    }
}
