//! Theoretical occupancy: how many of a kernel's warps fit on an SM at once.
//!
//! The driver can tell that too, but only for a kernel that is loaded, and on a GPU.

use cuprof_format::{Device, Kernel, Process};

use crate::model::{Limit, Occupancy};

const THREADS_PER_WARP: u64 = 32;
/// A warp gets its registers in multiples of this many.
const REGISTER_ALLOCATION_UNIT: u64 = 256;
/// The sizes that an SM's shared memory can be given, in KiB, up to all that it has.
const CARVE_OUTS: [u64; 10] = [0, 8, 16, 32, 64, 100, 132, 164, 196, 228];

/// Returns the kernel's occupancy, or `None` if the GPU could not have run the kernel, which means
/// that the recording is wrong.
pub fn of(kernel: &Kernel, device: &Device) -> Option<Occupancy> {
    let warps = count(kernel.block).div_ceil(THREADS_PER_WARP);
    let by_block_size = u64::from(device.warps_per_sm)
        .checked_div(warps)?
        .min(device.blocks_per_sm.into());
    let limits = [
        (by_block_size, Limit::BlockSize),
        (warps_by_registers(kernel, device) / warps, Limit::Registers),
        (blocks_by_shared_memory(kernel, device), Limit::SharedMemory),
    ];
    let (blocks, limit) = limits.into_iter().min_by_key(|&(blocks, _)| blocks)?;
    let (blocks, limit) = match blocks_by_clusters(kernel, device) {
        Some(fewer) if fewer < blocks as f64 => (fewer, Limit::Clusters),
        _ => (blocks as f64, limit),
    };
    let percent = 100.0 * (blocks * warps as f64) / f64::from(device.warps_per_sm);
    (blocks > 0.0).then(|| Occupancy {
        percent,
        blocks_per_sm: blocks.ceil() as u32,
        limit: (percent < 100.0).then_some(limit),
    })
}

/// Returns how many blocks the mean SM has when the GPU is full of the kernel's clusters. That depends
/// on how this very GPU's SMs are grouped, which only the driver knows.
fn blocks_by_clusters(kernel: &Kernel, device: &Device) -> Option<f64> {
    let clusters = kernel.clusters?;
    Some(f64::from(clusters.max_active?) * f64::from(clusters.blocks) / f64::from(device.sms))
}

/// Returns the occupancy in percent on one of the process's GPUs, if that GPU is described.
pub fn percent(kernel: &Kernel, process: &Process, device: u8) -> Option<f64> {
    Some(of(kernel, process.devices.get(&device)?)?.percent)
}

/// Returns how many blocks a grid has, or how many threads a block has.
pub fn count(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

/// Returns how many warps an SM has registers for. Each partition of an SM has its own registers,
/// and a warp lives in one partition.
fn warps_by_registers(kernel: &Kernel, device: &Device) -> u64 {
    let partitions = if device.compute_capability == [6, 0] {
        2
    } else {
        4
    };
    let per_warp =
        (u64::from(kernel.registers) * THREADS_PER_WARP).next_multiple_of(REGISTER_ALLOCATION_UNIT);
    let per_partition = (u64::from(device.registers_per_sm) / partitions).checked_div(per_warp);
    per_partition.map_or(u64::MAX, |warps| warps * partitions)
}

fn blocks_by_shared_memory(kernel: &Kernel, device: &Device) -> u64 {
    // From Ampere on, the driver reserves some shared memory in each block.
    let (reserved, allocation_unit) = match device.compute_capability[0] {
        8.. => (1024, 128),
        _ => (0, 256),
    };
    let per_block = (u64::from(kernel.shared_bytes) + reserved).next_multiple_of(allocation_unit);
    let all = u64::from(device.shared_bytes_per_sm);
    let room = match kernel.preferred_shared_percent {
        // The preference gives way until one block fits.
        Some(percent) if device.compute_capability >= [7, 0] => {
            let least = if device.compute_capability == [7, 5] {
                32 << 10
            } else {
                0
            };
            let wanted = (all * u64::from(percent) / 100).max(per_block).max(least);
            let mut sizes = CARVE_OUTS.into_iter().map(|kib| kib << 10);
            sizes.find(|&size| size >= wanted).unwrap_or(all).min(all)
        }
        _ => all,
    };
    room.checked_div(per_block).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use cuprof_format::synthetic::h100;
    use cuprof_format::{Clusters, with};

    use super::*;

    #[test]
    fn the_limit_is_the_resource_that_runs_out() {
        for (threads, registers, shared_bytes, percent, limit) in [
            (256, 32, 0, 100.0, None),
            (256, 64, 0, 50.0, Some(Limit::Registers)),
            (256, 32, 100 << 10, 25.0, Some(Limit::SharedMemory)),
            (32, 32, 0, 50.0, Some(Limit::BlockSize)),
            (768, 16, 0, 75.0, Some(Limit::BlockSize)),
        ] {
            let block = [threads, 1, 1];
            let kernel = with!(Kernel::default(); block: block, registers: registers, shared_bytes: shared_bytes);
            let found = of(&kernel, &h100()).unwrap();
            assert_eq!((found.percent, found.limit), (percent, limit), "{kernel:?}");
        }
    }

    #[test]
    fn clusters_leave_room_unused() {
        let occupancy = |blocks, max_active| {
            let (block, clusters) = ([1024, 1, 1], Some(Clusters { blocks, max_active }));
            let kernel = with!(Kernel::default(); block: block, registers: 16, clusters: clusters);
            of(&kernel, &h100()).map(|found| (found.percent.round(), found.limit))
        };
        assert_eq!(occupancy(2, Some(132)), Some((100.0, None)));
        assert_eq!(occupancy(8, Some(30)), Some((91.0, Some(Limit::Clusters))));
        assert_eq!(occupancy(8, None), Some((100.0, None)));
    }

    /// The toolkit has the driver's calculation as a header.
    #[test]
    fn it_equals_the_toolkits_calculation_from_pascal_to_blackwell() -> anyhow::Result<()> {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut rows, mut ours) = (String::new(), String::new());
        for (compute_capability @ [major, minor], warps_per_sm, blocks_per_sm, kib) in [
            ([6, 1], 64, 32, 96),
            ([7, 0], 64, 32, 96),
            ([7, 5], 32, 16, 64),
            ([8, 0], 64, 32, 164),
            ([8, 6], 48, 16, 100),
            ([8, 9], 48, 24, 100),
            ([9, 0], 64, 32, 228),
            ([10, 0], 64, 32, 228),
            ([12, 0], 48, 24, 100),
        ] {
            let device = with!(h100(); compute_capability: compute_capability, warps_per_sm: warps_per_sm, blocks_per_sm: blocks_per_sm, shared_bytes_per_sm: kib << 10);
            for _ in 0..400 {
                let (threads, registers) = (random.u32(1..=1024), random.u32(8..=255));
                let shared_bytes = random.u32(..(kib - 1) << 10) >> random.u32(..12);
                let preferred_shared_percent = random.bool().then(|| random.u8(..=100));
                let block = [threads, 1, 1];
                let kernel = with!(Kernel::default(); block: block, registers: registers, shared_bytes: shared_bytes, preferred_shared_percent: preferred_shared_percent);
                let blocks = of(&kernel, &device).map_or(0, |occupancy| occupancy.blocks_per_sm);
                let percent = preferred_shared_percent.map_or(-1, i32::from);
                let row = format!(
                    "{major},{minor},{warps_per_sm},{kib},{threads},{registers},{shared_bytes},{percent}"
                );
                rows += &format!("ROW({row})\n");
                ours += &format!("{row}: {blocks}\n");
            }
        }

        let folder = tempfile::tempdir()?;
        let source = include_str!("../../tests/occupancy.cpp").replace("ROWS", &rows);
        let program = folder.path().join("occupancy");
        fixtures::compile(
            &source,
            &fixtures::Release::DEFAULT.include_flags()?,
            &program,
        )?;
        let theirs = fixtures::stdout_of(&mut Command::new(program))?;
        assert_eq!(theirs.lines().count(), 3600);
        for (theirs, ours) in theirs.lines().zip(ours.lines()) {
            assert_eq!(theirs, ours);
        }
        Ok(())
    }
}
