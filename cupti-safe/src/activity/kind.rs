//! The kinds of activity that a trace can be asked for.

use cupti_sys::*;

use crate::Version;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $raw:ident $(since ($major:literal, $minor:literal))?,)*) => {
        /// A kind of activity to record. Unless its description says otherwise, each kind gives the
        /// [`Record`](super::Record) of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[doc(alias = "CUpti_ActivityKind")]
        #[non_exhaustive]
        pub enum Kind {$(
            $(#[$doc])*
            $(#[doc = concat!("Needs CUPTI ", $major, ".", $minor, ".")])?
            $kind,
        )*}

        impl Kind {
            /// Every kind. Some exclude each other, so this is no list to enable.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// Returns the first CUPTI that has this kind.
            pub fn since(self) -> Version {
                if cfg!(target_arch = "aarch64") && self == Self::KeyRotation {
                    return Version::new(13, 1);
                }
                match self {
                    $(Self::$kind => Version::OLDEST$(.max(Version::new($major, $minor)))?,)*
                }
            }

            pub(super) fn raw(self) -> CUpti_ActivityKind {
                match self {
                    $(Self::$kind => $raw,)*
                }
            }
        }
    };
}

kinds! {
    /// Kernels, which still run side by side. This is CUPTI's `CONCURRENT_KERNEL`.
    Kernel = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    /// Kernels, made to run one by one, as `Kernel` records. This is CUPTI's
    /// `KERNEL`, and excludes [`Kind::Kernel`].
    SerialKernel = CUPTI_ACTIVITY_KIND_KERNEL,
    /// Copies to, from and within a GPU.
    Memcpy = CUPTI_ACTIVITY_KIND_MEMCPY,
    /// Memsets.
    Memset = CUPTI_ACTIVITY_KIND_MEMSET,
    /// Copies between GPUs.
    PeerCopy = CUPTI_ACTIVITY_KIND_MEMCPY2,
    /// Work for the decompression engine.
    Decompression = CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS since (12, 8),
    /// Whole graphs, in place of their nodes, which is far cheaper. The trace has to start while
    /// the process has no context. After that trace, CUPTI 13.5 gives no records of nodes.
    Graph = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
    /// Graphs that kernels launch. Start this kind with [`Kind::Graph`], before CUDA is
    /// initialized.
    #[doc(alias = "cuptiActivityEnableDeviceGraph")]
    DeviceGraph = CUPTI_ACTIVITY_KIND_DEVICE_GRAPH_TRACE since (12, 8),
    /// Graph nodes that call the host. A driver for CUDA 13.0 gives none.
    GraphHostNode = CUPTI_ACTIVITY_KIND_GRAPH_HOST_NODE since (13, 1),
    /// Host functions queued in streams. A driver for CUDA 13.0 gives none.
    HostFunction = CUPTI_ACTIVITY_KIND_HOST_LAUNCH since (13, 1),

    /// Every call to the driver API (`cu...`), as `ApiCall` records. For only some,
    /// see [`TraceBuilder::functions`](super::TraceBuilder::functions).
    DriverApi = CUPTI_ACTIVITY_KIND_DRIVER,
    /// Every call to the runtime API (`cuda...`), as `ApiCall` records.
    RuntimeApi = CUPTI_ACTIVITY_KIND_RUNTIME,
    /// Launches that the driver makes for itself.
    InternalLaunch = CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API,
    /// The [`ExternalScope`](super::ExternalScope) of each API call that is traced.
    ExternalCorrelation = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
    /// Waits for events, streams and contexts.
    Synchronization = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
    /// Recordings of CUDA events. CUPTI 12.6 and 12.8 may refuse this kind.
    CudaEvent = CUPTI_ACTIVITY_KIND_CUDA_EVENT,
    /// Time that the driver and CUPTI take.
    Overhead = CUPTI_ACTIVITY_KIND_OVERHEAD,
    /// The driver's compiling of PTX.
    Jit = CUPTI_ACTIVITY_KIND_JIT since (12, 4),

    /// Each allocation and each free.
    MemoryOperation = CUPTI_ACTIVITY_KIND_MEMORY2,
    /// Each allocation, once it has been freed.
    MemoryLifetime = CUPTI_ACTIVITY_KIND_MEMORY,
    /// Changes to memory pools. This kind gives nothing without [`Kind::MemoryOperation`].
    MemoryPool = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
    /// Unified memory's faults and migrations. Starting this kind initializes CUDA.
    #[doc(alias = "cuptiActivityConfigureUnifiedMemoryCounter")]
    UnifiedMemory = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,

    /// [NVTX](crate::nvtx) marks and ranges.
    Marker = CUPTI_ACTIVITY_KIND_MARKER,
    /// The colours, categories and payloads of NVTX marks and ranges.
    MarkerData = CUPTI_ACTIVITY_KIND_MARKER_DATA,
    /// Names given through NVTX.
    ObjectName = CUPTI_ACTIVITY_KIND_NAME,
    /// OpenACC's handling of data, once its runtime has been attached to CUPTI.
    OpenAccData = CUPTI_ACTIVITY_KIND_OPENACC_DATA,
    /// OpenACC's launches, once its runtime has been attached to CUPTI.
    OpenAccLaunch = CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH,
    /// OpenACC's regions and waits, once its runtime has been attached to CUPTI.
    OpenAccOther = CUPTI_ACTIVITY_KIND_OPENACC_OTHER,
    /// OpenMP's regions and tasks, once its runtime has been attached to CUPTI.
    OpenMp = CUPTI_ACTIVITY_KIND_OPENMP,

    /// The GPUs.
    DeviceInfo = CUPTI_ACTIVITY_KIND_DEVICE,
    /// The contexts that exist, and those made later.
    ContextInfo = CUPTI_ACTIVITY_KIND_CONTEXT,
    /// Green contexts, as they are made.
    GreenContextInfo = CUPTI_ACTIVITY_KIND_GREEN_CONTEXT since (13, 2),
    /// The streams that exist, and those made later.
    StreamInfo = CUPTI_ACTIVITY_KIND_STREAM,
    /// The functions of each module that is loaded. CUPTI 13.0 and earlier may
    /// give none until they have traced some work of the context.
    FunctionInfo = CUPTI_ACTIVITY_KIND_FUNCTION,
    /// The NVLink connections.
    NvLink = CUPTI_ACTIVITY_KIND_NVLINK,
    /// The GPUs and bridges of the PCI Express bus.
    Pcie = CUPTI_ACTIVITY_KIND_PCIE,

    /// Readings of clocks, temperature and power.
    Environment = CUPTI_ACTIVITY_KIND_ENVIRONMENT,
    /// Blocks set aside under dynamic parallelism.
    Preemption = CUPTI_ACTIVITY_KIND_PREEMPTION,
    /// Changes of context on a shared GPU.
    ContextSwitch = CUPTI_ACTIVITY_KIND_COMPUTE_ENGINE_CTX_SWITCH since (13, 1),
    /// Changes of key under confidential computing. On aarch64, this kind needs CUPTI 13.1.
    KeyRotation = CUPTI_ACTIVITY_KIND_CONFIDENTIAL_COMPUTE_ROTATION since (12, 9),
}
