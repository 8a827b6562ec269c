//! Records from the OpenACC and OpenMP runtimes of NVIDIA's compilers.

use crate::ids::if_known;
use crate::{DeviceId, Name, StreamId, ThreadId};

/// A view with the accessors that all three OpenACC records have.
macro_rules! open_acc_view {
    ($(#[$attribute:meta])* pub struct $view:ident: $layout:ident { $($own:tt)* }) => {
        view! {
            $(#[$attribute])*
            pub struct $view: $layout + timed {
                /// Returns what the runtime did.
                pub fn action(eventKind) -> OpenAccAction { OpenAccAction(eventKind) }
                $($own)*
                /// Returns the directive's source file, if the compiler recorded it.
                pub fn file(srcFile) -> Option<Name<'a>> { srcFile.if_any() }
                /// Returns the function that the directive is in.
                pub fn function(funcName) -> Option<Name<'a>> { funcName.if_any() }
                /// Returns the directive's line.
                pub fn line(lineNo) -> Option<u32> { if_known(lineNo) }
                /// Returns whether the compiler added the action, with no directive of its own.
                pub fn is_implicit(implicit) -> bool { implicit != 0 }
                /// Returns the id that the CUDA calls made for the action have in the slot
                /// [`OPEN_ACC`](crate::activity::ExternalSlot::OPEN_ACC).
                pub fn external_id(externalId) -> u64 { externalId.into() }
                /// Returns the GPU.
                pub fn device_id(cuDeviceId) -> DeviceId { DeviceId(cuDeviceId) }
                /// Returns the stream.
                pub fn stream_id(cuStreamId) -> Option<StreamId> { if_known(cuStreamId).map(StreamId) }
                /// Returns the thread that met the directive.
                pub fn thread_id(cuThreadId) -> ThreadId { ThreadId(cuThreadId) }
            }
        }
    };
}

open_acc_view! {
    /// OpenACC allocated, freed or moved a variable.
    #[doc(alias = "CUpti_ActivityOpenAccData")]
    pub struct OpenAccData: CUpti_ActivityOpenAccData {
        /// Returns the variable's name.
        pub fn variable(varName) -> Option<Name<'a>> { varName.if_any() }
        /// Returns the variable's size.
        pub fn bytes(bytes) -> u64 { bytes }
    }
}

open_acc_view! {
    /// OpenACC launched a kernel.
    #[doc(alias = "CUpti_ActivityOpenAccLaunch")]
    pub struct OpenAccLaunch: CUpti_ActivityOpenAccLaunch {
        /// Returns the kernel's name.
        pub fn kernel(kernelName) -> Option<Name<'a>> { kernelName.if_any() }
        /// Returns how many gangs the kernel has.
        pub fn gang_count(numGangs) -> u64 { numGangs }
        /// Returns how many workers each gang has.
        pub fn worker_count(numWorkers) -> u64 { numWorkers }
        /// Returns how many lanes each worker has.
        pub fn vector_length(vectorLength) -> u64 { vectorLength }
    }
}

open_acc_view! {
    /// Anything else that OpenACC did, such as a region or a wait.
    #[doc(alias = "CUpti_ActivityOpenAccOther")]
    pub struct OpenAccOther: CUpti_ActivityOpenAccOther {}
}

open_enum! {
    /// What the OpenACC runtime did.
    #[doc(alias = "CUpti_OpenAccEventKind")]
    pub struct OpenAccAction {
        DEVICE_INIT = CUPTI_OPENACC_EVENT_KIND_DEVICE_INIT => "device init",
        DEVICE_SHUTDOWN = CUPTI_OPENACC_EVENT_KIND_DEVICE_SHUTDOWN => "device shutdown",
        RUNTIME_SHUTDOWN = CUPTI_OPENACC_EVENT_KIND_RUNTIME_SHUTDOWN => "runtime shutdown",
        LAUNCH = CUPTI_OPENACC_EVENT_KIND_ENQUEUE_LAUNCH => "launch",
        UPLOAD = CUPTI_OPENACC_EVENT_KIND_ENQUEUE_UPLOAD => "upload",
        DOWNLOAD = CUPTI_OPENACC_EVENT_KIND_ENQUEUE_DOWNLOAD => "download",
        WAIT = CUPTI_OPENACC_EVENT_KIND_WAIT => "wait",
        IMPLICIT_WAIT = CUPTI_OPENACC_EVENT_KIND_IMPLICIT_WAIT => "implicit wait",
        COMPUTE = CUPTI_OPENACC_EVENT_KIND_COMPUTE_CONSTRUCT => "compute region",
        UPDATE = CUPTI_OPENACC_EVENT_KIND_UPDATE => "update",
        ENTER_DATA = CUPTI_OPENACC_EVENT_KIND_ENTER_DATA => "enter data",
        EXIT_DATA = CUPTI_OPENACC_EVENT_KIND_EXIT_DATA => "exit data",
        CREATE = CUPTI_OPENACC_EVENT_KIND_CREATE => "create",
        DELETE = CUPTI_OPENACC_EVENT_KIND_DELETE => "delete",
        ALLOCATE = CUPTI_OPENACC_EVENT_KIND_ALLOC => "allocate",
        FREE = CUPTI_OPENACC_EVENT_KIND_FREE => "free",
    }
}

view! {
    /// Something that the OpenMP runtime did on the host.
    #[doc(alias = "CUpti_ActivityOpenMp")]
    pub struct OpenMp: CUpti_ActivityOpenMp + timed {
        /// Returns what the runtime did.
        pub fn action(eventKind) -> OpenMpAction { OpenMpAction(eventKind) }
        /// Returns the thread that the runtime did it on.
        pub fn thread_id(cuThreadId) -> ThreadId { ThreadId(cuThreadId) }
    }
}

open_enum! {
    /// What the OpenMP runtime did.
    #[doc(alias = "CUpti_OpenMpEventKind")]
    pub struct OpenMpAction {
        PARALLEL = CUPTI_OPENMP_EVENT_KIND_PARALLEL => "parallel region",
        TASK = CUPTI_OPENMP_EVENT_KIND_TASK => "task",
        THREAD = CUPTI_OPENMP_EVENT_KIND_THREAD => "thread",
        IDLE = CUPTI_OPENMP_EVENT_KIND_IDLE => "idle",
        BARRIER = CUPTI_OPENMP_EVENT_KIND_WAIT_BARRIER => "barrier",
        TASK_WAIT = CUPTI_OPENMP_EVENT_KIND_WAIT_TASKWAIT => "wait for tasks",
    }
}
