//! Tells libraries' Python files from the user's own.
//!
//! A path usually shows that, but `torch.profiler` cuts the folders of `sys.path` off its paths. So
//! this module knows libraries by their names, and puts a folder back.

/// These modules of Python's own library are often on a job's stacks. Names that users often give
/// their own files, such as `profile` and `code`, are left out.
const STANDARD_MODULES: &str = "abc argparse ast asyncio bdb cProfile codecs collections concurrent \
    contextlib copy copyreg ctypes dataclasses dis enum functools genericpath gzip http importlib \
    inspect json linecache logging multiprocessing os pathlib pdb pickle posixpath queue random re \
    runpy selectors shutil socket socketserver ssl subprocess tarfile tempfile threading traceback \
    typing unittest urllib warnings weakref zipfile";

/// These installed packages often lie between the user's code and PyTorch.
const PACKAGES: &str = "IPython PIL _pytest absl accelerate apex bitsandbytes click cupy datasets \
    deepspeed diffusers einops fairscale fbgemm_gpu fire flash_attn flashinfer functorch hydra \
    ipykernel liger_kernel lightning lightning_fabric mpi4py numba numpy pandas peft pluggy \
    pytorch_lightning ray safetensors scipy sentence_transformers sglang sympy timm tokenizers torch \
    torch_geometric torchao torchaudio torchdata torchmetrics torchrec torchvision tornado tqdm \
    traitlets transformer_engine transformers triton trl vllm wandb xformers";

/// Returns the path, with the telling part of its folder put back if the file is a library's.
pub fn with_folder(path: &str) -> String {
    let is_among = |names: &str, name| names.split_whitespace().any(|known| known == name);
    let (first, is_package) = match path.split_once('/') {
        Some((package, _)) => (package, true),
        None => (path.trim_end_matches(".py"), false),
    };
    if is_package && is_among(PACKAGES, first) {
        format!(".../site-packages/{path}")
    } else if is_among(STANDARD_MODULES, first) {
        format!(".../lib/python3/{path}")
    } else {
        path.into()
    }
}
