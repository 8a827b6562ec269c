//! Recognizing the kernels that communicate with other GPUs, and so mostly wait for them.

use super::demangled::Demangled;
use super::words::{has_any, words_of};

/// The words that mark NCCL's kernels.
const NCCL: [&str; 2] = ["nccl", "one rank reduce"];

/// The words that mark other libraries' kernels.
const OTHERS: [&str; 28] = [
    // These are the operations, as PyTorch, TensorRT-LLM, FlashInfer, MSCCL++ and XLA name them.
    "all reduce",
    "allreduce",
    "all gather",
    "allgather",
    "reduce scatter",
    "reducescatter",
    "all to all",
    "allto all",
    "alltoall",
    "alltoallv",
    "all 2 all",
    "a 2 a",
    "send recv",
    "sendrecv",
    // This is vLLM's and SGLang's name.
    "cross device reduce",
    // These come from PyTorch's symmetric memory, and from XLA.
    "multimem",
    "barrier kernel",
    "put signal",
    "wait signal",
    // These libraries do nothing but communicate.
    "nvshmem",
    "nvshmemi",
    "nvshmemx",
    "deep ep",
    "msccl",
    "mscclpp",
    "ncclx",
    "userbuffers",
    "kuserbuffers",
];

/// Returns whether the kernel is one of NCCL's.
pub fn is_nccl(symbol: &str) -> bool {
    is_named(symbol, &NCCL)
}

/// Returns whether the kernel is a collective of NCCL's or of another known library.
pub fn is_collective(symbol: &str) -> bool {
    is_named(symbol, NCCL.iter().chain(&OTHERS))
}

fn is_named<'a>(symbol: &str, phrases: impl IntoIterator<Item = &'a &'a str>) -> bool {
    // A template's arguments can name anything.
    let qualified = Demangled::of(symbol).qualified;
    let words = words_of(qualified.split('<').next().unwrap_or_default());
    // Inductor names a kernel after the operations around it, collectives included.
    let is_inductor_kernel = words.starts_with(" triton ") && words.contains(" fused ");
    !is_inductor_kernel && has_any(&words, phrases)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nccls_kernels_are_recognized_in_every_form() {
        for symbol in [
            "ncclKernel_Broadcast",
            "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE",
            "__nv_static_32__b4148644_10_onerank_cu_fdf47990__ZN43_GLOBAL__N__b4148644_10_onerank_cu_\
             fdf4799013oneRankReduceI13FuncPreMulSumIfEEEvPvS3_mmb",
        ] {
            assert!(is_nccl(symbol) && is_collective(symbol), "{symbol}");
        }
    }

    #[test]
    fn other_libraries_collectives_are_recognized() {
        for symbol in [
            "_ZN4vllm26cross_device_reduce_1stageIfLi2EEEvPT_",
            "cross_device_reduce_2stage",
            "multimem_broadcast_kernel",
            "one_shot_all_reduce_kernel",
            "twoShotAllReduceKernel",
            "moereduce_allreduce_fusion_kernel_oneshot_lamport",
            "moeAlltoAllKernel",
            "moeA2ADispatchKernel",
            "nvshmemi_proxy_rma_entrypoint",
            "_ZN7deep_ep9intranode8dispatchEv",
            "allreduce7",
            "userbuffers_fp16_sum_inplace_gpu_rr_rs",
        ] {
            assert!(is_collective(symbol) && !is_nccl(symbol), "{symbol}");
        }
    }

    #[test]
    fn kernels_that_only_sound_like_collectives_are_not() {
        for symbol in [
            "small_gather",
            "small_reduce_kernel",
            "scatter_reduce",
            "triton_poi_fused_all_reduce_add_0",
            "flash_fwd_splitkv_combine_kernel",
            "_Z7softmaxI9AllreduceEvv",
            "_Z4copyP8ncclComm",
        ] {
            assert!(!is_collective(symbol), "{symbol}");
        }
    }
}
