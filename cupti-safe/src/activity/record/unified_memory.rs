//! Records of unified memory's page faults and migrations.

use crate::{DeviceId, Timestamp};

view! {
    /// Something that the driver did for unified memory. Most of its fields mean
    /// different things for different events, so each is `None` where it has no meaning.
    #[doc(alias = "CUpti_ActivityUnifiedMemoryCounter")]
    pub struct UnifiedMemory: CUpti_ActivityUnifiedMemoryCounter3 {
        /// Returns what happened.
        pub fn event(counterKind) -> PageEvent { PageEvent(counterKind) }
        /// Returns the first page concerned.
        pub fn address(address) -> u64 { address }
        /// Returns how much was moved, mapped or fought over.
        pub fn bytes(counterKind, value) -> Option<u64> {
            let event = PageEvent(counterKind);
            let is_region = matches!(event, PageEvent::THRASHING | PageEvent::REMOTE_MAP);
            (event.is_migration() || is_region).then_some(value)
        }
        /// Returns why pages were moved.
        pub fn cause(counterKind, flags) -> Option<MigrationCause> {
            PageEvent(counterKind).is_migration().then_some(MigrationCause(flags))
        }
        /// Returns how many groups of faults the GPU raised. The GPU handles faults in batches.
        pub fn fault_group_count(counterKind, value) -> Option<u64> {
            (PageEvent(counterKind) == PageEvent::GPU_FAULT).then_some(value)
        }
        /// Returns what the GPU was trying to do when it faulted.
        pub fn access(counterKind, flags) -> Option<PageAccess> {
            (PageEvent(counterKind) == PageEvent::GPU_FAULT).then_some(PageAccess(flags))
        }
        /// Returns the GPU that faulted, or that pages left.
        pub fn source_device_id(counterKind, srcId) -> Option<DeviceId> {
            let events = [PageEvent::GPU_FAULT, PageEvent::TO_HOST, PageEvent::BETWEEN_DEVICES];
            events.contains(&PageEvent(counterKind)).then_some(DeviceId(srcId))
        }
        /// Returns the GPU that pages went to.
        pub fn destination_device_id(counterKind, dstId) -> Option<DeviceId> {
            let events = [PageEvent::TO_DEVICE, PageEvent::BETWEEN_DEVICES];
            events.contains(&PageEvent(counterKind)).then_some(DeviceId(dstId))
        }
        /// Returns when the event started.
        pub fn start(start) -> Option<Timestamp> { Timestamp::if_known(start) }
        /// Returns when the event ended, for a migration, a GPU's fault or throttling.
        pub fn end(counterKind, end) -> Option<Timestamp> {
            let event = PageEvent(counterKind);
            let lasts = matches!(event, PageEvent::GPU_FAULT | PageEvent::THROTTLING);
            Timestamp::if_known(end).filter(|_| event.is_migration() || lasts)
        }
    }
}

open_enum! {
    /// What happened to some pages of unified memory.
    #[doc(alias = "CUpti_ActivityUnifiedMemoryCounterKind")]
    pub struct PageEvent {
        TO_DEVICE = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD => "moved to a GPU",
        TO_HOST = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH => "moved to the host",
        BETWEEN_DEVICES = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD => "moved between GPUs",
        /// The host touched a page that it did not have.
        CPU_FAULT = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT => "CPU fault",
        /// A kernel touched a page that its GPU did not have.
        GPU_FAULT = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT => "GPU fault",
        /// The driver noticed pages going back and forth.
        THRASHING = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING => "thrashing",
        /// The driver held one side up, to stop thrashing.
        THROTTLING = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THROTTLING => "throttling",
        /// Pages were made reachable where they are, not moved.
        REMOTE_MAP = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_REMOTE_MAP => "mapped remotely",
    }
}

impl PageEvent {
    pub(crate) const ALL: [Self; 8] = [
        Self::TO_DEVICE,
        Self::TO_HOST,
        Self::BETWEEN_DEVICES,
        Self::CPU_FAULT,
        Self::GPU_FAULT,
        Self::THRASHING,
        Self::THROTTLING,
        Self::REMOTE_MAP,
    ];

    fn is_migration(self) -> bool {
        matches!(
            self,
            Self::TO_DEVICE | Self::TO_HOST | Self::BETWEEN_DEVICES
        )
    }
}

open_enum! {
    /// Why pages were moved.
    #[doc(alias = "CUpti_ActivityUnifiedMemoryMigrationCause")]
    pub struct MigrationCause {
        UNKNOWN = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_UNKNOWN => "unknown",
        /// The program asked, as with `cuMemPrefetchAsync`.
        REQUEST = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER => "request",
        /// Something touched the pages.
        FAULT = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE => "fault",
        /// The driver expected the pages to be touched next.
        SPECULATION = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH => "speculation",
        /// The GPU needed the room.
        EVICTION = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION => "eviction",
        /// The pages were often reached from afar.
        ACCESS_COUNTERS = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_ACCESS_COUNTERS => "access counters",
    }
}

open_enum! {
    /// The kind of access that faulted.
    #[doc(alias = "CUpti_ActivityUnifiedMemoryAccessType")]
    pub struct PageAccess {
        UNKNOWN = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_UNKNOWN => "unknown",
        READ = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_READ => "read",
        WRITE = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_WRITE => "write",
        ATOMIC = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_ATOMIC => "atomic",
        PREFETCH = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_PREFETCH => "prefetch",
    }
}
