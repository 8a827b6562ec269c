//! The metrics that every chip from Turing on has, by what they mean to a rule.

macro_rules! counters {
    ($($name:ident = $metric:literal,)*) => {
        $(pub const $name: &str = $metric;)*
        pub const ALL: &[&str] = &[$($name),*];
    };
}

counters! {
    // ANCHOR: metrics
    DURATION = "gpu__time_duration.sum",
    SM_CYCLES = "sm__cycles_elapsed.sum",
    CYCLES = "sm__cycles_elapsed.avg",
    SM_CLOCK = "gpc__cycles_elapsed.avg.per_second",
    MEAN_BUSY_CYCLES = "sm__cycles_active.avg",
    MOST_BUSY_CYCLES = "sm__cycles_active.max",
    BLOCKS = "sm__ctas_launched.sum",
    RESIDENT_BLOCKS = "sm__ctas_active.avg.per_cycle_active",
    OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active",

    DRAM_PERCENT = "dram__bytes.sum.pct_of_peak_sustained_elapsed",
    L2_PERCENT = "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    L1_PERCENT = "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    ATOMICS_PERCENT = "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",
    ISSUE_PERCENT = "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    FP32_PERCENT = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_elapsed",
    FP64_PERCENT = "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
    INTEGER_PERCENT = "sm__pipe_alu_cycles_active.avg.pct_of_peak_sustained_elapsed",
    SPECIAL_PERCENT = "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed",
    TENSOR_PERCENT = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",

    DRAM_BYTES = "dram__bytes.sum",
    DRAM_PEAK_BYTES = "dram__bytes.sum.peak_sustained",
    DRAM_CLOCK = "dram__cycles_elapsed.avg.per_second",
    GLOBAL_BYTES = "sm__sass_data_bytes_mem_global.sum",
    LOAD_REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    STORE_REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    LOAD_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    STORE_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    LOCAL_LOAD_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    LOCAL_STORE_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    SHARED_LOAD_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    SHARED_STORE_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    SHARED_ATOMIC_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum",
    LOAD_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    STORE_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",

    WARP_INSTRUCTIONS = "smsp__inst_executed.sum",
    THREAD_INSTRUCTIONS = "smsp__thread_inst_executed_pred_on.sum",
    FP16_ADDS = "sm__sass_thread_inst_executed_op_hadd_pred_on.sum",
    FP16_MULTIPLIES = "sm__sass_thread_inst_executed_op_hmul_pred_on.sum",
    FP16_FMAS = "sm__sass_thread_inst_executed_op_hfma_pred_on.sum",
    FP16_PEAK_FMAS = "sm__sass_thread_inst_executed_op_hfma_pred_on.sum.peak_sustained",
    FP32_ADDS = "sm__sass_thread_inst_executed_op_fadd_pred_on.sum",
    FP32_MULTIPLIES = "sm__sass_thread_inst_executed_op_fmul_pred_on.sum",
    FP32_FMAS = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum",
    FP32_PEAK_FMAS = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained",
    FP64_ADDS = "sm__sass_thread_inst_executed_op_dadd_pred_on.sum",
    FP64_MULTIPLIES = "sm__sass_thread_inst_executed_op_dmul_pred_on.sum",
    FP64_FMAS = "sm__sass_thread_inst_executed_op_dfma_pred_on.sum",
    FP64_PEAK_FMAS = "sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained",
    // ANCHOR_END: metrics
}

/// One kernel's values, by the names of their metrics.
#[derive(Clone, Copy)]
pub struct Counters<'a>(&'a dyn Fn(&str) -> Option<f64>);

impl<'a> Counters<'a> {
    pub fn new(value_of: &'a dyn Fn(&str) -> Option<f64>) -> Self {
        Self(value_of)
    }

    /// Returns `None` if the GPU gave no value.
    pub fn get(self, name: &str) -> Option<f64> {
        (self.0)(name)
    }

    pub fn sum<const N: usize>(self, names: [&str; N]) -> Option<f64> {
        names.into_iter().map(|name| self.get(name)).sum()
    }

    /// Returns how often something happened in each cycle of each SM.
    pub fn per_sm_cycle(self, count: f64) -> Option<f64> {
        ratio(count, self.get(SM_CYCLES)?)
    }

    pub fn sm_count(self) -> Option<f64> {
        ratio(self.get(SM_CYCLES)?, self.get(CYCLES)?).map(f64::round)
    }

    /// Returns how many of a warp's 32 threads take part in the mean instruction.
    pub fn active_threads(self) -> Option<f64> {
        ratio(self.get(THREAD_INSTRUCTIONS)?, self.get(WARP_INSTRUCTIONS)?)
    }
}

/// Returns `None` unless `whole` is above 0.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
