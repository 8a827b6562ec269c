//! The GPUs of this machine.

use std::ffi::c_int;
use std::fmt;

use cupti_sys::*;

use crate::{DeviceId, Error, Result, counter_access, ffi};

/// A GPU that CUDA can see.
///
/// ```no_run
/// for device in cupti_safe::Device::all()? {
///     println!("{}: {} SMs", device.name(), device.multiprocessor_count());
/// }
/// # Ok::<(), cupti_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Device {
    ordinal: usize,
    handle: CUdevice,
    name: String,
    compute_capability: ComputeCapability,
    multiprocessor_count: u32,
    memory_bytes: u64,
}

impl Device {
    /// Returns every GPU. The list is never empty: the errors [`Error::NoDriver`] and
    /// [`Error::NoGpu`] say why there is none.
    pub fn all() -> Result<Vec<Self>> {
        (0..count()?).map(Self::get).collect()
    }

    /// Returns the GPU that CUDA calls `ordinal`. This initializes CUDA, but creates no context.
    pub fn get(ordinal: usize) -> Result<Self> {
        let count = count()?;
        if ordinal >= count {
            return Err(Error::NoSuchDevice { ordinal, count });
        }

        let (mut device, mut memory_bytes, mut name) = (0, 0, [0; 256]);
        // SAFETY: each pointer is a place for the answer. The driver is not told
        // of the name's last byte, which stays zero.
        let name = unsafe {
            driver!(cuDeviceGet(&mut device, ordinal as c_int))?;
            driver!(cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            driver!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            ffi::string(name.as_ptr())
        };
        Ok(Self {
            ordinal,
            handle: device,
            name,
            compute_capability: ComputeCapability::new(
                attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessor_count: attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory_bytes: memory_bytes as u64,
        })
    }

    /// Returns CUDA's number for this GPU, which is what cudarc takes.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Returns the id by which records refer to this GPU.
    pub fn id(&self) -> DeviceId {
        DeviceId(self.ordinal as u32)
    }

    /// Returns the product's name, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the GPU's UUID. Unlike the ordinal, the UUID is the same in every process and in
    /// NVML, whatever `CUDA_VISIBLE_DEVICES` says.
    pub fn uuid(&self) -> Result<[u8; 16]> {
        let mut uuid = CUuuid::default();
        // SAFETY: `uuid` is a place for the answer.
        unsafe { driver!(cuDeviceGetUuid_v2(&mut uuid, self.handle)) }?;
        Ok(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]))
    }

    /// Returns the generation of the GPU's instruction set.
    pub fn compute_capability(&self) -> ComputeCapability {
        self.compute_capability
    }

    /// Returns how many streaming multiprocessors (SMs) the GPU has.
    pub fn multiprocessor_count(&self) -> u32 {
        self.multiprocessor_count
    }

    /// Returns how much memory the GPU has.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    /// Returns the name of the GPU's chip, such as `GH100`, which decides what metrics it has.
    #[doc(alias = "cuptiDeviceGetChipName", alias = "cuptiProfilerInitialize")]
    pub fn chip(&self) -> Result<String> {
        counter_access::initialize()?;
        let _api_lock = counter_access::lock_counter_api();
        let mut chip = params!(CUpti_Device_GetChipName_Params through pChipName {
            deviceIndex: self.ordinal,
        });
        // SAFETY: the struct holds no pointers of ours, and the name is CUPTI's
        // own, which it keeps.
        unsafe {
            cupti!(cuptiDeviceGetChipName(&mut chip))?;
            Ok(ffi::string(chip.pChipName))
        }
    }

    /// Returns whether the CUPTI in use knows this GPU. A CUPTI that is older than the GPU does
    /// not.
    #[doc(alias = "cuptiDeviceSupported")]
    pub fn is_supported(&self) -> Result<bool> {
        let mut is_supported = 0;
        // SAFETY: the pointer is a place for the answer.
        unsafe { cupti!(cuptiDeviceSupported(self.handle, &mut is_supported)) }?;
        Ok(is_supported != 0)
    }

    /// Returns whether the GPU is a virtual one, whose host decides if it may be profiled. One that
    /// is passed through to a virtual machine whole is not.
    #[doc(alias = "cuptiDeviceVirtualizationMode")]
    pub fn is_virtual(&self) -> Result<bool> {
        let mut mode = CUPTI_DEVICE_VIRTUALIZATION_MODE_NONE;
        // SAFETY: the pointer is a place for the answer.
        unsafe { cupti!(cuptiDeviceVirtualizationMode(self.handle, &mut mode)) }?;
        Ok(mode == CUPTI_DEVICE_VIRTUALIZATION_MODE_VIRTUAL_GPU)
    }

    pub(crate) fn l2_cache_bytes(&self) -> Result<u32> {
        attribute(self.handle, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
    }

    pub(crate) fn handle(&self) -> CUdevice {
        self.handle
    }

    /// Returns the fastest that the GPU's SMs run.
    pub(crate) fn clock_khz(&self) -> Result<u32> {
        attribute(self.handle, CU_DEVICE_ATTRIBUTE_CLOCK_RATE)
    }
}

fn attribute(device: CUdevice, attribute: CUdevice_attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: `value` is a place for the answer.
    unsafe { driver!(cuDeviceGetAttribute(&mut value, attribute, device)) }?;
    Ok(value as u32)
}

fn count() -> Result<usize> {
    let mut count = 0;
    // SAFETY: `cuInit` may be repeated, and `count` is a place for the answer.
    unsafe {
        driver!(cuInit(0))?;
        driver!(cuDeviceGetCount(&mut count))?;
    }
    match count {
        ..=0 => Err(Error::NoGpu),
        count => Ok(count as usize),
    }
}

/// A compute capability, such as 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComputeCapability {
    major: u32,
    minor: u32,
}

impl ComputeCapability {
    /// Returns the compute capability `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Returns the 9 of 9.0.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// Returns the 0 of 9.0.
    pub const fn minor(self) -> u32 {
        self.minor
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}
