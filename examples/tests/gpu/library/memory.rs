//! Records of allocations and pools. Unified memory has an example of its own.

use std::{mem, ptr};

use anyhow::Result;
use cudarc::driver::{result, sys};
use cupti_safe::activity::*;
use fixtures::Case;

use super::Launcher;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["records_of_memory":
        #[shared] an_allocation_is_seen_both_ways,
        #[shared] a_pool_and_its_allocations_name_each_other,
    ]
}

const BYTES: usize = 3_000_000;

fn an_allocation_is_seen_both_ways() -> Result<()> {
    let (launcher, mut address) = (Launcher::new()?, 0);
    let log = launcher.trace(&[Kind::MemoryOperation, Kind::MemoryLifetime], || {
        // SAFETY: the memory is freed once, and never used.
        unsafe {
            address = result::malloc_sync(BYTES)?;
            Ok(result::free_sync(address)?)
        }
    })?;
    let_all!([allocation, free] = MemoryOperation in log);
    let_all!([life] = MemoryLifetime in log);
    let expected = (
        address,
        BYTES as u64,
        MemoryKind::DEVICE,
        Some(launcher.context_id()?),
    );
    assert_eq!(
        (
            life.address(),
            life.bytes(),
            life.memory_kind(),
            life.context_id()
        ),
        expected
    );
    assert!(life.start().is_some() && life.start() < life.end());
    for step in [allocation, free] {
        assert_eq!(
            (
                step.address(),
                step.bytes(),
                step.memory_kind(),
                step.context_id()
            ),
            expected
        );
        assert_eq!((step.stream_id(), step.pool_address()), (None, None));
    }
    assert_eq!(
        [allocation.action(), free.action()],
        [MemoryAction::ALLOCATE, MemoryAction::FREE]
    );
    Ok(())
}

fn a_pool_and_its_allocations_name_each_other() -> Result<()> {
    let launcher = Launcher::new()?;
    let stream = launcher.stream.cu_stream();
    let log = launcher.trace(&[Kind::MemoryPool, Kind::MemoryOperation], || {
        let (mut pool, mut address) = (ptr::null_mut(), 0);
        // SAFETY: zeroes are the defaults of the pool's properties, and each handle
        // is used between its creation and its destruction.
        unsafe {
            let mut properties: sys::CUmemPoolProps = mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            sys::cuMemPoolCreate(&mut pool, &properties).result()?;
            sys::cuMemAllocFromPoolAsync(&mut address, BYTES, pool, stream).result()?;
            sys::cuMemFreeAsync(address, stream).result()?;
            launcher.stream.synchronize()?;
            Ok(sys::cuMemPoolDestroy(pool).result()?)
        }
    })?;
    let_all!([allocation, _] = MemoryOperation in log);
    assert_eq!(
        (allocation.bytes(), allocation.stream_id()),
        (BYTES as u64, Some(launcher.stream_id()?))
    );
    let changes = all!(MemoryPool in log);
    let last = changes
        .iter()
        .max_by_key(|change| change.timestamp())
        .unwrap();
    assert_eq!(
        (last.action(), Some(last.address())),
        (PoolAction::DESTROY, allocation.pool_address()),
        "{changes:?}"
    );
    // The launcher's own memory is in the default pool, which the wait trims.
    assert!(
        changes.iter().any(|change| change.used_bytes() == 4000),
        "{changes:?}"
    );
    Ok(())
}
