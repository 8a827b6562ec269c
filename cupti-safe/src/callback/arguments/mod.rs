//! The arguments of the calls that matter most, the same for both APIs.

mod decode;

use std::marker::PhantomData;

use cupti_sys::{CUcontext, CUfunction, CUstream};

use crate::activity::{CopyDirection, MemoryKind};
use crate::{DeviceId, Dim3, Name, StreamId, handles};

/// What a [`Call`](super::Call) was given.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "functionParams")]
#[non_exhaustive]
pub enum Arguments<'a> {
    /// The call launches a kernel.
    Launch(LaunchArguments<'a>),
    /// The call copies one run of bytes.
    Memcpy(MemcpyArguments<'a>),
    /// The call allocates one run of bytes.
    Allocate(AllocateArguments<'a>),
    /// The call frees memory.
    Free(FreeArguments<'a>),
    /// The call creates, maps or releases physical memory.
    VirtualMemory(VirtualMemoryArguments),
}

/// The arguments of a call that manages virtual memory, and its result.
///
/// Physical memory lives until each of its handles has been released and each of its mappings has
/// been unmapped. A trace's records show only the mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VirtualMemoryArguments {
    /// `cuMemCreate` takes physical memory.
    Create {
        /// This is `None` until the call has returned, and if it failed.
        handle: Option<u64>,
        /// The size that is asked for.
        bytes: u64,
        /// The GPU that the memory is on, or `None` for the host.
        device_id: Option<DeviceId>,
    },
    /// `cuMemRetainAllocationHandle` gives the handle of a mapping, which then needs one more release.
    Retain {
        /// This is `None` until the call has returned, and if it failed.
        handle: Option<u64>,
        /// An address in the mapping.
        address: u64,
    },
    /// `cuMemRelease` gives up a handle.
    Release {
        /// The handle that is given up.
        handle: u64,
    },
    /// `cuMemMap` maps physical memory.
    Map {
        /// The memory's handle.
        handle: u64,
        /// Where the mapping starts.
        address: u64,
        /// How long the mapping is.
        bytes: u64,
    },
    /// `cuMemUnmap` removes each mapping in a range of addresses.
    Unmap {
        /// Where the range starts.
        address: u64,
        /// How long the range is.
        bytes: u64,
    },
}

/// A stream that a call was given, which lives at least as long as the callback.
#[derive(Clone, Copy, Debug)]
struct Stream<'a> {
    context: CUcontext,
    handle: CUstream,
    per_thread: bool,
    callback: PhantomData<&'a ()>,
}

impl Stream<'_> {
    fn id(self) -> Option<StreamId> {
        if self.context.is_null() {
            return None;
        }
        // SAFETY: the program is in a call that uses both handles.
        unsafe { handles::stream_id(self.context, self.handle, self.per_thread) }.ok()
    }
}

/// The arguments of a kernel's launch.
#[derive(Clone, Copy, Debug)]
pub struct LaunchArguments<'a> {
    name: Name<'a>,
    /// This is null for a call of the runtime.
    function: CUfunction,
    grid: Dim3,
    block: Dim3,
    dynamic_shared_bytes: u64,
    stream: Stream<'a>,
}

impl<'a> LaunchArguments<'a> {
    /// Returns the kernel's name. The name is empty if CUPTI does not know it.
    #[doc(alias = "symbolName")]
    pub fn name(&self) -> Name<'a> {
        self.name
    }

    /// Returns the size of the grid, in blocks.
    pub fn grid(&self) -> Dim3 {
        self.grid
    }

    /// Returns the size of a block, in threads.
    pub fn block(&self) -> Dim3 {
        self.block
    }

    /// Returns the shared memory asked for, for each block.
    pub fn dynamic_shared_bytes(&self) -> u64 {
        self.dynamic_shared_bytes
    }

    /// Returns the stream, or `None` if the thread has no context yet.
    pub fn stream_id(&self) -> Option<StreamId> {
        self.stream.id()
    }

    /// Returns a number that tells a driver's launches of one loaded kernel from those of another.
    pub(crate) fn function_address(&self) -> usize {
        self.function.addr()
    }

    pub(super) fn raw_context(&self) -> CUcontext {
        self.stream.context
    }
}

/// The arguments of a copy.
#[derive(Clone, Copy, Debug)]
pub struct MemcpyArguments<'a> {
    source: u64,
    destination: u64,
    bytes: u64,
    direction: CopyDirection,
    stream: Option<Stream<'a>>,
}

impl MemcpyArguments<'_> {
    /// Returns the address that is read.
    pub fn source_address(&self) -> u64 {
        self.source
    }

    /// Returns the address that is written.
    pub fn destination_address(&self) -> u64 {
        self.destination
    }

    /// Returns how much is copied.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns which way the copy goes. That is `UNKNOWN` where the call leaves the direction to
    /// the driver.
    pub fn direction(&self) -> CopyDirection {
        self.direction
    }

    /// Returns the stream, for an `Async` function.
    pub fn stream_id(&self) -> Option<StreamId> {
        self.stream?.id()
    }
}

/// The arguments of an allocation, and its result.
#[derive(Clone, Copy, Debug)]
pub struct AllocateArguments<'a> {
    bytes: u64,
    memory_kind: MemoryKind,
    address: Option<u64>,
    stream: Option<Stream<'a>>,
}

impl AllocateArguments<'_> {
    /// Returns how much is asked for.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns whether the memory is device, pinned or managed memory.
    pub fn memory_kind(&self) -> MemoryKind {
        self.memory_kind
    }

    /// Returns where the memory is, or `None` until the call has returned, and if it failed.
    pub fn address(&self) -> Option<u64> {
        self.address
    }

    /// Returns the stream, for an `Async` function.
    pub fn stream_id(&self) -> Option<StreamId> {
        self.stream?.id()
    }
}

/// The arguments of a free.
#[derive(Clone, Copy, Debug)]
pub struct FreeArguments<'a> {
    address: u64,
    stream: Option<Stream<'a>>,
}

impl FreeArguments<'_> {
    /// Returns where the memory is.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Returns the stream, for an `Async` function.
    pub fn stream_id(&self) -> Option<StreamId> {
        self.stream?.id()
    }
}
