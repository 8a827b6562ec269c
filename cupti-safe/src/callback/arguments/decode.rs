//! Which C struct holds each function's arguments, and where each one is in it.

#![allow(
    non_upper_case_globals,
    reason = "CUPTI's ids are spelt as the functions are"
)]

use std::marker::PhantomData;
use std::{fmt, ptr};

use cupti_sys::*;

use super::{
    AllocateArguments, Arguments, FreeArguments, LaunchArguments, MemcpyArguments, Stream,
    VirtualMemoryArguments as VirtualMemory,
};
use crate::activity::{CopyDirection as Direction, MemoryKind};
use crate::callback::Call;
use crate::{Api, DeviceId, Dim3, Name};

impl<'a> Call<'a> {
    /// Returns the arguments of a kernel's launch, a plain copy, an allocation, a free, or a call
    /// that manages virtual memory, or `None` for any other function.
    pub fn arguments(&self) -> Option<Arguments<'a>> {
        match self.api() {
            Api::Driver => {
                driver(self).or_else(|| virtual_memory(self).map(Arguments::VirtualMemory))
            }
            Api::Runtime => runtime(self),
        }
    }

    /// Returns the library from which this call has just given the program a `CUkernel`, or several.
    pub(crate) fn library_of_new_kernels(&self) -> Option<CUlibrary> {
        let is_done = self.api() == Api::Driver && self.has_succeeded();
        is_done.then(|| library_of_kernels(self)).flatten()
    }

    /// Returns the library that this call unloads.
    pub(crate) fn library_to_unload(&self) -> Option<CUlibrary> {
        (self.api() == Api::Driver)
            .then(|| unloaded_library(self))
            .flatten()
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Call"))
            .field("name", &self.name())
            .field("correlation_id", &self.correlation_id())
            .field("arguments", &self.arguments())
            .field("return_code", &self.return_code())
            .finish()
    }
}

/// A `match` on the function's id in which `$p` is its argument struct. A function's variant for
/// per-thread default streams has the same arguments.
macro_rules! by_function {
    ($id:expr, $p:ident of $call:ident; $($($function:ident)|+: $params:ident => $arguments:expr,)*) => {
        match $id {
            $($($function)|+ => {
                // SAFETY: this is the struct that CUPTI passes for this function.
                let $p = unsafe { $call.data.functionParams.cast::<$params>().as_ref() }?;
                Some($arguments)
            })*
            _ => None,
        }
    };
}

macro_rules! driver_launch {
    ($call:ident, $function:expr, $p:expr) => {{
        let p = $p;
        let grid = Dim3::new(p.gridDimX, p.gridDimY, p.gridDimZ);
        let block = Dim3::new(p.blockDimX, p.blockDimY, p.blockDimZ);
        // SAFETY: the macro is used for launches only.
        unsafe { $call.launch($function, grid, block, p.sharedMemBytes as usize, p.hStream) }
    }};
}

macro_rules! runtime_launch {
    ($call:ident, $p:expr, $shared:ident) => {{
        let p = $p;
        let [grid, block] = [p.gridDim, p.blockDim].map(|size| Dim3::new(size.x, size.y, size.z));
        // SAFETY: the macro is used for launches only.
        unsafe { $call.launch(ptr::null_mut(), grid, block, p.$shared, p.stream) }
    }};
}

fn driver<'a>(call: &Call<'a>) -> Option<Arguments<'a>> {
    by_function! { CUpti_driver_api_trace_cbid(call.callback_id()), p of call;
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel
        | CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz: cuLaunchKernel_params =>
            driver_launch!(call, p.f, p),
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel
        | CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz: cuLaunchCooperativeKernel_params =>
            driver_launch!(call, p.f, p),
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx
        | CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz: cuLaunchKernelEx_params =>
            driver_launch!(call, p.f, call.pointee(p.config)?),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpy
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpy_ptds: cuMemcpy_params =>
            call.memcpy([p.src, p.dst], p.ByteCount, Direction::UNKNOWN, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync_ptsz: cuMemcpyAsync_params =>
            call.memcpy([p.src, p.dst], p.ByteCount, Direction::UNKNOWN, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2_ptds: cuMemcpyHtoD_v2_params =>
            call.memcpy([p.srcHost as u64, p.dstDevice], p.ByteCount, Direction::HOST_TO_DEVICE, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2_ptsz: cuMemcpyHtoDAsync_v2_params =>
            call.memcpy([p.srcHost as u64, p.dstDevice], p.ByteCount, Direction::HOST_TO_DEVICE, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2_ptds: cuMemcpyDtoH_v2_params =>
            call.memcpy([p.srcDevice, p.dstHost as u64], p.ByteCount, Direction::DEVICE_TO_HOST, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2_ptsz: cuMemcpyDtoHAsync_v2_params =>
            call.memcpy([p.srcDevice, p.dstHost as u64], p.ByteCount, Direction::DEVICE_TO_HOST, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoD_v2
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoD_v2_ptds: cuMemcpyDtoD_v2_params =>
            call.memcpy([p.srcDevice, p.dstDevice], p.ByteCount, Direction::DEVICE_TO_DEVICE, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoDAsync_v2
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoDAsync_v2_ptsz: cuMemcpyDtoDAsync_v2_params =>
            call.memcpy([p.srcDevice, p.dstDevice], p.ByteCount, Direction::DEVICE_TO_DEVICE, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeer
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeer_ptds: cuMemcpyPeer_params =>
            call.memcpy([p.srcDevice, p.dstDevice], p.ByteCount, Direction::PEER_TO_PEER, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync
        | CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync_ptsz: cuMemcpyPeerAsync_params =>
            call.memcpy([p.srcDevice, p.dstDevice], p.ByteCount, Direction::PEER_TO_PEER, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2: cuMemAlloc_v2_params =>
            call.allocate(p.dptr, p.bytesize, MemoryKind::DEVICE, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged: cuMemAllocManaged_params =>
            call.allocate(p.dptr, p.bytesize, MemoryKind::MANAGED, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2: cuMemAllocHost_v2_params =>
            call.allocate(p.pp.cast(), p.bytesize, MemoryKind::PINNED, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc: cuMemHostAlloc_params =>
            call.allocate(p.pp.cast(), p.bytesize, MemoryKind::PINNED, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync
        | CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz: cuMemAllocAsync_params =>
            call.allocate(p.dptr, p.bytesize, MemoryKind::DEVICE, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync
        | CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz: cuMemAllocFromPoolAsync_params =>
            call.allocate(p.dptr, p.bytesize, MemoryKind::UNKNOWN, Some(p.hStream)),
        CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2: cuMemFree_v2_params =>
            call.free(p.dptr, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost: cuMemFreeHost_params =>
            call.free(p.p as u64, None),
        CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync
        | CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync_ptsz: cuMemFreeAsync_params =>
            call.free(p.dptr, Some(p.hStream)),
    }
}

/// Decodes the driver's calls that manage virtual memory.
fn virtual_memory(call: &Call) -> Option<VirtualMemory> {
    by_function! { CUpti_driver_api_trace_cbid(call.callback_id()), p of call;
        CUPTI_DRIVER_TRACE_CBID_cuMemCreate: cuMemCreate_params =>
            VirtualMemory::Create { handle: call.result(p.handle), bytes: p.size as u64, device_id: device(call.pointee(p.prop)?.location) },
        CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle: cuMemRetainAllocationHandle_params =>
            VirtualMemory::Retain { handle: call.result(p.handle), address: p.addr as u64 },
        CUPTI_DRIVER_TRACE_CBID_cuMemRelease: cuMemRelease_params =>
            VirtualMemory::Release { handle: p.handle },
        CUPTI_DRIVER_TRACE_CBID_cuMemMap: cuMemMap_params =>
            VirtualMemory::Map { handle: p.handle, address: p.ptr, bytes: p.size as u64 },
        CUPTI_DRIVER_TRACE_CBID_cuMemUnmap: cuMemUnmap_params =>
            VirtualMemory::Unmap { address: p.ptr, bytes: p.size as u64 },
    }
}

#[rustfmt::skip]
fn unloaded_library(call: &Call) -> Option<CUlibrary> {
    by_function! { CUpti_driver_api_trace_cbid(call.callback_id()), p of call;
        CUPTI_DRIVER_TRACE_CBID_cuLibraryUnload: cuLibraryUnload_params => p.library,
    }
}

#[rustfmt::skip]
fn library_of_kernels(call: &Call) -> Option<CUlibrary> {
    by_function! { CUpti_driver_api_trace_cbid(call.callback_id()), p of call;
        CUPTI_DRIVER_TRACE_CBID_cuLibraryGetKernel: cuLibraryGetKernel_params => p.library,
        CUPTI_DRIVER_TRACE_CBID_cuLibraryEnumerateKernels: cuLibraryEnumerateKernels_params => p.lib,
    }
}

fn device(location: CUmemLocation) -> Option<DeviceId> {
    let place = location.__bindgen_anon_1;
    // SAFETY: the location's type says which member of the union it holds.
    unsafe {
        match location.type_ {
            CU_MEM_LOCATION_TYPE_DEVICE => Some(DeviceId(place.id as u32)),
            CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN => {
                Some(DeviceId(place.localized.deviceId.into()))
            }
            _ => None,
        }
    }
}

/// Decodes the runtime's calls. CUDA 13's `<<<...>>>` calls `__cudaLaunchKernel`, which has no
/// argument struct, but CUPTI reports that call as `cudaLaunchKernel`.
fn runtime<'a>(call: &Call<'a>) -> Option<Arguments<'a>> {
    by_function! { CUpti_runtime_api_trace_cbid(call.callback_id()), p of call;
        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000
        | CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_ptsz_v7000: cudaLaunchKernel_v7000_params =>
            runtime_launch!(call, p, sharedMem),
        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchCooperativeKernel_v9000
        | CUPTI_RUNTIME_TRACE_CBID_cudaLaunchCooperativeKernel_ptsz_v9000: cudaLaunchCooperativeKernel_v9000_params =>
            runtime_launch!(call, p, sharedMem),
        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_v11060
        | CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_ptsz_v11060: cudaLaunchKernelExC_v11060_params =>
            runtime_launch!(call, call.pointee(p.config)?, dynamicSmemBytes),
        CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy_v3020
        | CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy_ptds_v7000: cudaMemcpy_v3020_params =>
            call.memcpy([p.src as u64, p.dst as u64], p.count, direction(p.kind), None),
        CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020
        | CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_ptsz_v7000: cudaMemcpyAsync_v3020_params =>
            call.memcpy([p.src as u64, p.dst as u64], p.count, direction(p.kind), Some(p.stream)),
        CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyPeer_v4000: cudaMemcpyPeer_v4000_params =>
            call.memcpy([p.src as u64, p.dst as u64], p.count, Direction::PEER_TO_PEER, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyPeerAsync_v4000: cudaMemcpyPeerAsync_v4000_params =>
            call.memcpy([p.src as u64, p.dst as u64], p.count, Direction::PEER_TO_PEER, Some(p.stream)),
        CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020: cudaMalloc_v3020_params =>
            call.allocate(p.devPtr.cast(), p.size, MemoryKind::DEVICE, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaMallocManaged_v6000: cudaMallocManaged_v6000_params =>
            call.allocate(p.devPtr.cast(), p.size, MemoryKind::MANAGED, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaMallocHost_v3020: cudaMallocHost_v3020_params =>
            call.allocate(p.ptr.cast(), p.size, MemoryKind::PINNED, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaHostAlloc_v3020: cudaHostAlloc_v3020_params =>
            call.allocate(p.pHost.cast(), p.size, MemoryKind::PINNED, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaMallocAsync_v11020
        | CUPTI_RUNTIME_TRACE_CBID_cudaMallocAsync_ptsz_v11020: cudaMallocAsync_v11020_params =>
            call.allocate(p.devPtr.cast(), p.size, MemoryKind::DEVICE, Some(p.hStream)),
        CUPTI_RUNTIME_TRACE_CBID_cudaMallocFromPoolAsync_v11020
        | CUPTI_RUNTIME_TRACE_CBID_cudaMallocFromPoolAsync_ptsz_v11020: cudaMallocFromPoolAsync_v11020_params =>
            call.allocate(p.ptr.cast(), p.size, MemoryKind::UNKNOWN, Some(p.stream)),
        CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020: cudaFree_v3020_params =>
            call.free(p.devPtr as u64, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaFreeHost_v3020: cudaFreeHost_v3020_params =>
            call.free(p.ptr as u64, None),
        CUPTI_RUNTIME_TRACE_CBID_cudaFreeAsync_v11020
        | CUPTI_RUNTIME_TRACE_CBID_cudaFreeAsync_ptsz_v11020: cudaFreeAsync_v11020_params =>
            call.free(p.devPtr as u64, Some(p.hStream)),
    }
}

fn direction(kind: cudaMemcpyKind) -> Direction {
    match kind {
        cudaMemcpyHostToHost => Direction::HOST_TO_HOST,
        cudaMemcpyHostToDevice => Direction::HOST_TO_DEVICE,
        cudaMemcpyDeviceToHost => Direction::DEVICE_TO_HOST,
        cudaMemcpyDeviceToDevice => Direction::DEVICE_TO_DEVICE,
        _ => Direction::UNKNOWN,
    }
}

/// The tables above give these methods nothing but the call's own arguments.
impl<'a> Call<'a> {
    /// # Safety
    ///
    /// The call is a launch. In any other, the kernel's name is junk.
    unsafe fn launch(
        &self,
        function: CUfunction,
        grid: Dim3,
        block: Dim3,
        shared: usize,
        stream: CUstream,
    ) -> Arguments<'a> {
        Arguments::Launch(LaunchArguments {
            // SAFETY: the caller keeps the contract above.
            name: unsafe { Name::from_ptr(self.data.symbolName) },
            function,
            grid,
            block,
            dynamic_shared_bytes: shared as u64,
            stream: self.stream(stream),
        })
    }

    fn memcpy(
        &self,
        [source, destination]: [u64; 2],
        bytes: usize,
        direction: Direction,
        stream: Option<CUstream>,
    ) -> Arguments<'a> {
        Arguments::Memcpy(MemcpyArguments {
            source,
            destination,
            bytes: bytes as u64,
            direction,
            stream: stream.map(|stream| self.stream(stream)),
        })
    }

    fn allocate(
        &self,
        result: *mut u64,
        bytes: usize,
        memory_kind: MemoryKind,
        stream: Option<CUstream>,
    ) -> Arguments<'a> {
        Arguments::Allocate(AllocateArguments {
            bytes: bytes as u64,
            memory_kind,
            address: self.result(result),
            stream: stream.map(|stream| self.stream(stream)),
        })
    }

    fn free(&self, address: u64, stream: Option<CUstream>) -> Arguments<'a> {
        let stream = stream.map(|stream| self.stream(stream));
        Arguments::Free(FreeArguments { address, stream })
    }

    fn stream(&self, handle: CUstream) -> Stream<'a> {
        Stream {
            context: self.data.context,
            handle,
            per_thread: self.symbol().contains("_pt"),
            callback: PhantomData,
        }
    }

    /// Returns what the call has written through `argument`, if it has succeeded.
    fn result(&self, argument: *mut u64) -> Option<u64> {
        self.has_succeeded()
            .then(|| self.pointee(argument))
            .flatten()
    }

    fn pointee<T>(&self, argument: *const T) -> Option<T> {
        // SAFETY: CUDA itself reads or has written through this argument, unless it is null.
        (!argument.is_null()).then(|| unsafe { argument.read_unaligned() })
    }
}
