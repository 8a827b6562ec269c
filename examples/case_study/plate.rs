//! The program under observation: a plate with a hot patch cools down, and a
//! thermometer on it is read now and then. The program knows nothing of CUPTI.

use std::mem;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, LaunchConfig, PushKernelArg};

const PTX: &str = include_str!("../../kernels/case_study.ptx");
/// The cells along each side, as in the kernels.
const SIZE: usize = 4096;
/// A cell just outside the hot patch.
const THERMOMETER: usize = 1500 * SIZE + 2002;

/// The program as first written, then after each fix.
pub const VERSIONS: [Version; 4] = [
    Version::new("as written", "cool_by_column", true),
    Version::new("copy one cell", "cool_by_column", false),
    Version::new("threads along rows", "cool_by_row", false),
    Version::new("multiply, not pow", "cool_without_pow", false),
];

#[derive(Clone, Copy)]
pub struct Version {
    pub name: &'static str,
    kernel: &'static str,
    copies_everything: bool,
}

impl Version {
    const fn new(name: &'static str, kernel: &'static str, copies_everything: bool) -> Self {
        Self {
            name,
            kernel,
            copies_everything,
        }
    }
}

pub struct Plate {
    version: Version,
    kernel: CudaFunction,
    host: Vec<f32>,
    now: CudaSlice<f32>,
    next: CudaSlice<f32>,
}

impl Plate {
    pub const CELLS: usize = SIZE * SIZE;

    pub fn new(context: &Arc<CudaContext>, version: Version) -> Result<Self> {
        let mut host = vec![300.0; Self::CELLS];
        for row in host.chunks_mut(SIZE).take(3000).skip(1000) {
            row[1000..2000].fill(1000.0);
        }
        let (module, stream) = (context.load_module(PTX.into())?, context.default_stream());
        let plate = Self {
            version,
            kernel: module.load_function(version.kernel)?,
            now: stream.clone_htod(&host)?,
            next: stream.alloc_zeros(host.len())?,
            host,
        };
        stream.synchronize()?;
        Ok(plate)
    }

    // ANCHOR: run
    /// Takes a hundred steps, and returns a reading for every tenth.
    pub fn run(&mut self) -> Result<Vec<f32>> {
        let mut readings = Vec::new();
        for _ in 0..10 {
            for _ in 0..10 {
                self.step()?;
            }
            readings.push(self.read_thermometer()?);
        }
        Ok(readings)
    }
    // ANCHOR_END: run

    pub fn step(&mut self) -> Result<()> {
        let config = LaunchConfig {
            grid_dim: (SIZE as u32 / 256, SIZE as u32, 1),
            block_dim: (256, 1, 1),
            shared_mem_bytes: 0,
        };
        let stream = self.now.stream().clone();
        let mut launch = stream.launch_builder(&self.kernel);
        // SAFETY: the arguments match the kernel's, and each thread has a cell.
        unsafe { launch.arg(&mut self.next).arg(&self.now).launch(config) }?;
        mem::swap(&mut self.now, &mut self.next);
        Ok(())
    }

    /// A copy to a `Vec` returns when it is done, and so waits for the steps before it.
    fn read_thermometer(&mut self) -> Result<f32> {
        let stream = self.now.stream();
        if self.version.copies_everything {
            // ANCHOR: copy_everything
            stream.memcpy_dtoh(&self.now, &mut self.host)?;
            Ok(self.host[THERMOMETER])
            // ANCHOR_END: copy_everything
        } else {
            // ANCHOR: copy_one_cell
            let cell = self.now.slice(THERMOMETER..=THERMOMETER);
            Ok(stream.clone_dtoh(&cell)?[0])
            // ANCHOR_END: copy_one_cell
        }
    }
}
