//! Kernel records.

use std::fmt;

use crate::Name;

view! {
    /// One run of a kernel on the GPU.
    #[doc(alias = "CUpti_ActivityKernel")]
    pub struct Kernel: CUpti_ActivityKernel13 + gpu_work {
        /// The kernel's name.
        pub fn name(name) -> Name<'a> { name }
        /// The size of the grid, in blocks.
        pub fn grid(gridX, gridY, gridZ) -> Dim3 {
            Dim3::new(gridX as u32, gridY as u32, gridZ as u32)
        }
        /// The size of a block, in threads.
        pub fn block(blockX, blockY, blockZ) -> Dim3 {
            Dim3::new(blockX as u32, blockY as u32, blockZ as u32)
        }
        /// The size of a cluster, in blocks, if the launch used clusters.
        pub fn cluster(clusterX, clusterY, clusterZ) -> Option<Dim3> {
            (clusterX != 0).then_some(Dim3::new(clusterX, clusterY, clusterZ))
        }
        /// How many registers each thread has.
        pub fn registers_per_thread(registersPerThread) -> u32 { registersPerThread.into() }
        /// Each block's shared memory that the kernel's source declares.
        pub fn static_shared_bytes(staticSharedMemory) -> u32 { staticSharedMemory as u32 }
        /// Each block's shared memory that the launch asked for.
        pub fn dynamic_shared_bytes(dynamicSharedMemory) -> u32 { dynamicSharedMemory as u32 }
        /// Each thread's local memory, which holds what does not fit in registers.
        pub fn local_bytes_per_thread(localMemoryPerThread) -> u32 { localMemoryPerThread }
    }
    since (13, 0) {
        /// Whether it is part of a graph that the GPU launched itself.
        pub fn is_device_launched(isDeviceLaunched) -> bool { isDeviceLaunched != 0 }
    }
    since (13, 1) {
        /// The launch's priority. Lower numbers go first.
        pub fn priority(priority) -> i32 { priority }
    }
}

/// The size of a grid, a block or a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim3 {
    /// The width.
    pub x: u32,
    /// The height.
    pub y: u32,
    /// The depth.
    pub z: u32,
}

impl Dim3 {
    /// `x` by `y` by `z`.
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// How many blocks or threads that makes.
    pub const fn count(self) -> u64 {
        (self.x as u64 * self.y as u64).saturating_mul(self.z as u64)
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

/// Leaves out trailing ones: `256`, `16x16`, `8x1x4`.
impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match (self.x, self.y, self.z) {
            (x, 1, 1) => format!("{x}"),
            (x, y, 1) => format!("{x}x{y}"),
            (x, y, z) => format!("{x}x{y}x{z}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_leave_out_trailing_ones() {
        let sizes = [(256, 1, 1), (16, 16, 1), (8, 1, 4)].map(|(x, y, z)| Dim3::new(x, y, z));
        assert_eq!(
            sizes.map(|size| size.to_string()),
            ["256", "16x16", "8x1x4"]
        );
        assert_eq!(sizes.map(Dim3::count), [256, 256, 32]);
    }
}
