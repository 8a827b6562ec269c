//! What kind of work a kernel does, as far as its name tells.

use serde::Serialize;

use super::collectives::is_collective;
use super::demangled::Demangled;
use super::words::{has_any, words_of};

/// A kind of work on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Kind {
    MatrixProduct,
    Attention,
    Convolution,
    Normalization,
    Elementwise,
    Reduction,
    Optimizer,
    Collective,
    /// The work is a copy or a memset, and no kernel.
    Copy,
    Other,
}

/// The first kind that has one of a name's words is the kernel's. So a convolution that runs as an
/// implicit GEMM is no matrix product.
#[rustfmt::skip]
const WORDS: [(Kind, &[&str]); 7] = [
    (Kind::Optimizer, &["multi tensor apply", "adam", "adamw", "sgd", "optimizer"]),
    (Kind::Attention, &["attention", "attn", "fmha", "flash", "sdpa", "mha"]),
    (Kind::Convolution, &[
        "conv", "convolution", "convolve", "fprop", "dgrad", "wgrad", "winograd", "im 2 col",
        "col 2 im", "nchw to nhwc", "nhwc to nchw", "nhwc add padding",
    ]),
    (Kind::MatrixProduct, &[
        "gemm", "sgemm", "dgemm", "hgemm", "cgemm", "zgemm", "gemv", "gemvx", "gemmk", "nvjet",
        "matmul", "mm", "bmm", "addmm", "split kreduce", "reduce split k",
    ]),
    (Kind::Normalization, &[
        "layer norm", "layernorm", "batch norm", "batchnorm", "bn", "group norm", "rms norm",
        "rmsnorm", "gamma beta", "softmax", "soft max",
    ]),
    (Kind::Reduction, &["reduce", "reduction", "triton red", "triton per", "scan", "pool", "nll loss"]),
    (Kind::Elementwise, &[
        "elementwise", "triton poi", "triton for", "loop", "wrapped", "dropout", "cat array",
    ]),
];

impl Kind {
    /// Returns the kind of the kernel that has this symbol.
    pub fn of(symbol: &str) -> Self {
        if is_collective(symbol) {
            return Self::Collective;
        }
        let name = Demangled::of(symbol).short;
        let (base, arguments) = name.split_once('<').unwrap_or((&name, ""));
        // CUTLASS says what a kernel does only in its first template argument.
        let is_cutlass = matches!(base, "Kernel" | "Kernel2" | "device_kernel");
        let first_argument = arguments.split('<').next().unwrap_or_default();
        let words = words_of(if is_cutlass { first_argument } else { base });
        let mut kinds = WORDS
            .iter()
            .filter(|(_, phrases)| has_any(&words, *phrases));
        // Inductor also names a kernel after the products and convolutions that only border on it.
        let only_borders = words.starts_with(" triton ") && !words.starts_with(" triton tem ");
        let is_heavy = |kind| {
            matches!(
                kind,
                Self::Attention | Self::Convolution | Self::MatrixProduct
            )
        };
        let found = kinds
            .find(|&&(kind, _)| !(only_borders && words.contains(" fused ") && is_heavy(kind)));
        found.map_or(Self::Other, |&(kind, _)| kind)
    }

    /// Returns the kind in words, such as `matrix product`.
    pub fn title(self) -> &'static str {
        match self {
            Self::MatrixProduct => "matrix product",
            Self::Attention => "attention",
            Self::Convolution => "convolution",
            Self::Normalization => "normalization",
            Self::Elementwise => "elementwise",
            Self::Reduction => "reduction",
            Self::Optimizer => "optimizer",
            Self::Collective => "collective",
            Self::Copy => "copy",
            Self::Other => "other",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_of_common_libraries_have_their_kinds() {
        use Kind::*;
        for (name, kind) in [
            (
                "nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopA_NNN",
                MatrixProduct,
            ),
            (
                "Kernel2<cutlass_80_tensorop_s1688gemm_128x64_16x6_tn_align4>",
                MatrixProduct,
            ),
            ("splitKreduce_kernel<32, 16, int, float>", MatrixProduct),
            ("triton_tem_fused_addmm_0", MatrixProduct),
            ("triton_poi_fused_addmm_gelu_1", Elementwise),
            (
                "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32",
                Convolution,
            ),
            (
                "fmha_cutlassB_f32_aligned_64x64_k64_dropout_sm80",
                Attention,
            ),
            (
                "batch_norm_backward_reduce_channels_last_kernel<4, BFloat16>",
                Normalization,
            ),
            ("triton_per_fused_add_native_layer_norm_2", Normalization),
            (
                "reduce_kernel<512, 1, ReduceOp<float, MeanOps<float> > >",
                Reduction,
            ),
            (
                "vectorized_elementwise_kernel<4, flash<float> >",
                Elementwise,
            ),
            ("loop_add_fusion_3", Elementwise),
            (
                "multi_tensor_apply_kernel<TensorListMetadata<2> >",
                Optimizer,
            ),
            ("ncclDevKernel_AllReduce_Sum_f32_RING_LL", Collective),
            ("stencil", Other),
        ] {
            assert_eq!(Kind::of(name), kind, "{name}");
        }
    }
}
