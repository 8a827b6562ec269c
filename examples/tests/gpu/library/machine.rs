//! Records that describe the machine and its resources.

use std::time::Duration;
use std::{mem, ptr, thread};

use anyhow::{Context as _, Result};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute::*};
use cupti_safe::activity::*;
use cupti_safe::{Context, Error, Library, Version};
use fixtures::Case;

use super::Launcher;
use crate::device::{gpu, require_cupti};

pub fn cases() -> Vec<Case> {
    let always = fixtures::cases!["records_of_the_machine":
        #[shared] the_device_matches_the_driver,
        #[shared] old_and_new_contexts_and_streams_are_described,
        sensors_agree_with_the_driver,
        the_gpu_is_on_the_bus,
        every_kind_starts_or_says_why_not,
    ];
    let newer = fixtures::cases!["records_of_green_contexts":
        #[shared] a_green_context_has_its_share,
    ];
    let switches = fixtures::cases!["records_of_context_switches": two_contexts_take_turns];
    always.into_iter().chain(newer).chain(switches).collect()
}

fn the_device_matches_the_driver() -> Result<()> {
    let (launcher, gpu) = (Launcher::new()?, gpu()?);
    let attribute = |attribute| {
        launcher
            .context()
            .attribute(attribute)
            .map(|value| value as u32)
    };
    assert!(gpu.is_supported()? && !gpu.is_virtual()?);
    // From 13.0 on each record's name is ours to free, so ask more than once.
    for _ in 0..3 {
        let log = launcher.trace(&[Kind::DeviceInfo], || Ok(()))?;
        let devices = all!(DeviceInfo in log);
        let device = devices
            .iter()
            .find(|device| device.is_visible() && device.id() == gpu.id());
        let device = device.unwrap_or_else(|| panic!("{devices:#?}"));
        assert_eq!(device.name().to_string(), gpu.name());
        assert_eq!(
            device.uuid(),
            launcher.context().uuid()?.bytes.map(|byte| byte as u8)
        );
        assert_eq!(device.compute_capability(), gpu.compute_capability());
        assert_eq!(device.multiprocessor_count(), gpu.multiprocessor_count());
        assert_eq!(device.memory_bytes(), gpu.memory_bytes());
        assert_eq!(
            device.l2_cache_bytes(),
            attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?
        );
        let bus_bytes = u64::from(attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?) / 8;
        let hertz = u64::from(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?) * 1000;
        assert_eq!(device.memory_bytes_per_second(), 2 * bus_bytes * hertz);
    }
    Ok(())
}

fn old_and_new_contexts_and_streams_are_described() -> Result<()> {
    let launcher = Launcher::new()?;
    let (context, mut urgent) = (Context::from(launcher.context()), None);
    let log = launcher.trace(&[Kind::ContextInfo, Kind::StreamInfo], || {
        urgent = Some(launcher.context().new_stream_with_priority(-1)?);
        Ok(())
    })?;
    let_all!([described] = ContextInfo in log);
    let default_stream = context.stream_id(&launcher.context().default_stream())?;
    assert_eq!(
        (described.id(), described.default_stream_id()),
        (context.id()?, default_stream)
    );
    assert_eq!(
        (described.parent_id(), described.multiprocessor_count()),
        (None, None)
    );

    let streams = all!(StreamInfo in log);
    let find = |id| {
        streams
            .iter()
            .find(|stream| stream.id() == id)
            .map(|stream| (stream.mode(), stream.priority()))
    };
    assert_eq!(
        find(launcher.stream_id()?),
        Some((StreamMode::NON_BLOCKING, 0)),
        "{streams:?}"
    );
    let (mode, priority) = find(context.stream_id(&urgent.unwrap())?).unwrap();
    assert_eq!(mode, StreamMode::NON_BLOCKING);
    // CUPTI 13.5 reports every priority as 0 under a driver for CUDA 13.0.
    if Some(Library::load()?.version()) <= cupti_safe::driver_version() {
        assert_eq!(priority, -1);
    }
    Ok(())
}

fn sensors_agree_with_the_driver() -> Result<()> {
    gpu()?;
    let trace = Trace::builder().kinds([Kind::Environment]).start()?;
    let launcher = Launcher::new()?;
    launcher.launch(Launcher::ONE_THREAD, 1 << 26)?;
    thread::sleep(Duration::from_secs(1));
    launcher.stream.synchronize()?;
    let log = trace.finish()?;

    let readings: Vec<_> = all!(Environment in log)
        .iter()
        .filter_map(Environment::reading)
        .collect();
    let memory_khz = launcher
        .context()
        .attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)? as u32;
    let is_full_speed = |r: &SensorReading| matches!(r, SensorReading::Clocks { memory_mhz, .. } if *memory_mhz == memory_khz / 1000);
    let is_warm = |r: &SensorReading| {
        matches!(
            r,
            SensorReading::Temperature {
                celsius: 10..110,
                ..
            }
        )
    };
    assert!(
        readings.iter().any(is_full_speed) && readings.iter().any(is_warm),
        "{readings:?}"
    );
    Ok(())
}

fn the_gpu_is_on_the_bus() -> Result<()> {
    let log = Launcher::new()?.trace(&[Kind::Pcie], || Ok(()))?;
    let (devices, id) = (all!(Pcie in log), gpu()?.id());
    let link = devices
        .iter()
        .find(|device| device.device_id() == Some(id))
        .unwrap();
    // The standard fixes each generation's rate.
    let rates = [2500, 5000, 8000, 16000, 32000, 64000];
    assert_eq!(
        link.megatransfers_per_second(),
        rates[usize::from(link.generation()) - 1]
    );
    assert!(link.lane_count().is_power_of_two() && link.lane_count() <= 16);
    Ok(())
}

fn every_kind_starts_or_says_why_not() -> Result<()> {
    let (launcher, cupti) = (Launcher::new()?, Library::load()?.version());
    for &kind in Kind::ALL {
        match Trace::builder().kinds([kind]).start() {
            Err(Error::TooOld { needed, .. }) => assert!(cupti < needed),
            Err(Error::GraphTraceTooLate) if kind == Kind::Graph => {}
            Err(_) if kind == Kind::CudaEvent && cupti < Version::new(12, 9) => {}
            trace => {
                let trace = trace.with_context(|| format!("{kind:?}"))?;
                launcher.launch_one()?;
                launcher.stream.synchronize()?;
                let log = trace.finish()?;
                assert!(
                    log.loss().is_nothing() && all!(Unknown in log).is_empty(),
                    "{kind:?}: {log:?}"
                );
            }
        }
    }
    Ok(())
}

fn two_contexts_take_turns() -> Result<()> {
    require_cupti(Kind::ContextSwitch.since())?;
    let (launcher, mut second) = (Launcher::new()?, None);
    let log = launcher.trace(&[Kind::ContextSwitch], || {
        let context = CudaContext::new_non_primary(0, 0)?;
        second = Some(Context::from(&context).id()?);
        // CUPTI often leaves out the start of a new context's first turn, so it gets two.
        for _ in 0..2 {
            context.default_stream().alloc_zeros::<u8>(100)?;
            context.synchronize()?;
            launcher.launch_one()?;
            launcher.stream.synchronize()?;
        }
        Ok(())
    })?;
    let switches = all!(ContextSwitch in log);
    for is_in in [true, false] {
        let is_it = |switch: &ContextSwitch| {
            (Some(switch.context_id()), switch.is_switched_in()) == (second, is_in)
        };
        assert!(switches.iter().any(is_it), "{switches:?}");
    }
    Ok(())
}

fn a_green_context_has_its_share() -> Result<()> {
    require_cupti(Kind::GreenContextInfo.since())?;
    let launcher = Launcher::new()?;
    let log = launcher.trace(&[Kind::GreenContextInfo], || {
        let device = launcher.context().cu_device();
        let (mut description, mut green, mut groups) = (ptr::null_mut(), ptr::null_mut(), 1);
        // SAFETY: zeroes are an empty resource, and each call fills in the next one's input.
        unsafe {
            let (mut whole, mut part) = (mem::zeroed(), mem::zeroed());
            let sms = sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
            sys::cuDeviceGetDevResource(device, &mut whole, sms).result()?;
            sys::cuDevSmResourceSplitByCount(
                &mut part,
                &mut groups,
                &whole,
                ptr::null_mut(),
                0,
                16,
            )
            .result()?;
            sys::cuDevResourceGenerateDesc(&mut description, &mut part, 1).result()?;
            let flags = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
            sys::cuGreenCtxCreate(&mut green, description, device, flags).result()?;
            Ok(sys::cuGreenCtxDestroy(green).result()?)
        }
    })?;
    let_all!([green] = GreenContextInfo in log);
    assert_eq!(
        (green.multiprocessor_count(), green.parent_id()),
        (16, launcher.context_id()?)
    );
    Ok(())
}
