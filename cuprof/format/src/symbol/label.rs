//! A short, readable name for a library's kernel.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::demangled::Demangled;
use super::kind::Kind;
use super::words::words_of;

/// PyTorch's general kernels have their operation among their template arguments.
const GENERAL_KERNELS: [&str; 4] = [
    "elementwise_kernel",
    "elementwise_grid_stride_kernel",
    "reduce_kernel",
    "multi_tensor_apply_kernel",
];

/// These words are part of how PyTorch wraps an operation, and do not say which one it is.
#[rustfmt::skip]
const FILLER: [&str; 37] = [
    "a", "b", "unary", "binary", "ternary", "pointwise", "op", "ops", "functor", "func", "wrapper",
    "t", "cuda", "gpu", "kernel", "impl", "nocast", "launch", "on", "self", "other", "tensor",
    "scalar", "list", "alpha", "metadata", "reduce", "math", "fused", "optimizer", "direct",
    "lambda", "operator", "const", "true", "false", "array",
];

/// The types that a label can have, and what it calls each.
const TYPES: [(&str, &str); 11] = [
    ("float", "float"),
    ("double", "double"),
    ("BFloat16", "bfloat16"),
    ("__nv_bfloat16", "bfloat16"),
    ("bfloat16_t", "bfloat16"),
    ("Half", "half"),
    ("__half", "half"),
    ("long", "long"),
    ("int", "int"),
    ("bool", "bool"),
    ("char", "char"),
];

/// A name is left as it is if it has no more characters than this, and no rule fits it.
const MAX_PLAIN_CHARACTERS: usize = 32;

/// Returns what a reader would call the kernel, such as `add<float>` for PyTorch's
/// `vectorized_elementwise_kernel<4, CUDAFunctor_add<float>, ...>`. Several kernels can share a label.
pub fn label(symbol: &str) -> String {
    let name = Demangled::of(symbol).short;
    let (base, arguments) = name.split_once('<').unwrap_or((&name, ""));
    let label = of_general_kernel(base, arguments)
        .or_else(|| of_inductor(base))
        .or_else(|| of_tiled_kernel(&name, Kind::of(symbol)));
    match label {
        Some(label) => label,
        None if name.len() <= MAX_PLAIN_CHARACTERS => name,
        // CUTLASS says what a kernel does only in its first template argument.
        None if matches!(base, "Kernel" | "Kernel2") => {
            let (_, operation) = identifiers(arguments).next().unwrap_or((0, base));
            with_type(operation, arguments)
        }
        None => with_type(base, arguments),
    }
}

fn of_general_kernel(base: &str, arguments: &str) -> Option<String> {
    if !(GENERAL_KERNELS.iter())
        .any(|general| base.ends_with(general) || base.contains(&format!("{general}_")))
    {
        return None;
    }
    let (start, operation) = identifiers(arguments).find_map(|(start, identifier)| {
        let words = words_of(identifier);
        let words = words
            .split_whitespace()
            .filter(|word| !FILLER.contains(word));
        let operation = words
            .collect::<Vec<_>>()
            .join("_")
            .replace("bfloat_16", "bfloat16");
        let is_type = identifier == "unsigned" || type_named(identifier).is_some();
        (!is_type && !operation.is_empty()).then_some((start, operation))
    })?;
    let prefix = if base.starts_with("multi_tensor") {
        "foreach_"
    } else {
        ""
    };
    // A wrapper before the operation has the tensor's type, where the operation may have a wider one.
    let (before, after) = arguments.split_at(start);
    let has_type = identifiers(before).any(|(_, identifier)| type_named(identifier).is_some());
    Some(with_type(
        &format!("{prefix}{operation}"),
        if has_type { before } else { after },
    ))
}

/// Returns whether `name` is that of a kernel of `torch.compile`, such as `triton_poi_fused_add_gelu_3`.
pub fn is_inductor_kernel(name: &str) -> bool {
    name.starts_with("triton_") && name.contains("_fused_")
}

fn of_inductor(base: &str) -> Option<String> {
    let (_, operations) = base
        .split_once("_fused_")
        .filter(|_| is_inductor_kernel(base))?;
    let operations = operations.trim_end_matches(|digit: char| digit.is_ascii_digit());
    let operations = operations.trim_matches('_').replace("native_", "");
    (!operations.is_empty()).then(|| format!("fused {operations}"))
}

/// Takes the name of a kernel of cuBLAS, cuDNN or CUTLASS, which has the size of its tiles.
fn of_tiled_kernel(name: &str, kind: Kind) -> Option<String> {
    static TILE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:_|tilesize)(\d{2,3}x\d{1,3})(?:x|_)").expect("it is valid")
    });
    let tile = TILE.captures(name)?;
    let operation = match kind {
        Kind::MatrixProduct => "matmul",
        Kind::Convolution if name.contains("dgrad") => "conv_input_grad",
        Kind::Convolution if name.contains("wgrad") => "conv_weight_grad",
        Kind::Convolution => "conv",
        Kind::Attention if name.contains("cutlassB") || name.contains("bprop") => "attention_grad",
        Kind::Attention => "attention",
        _ => return None,
    };
    let types = ["bf16", "tf32", "f16", "f64", "f32"];
    Some(match types.iter().find(|&number| name.contains(number)) {
        Some(number) => format!("{operation}<{number}, {}>", &tile[1]),
        None => format!("{operation}<{}>", &tile[1]),
    })
}

/// Adds the first type among `arguments`. A cast such as `(unsigned int)32` is none.
fn with_type(operation: &str, arguments: &str) -> String {
    let mut types =
        identifiers(arguments).filter(|&(start, _)| !arguments[..start].ends_with("unsigned "));
    match types.find_map(|(_, identifier)| type_named(identifier)) {
        Some(name) => format!("{operation}<{name}>"),
        None => operation.into(),
    }
}

fn type_named(identifier: &str) -> Option<&'static str> {
    let found = TYPES.iter().find(|(name, _)| *name == identifier);
    found.map(|&(_, label)| label)
}

/// Returns each identifier with its offset.
fn identifiers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    static IDENTIFIER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b[A-Za-z_]\w*").expect("it is valid"));
    (IDENTIFIER.find_iter(text)).map(|found| (found.start(), found.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_has_the_operation_and_its_type() {
        for (name, expected) in [
            (
                "vectorized_elementwise_kernel<4, CUDAFunctor_add<float>, array<char*, 3> >",
                "add<float>",
            ),
            (
                "elementwise_kernel<128, 4, gpu_kernel_impl_nocast<BUnaryFunctor<BFloat16, BFloat16, BFloat16, MulFunctor<float> > > >",
                "mul<bfloat16>",
            ),
            (
                "vectorized_elementwise_kernel<4, GeluBackwardCUDAKernelImpl(TensorIteratorBase&, GeluType)::{lambda(float, float)#1} >",
                "gelu_backward<float>",
            ),
            (
                "reduce_kernel<512, 1, ReduceOp<float, MeanOps<float, float>, unsigned int> >",
                "mean<float>",
            ),
            (
                "multi_tensor_apply_kernel<FusedOptimizerTensorListMetadata<4>, FusedAdamMathFunctor<BFloat16, 4> >",
                "foreach_adam<bfloat16>",
            ),
            (
                "triton_per_fused_add_native_layer_norm_2",
                "fused add_layer_norm",
            ),
            (
                "sm90_xmma_gemm_f32f32_tf32f32_f32_nt_n_tilesize128x256x32_warp",
                "matmul<tf32, 128x256>",
            ),
            (
                "nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopA_NNN",
                "matmul<128x256>",
            ),
            (
                "vectorized_layer_norm_kernel<float, float, false>",
                "vectorized_layer_norm_kernel<float>",
            ),
            ("scale<float, 4>", "scale<float, 4>"),
            ("my_reduce_kernel", "my_reduce_kernel"),
        ] {
            assert_eq!(label(name), expected);
        }
    }
}
