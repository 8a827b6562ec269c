//! Which of a stack's frames its work is charged to, and what else the stack shows.

use std::rc::Rc;
use std::sync::Arc;

use cuprof_format::{Frame, FrameKind, Process};

use crate::recent::Recent;

/// Dynamo gives this prefix to the function that goes on after a graph break.
const RESUME_PREFIX: &str = "torch_dynamo_resume_in_";
/// With none of the user's code on a stack, a frame outside these packages is the next best.
const FRAMEWORKS: [&str; 7] = [
    "/torch/",
    "/triton/",
    "/jax/",
    "/jaxlib/",
    "/cupy/",
    "/numba/",
    "/tensorflow/",
];

/// What one stack says.
#[derive(Debug, Default)]
pub struct Attribution {
    /// The innermost frame of the user's own code, or else the most telling frame of a library.
    pub frame: Option<Frame>,
    pub is_own: bool,
    /// The class of the innermost `nn.Module`, or else the function of `frame`.
    pub module: Option<Arc<str>>,
    /// The operation of XLA or Inductor.
    pub operation: Option<Arc<str>>,
    pub is_backward: bool,
    /// The user's frame that called `backward()`.
    pub backward_call: Option<Frame>,
    /// The line at which `torch.compile` broke its graph, if the stack is in the rest of that function.
    pub graph_break: Option<Frame>,
    /// Whether the innermost frame is in PyTorch's own code, on its way to a launch.
    pub is_in_pytorch: bool,
    pub is_in_module: bool,
    pub is_in_optimizer: bool,
    pub is_in_data_loader: bool,
    pub is_in_compiled_function: bool,
    pub is_in_distributed: bool,
    pub is_in_autotuner: bool,
    pub is_in_triton: bool,
}

/// The attributions of one process's stacks, each worked out when it is first needed.
#[derive(Clone, Debug, Default)]
pub struct Attributions {
    recent: Recent<u32, Rc<Attribution>>,
    of_no_stack: Rc<Attribution>,
}

impl Attributions {
    #[inline]
    pub fn of(&mut self, process: &Process, stack: Option<u32>) -> &Rc<Attribution> {
        let Some(stack) = stack else {
            return &self.of_no_stack;
        };
        let frames = || process.stacks.frames(stack).collect::<Vec<_>>();
        (self.recent).get_or_insert_with(stack, || Rc::new(Attribution::of(&frames())))
    }
}

impl Attribution {
    /// Takes a stack's frames, from the innermost.
    fn of(frames: &[&Frame]) -> Self {
        let is_in = |path: &str| frames.iter().any(|frame| path_of(frame).contains(path));
        let of_kind = |kind| frames.iter().position(|frame| frame.kind == kind);
        let own = own_frames(frames).first().copied();
        let frame = own.or_else(|| library_frame(frames)).map(as_written);
        let backward = of_kind(FrameKind::Backward);
        let call_in = |outer| own_frames(outer).first().copied().map(as_written);
        Self {
            is_own: own.is_some(),
            module: (frames.iter().find_map(|frame| module_class(frame)))
                .or_else(|| Some(frame.as_ref()?.function.rsplit("<locals>.").next()?.into())),
            frame,
            operation: of_kind(FrameKind::Operation).map(|index| frames[index].function.clone()),
            is_backward: backward.is_some(),
            backward_call: backward.and_then(|index| call_in(&frames[index..])),
            graph_break: frames.iter().find_map(|frame| graph_break_before(frame)),
            is_in_pytorch: frames
                .first()
                .is_some_and(|frame| is_on_way_to_launch(frame)),
            is_in_module: is_in("/nn/modules/module.py"),
            is_in_optimizer: is_in("/torch/optim/") && backward.is_none(),
            is_in_data_loader: is_in("/torch/utils/data/"),
            is_in_compiled_function: frames.iter().any(|frame| enters_compiled_function(frame)),
            is_in_distributed: is_in("/distributed_c10d.py") || is_in("/mpi4py/"),
            is_in_autotuner: is_in("/triton/testing.py") || is_in("/runtime/benchmarking.py"),
            is_in_triton: is_in("/triton/"),
        }
    }
}

fn path_of(frame: &Frame) -> &str {
    frame.file.as_deref().unwrap_or_default()
}

/// Returns the frames of the user's own code, from the innermost. Code that has no file, or no lines,
/// counts only on a stack with nothing better, since libraries have such code too.
pub fn own_frames<'a>(frames: &[&'a Frame]) -> Vec<&'a Frame> {
    let is_own = |&(index, frame): &(usize, &&Frame)| match frame.kind {
        _ if frame.is_in_library() => false,
        FrameKind::Python => !is_generated(frame),
        FrameKind::Native => !is_cudas(frame, index.checked_sub(1).map(|callee| frames[callee])),
        _ => false,
    };
    let own = frames.iter().enumerate().filter(is_own);
    let (clear, doubtful): (Vec<&Frame>, _) = (own.map(|(_, &frame)| frame))
        .partition(|frame| frame.line.is_some() && path_of(frame) != "<string>");
    if clear.is_empty() { doubtful } else { clear }
}

/// Returns whether a library has made the frame's code. `python -c` and `exec` share the name
/// `<string>`, and Inductor's launchers have it too.
fn is_generated(frame: &Frame) -> bool {
    let typed = ["<string>", "<stdin", "<ipython-input", "<python-input"];
    let file = path_of(frame);
    file.starts_with('<') && !typed.iter().any(|start| file.starts_with(start))
        || (file, &*frame.function) == ("<string>", "launcher")
}

/// Returns whether the frame is in the CUDA runtime, which is linked into the program, or in what nvcc
/// writes for a launch. That is a stub, and a function with the kernel's name and line that calls it.
fn is_cudas(frame: &Frame, callee: Option<&Frame>) -> bool {
    let is_stub = |frame: &Frame| frame.function.contains("__device_stub_");
    let name = frame.function.split('<').next().unwrap_or_default();
    let name = name.rsplit("::").next().unwrap_or_default();
    let is_api =
        (name.strip_prefix("cuda")).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let is_internal = ["__cuda", "libcudart_", "0x"]
        .iter()
        .any(|start| name.starts_with(start));
    let calls_own_stub =
        callee.is_some_and(|stub| is_stub(stub) && is_stub_of(&stub.function, name));
    is_api || is_internal || is_stub(frame) || calls_own_stub
}

/// A stub has its kernel's mangled name, or for a template, the plain one.
fn is_stub_of(stub: &str, kernel: &str) -> bool {
    stub.contains(&format!("{}{kernel}", kernel.len()))
        || stub.contains(&format!("__device_stub_{kernel}<"))
}

fn library_frame<'a>(frames: &[&'a Frame]) -> Option<&'a Frame> {
    let is_outside_frameworks = |frame: &&&Frame| {
        let path = path_of(frame);
        path.contains("-packages/") && !FRAMEWORKS.iter().any(|name| path.contains(name))
    };
    let of_kind = |kind| frames.iter().find(|frame| frame.kind == kind);
    let found = frames.iter().find(is_outside_frameworks);
    found
        .or(of_kind(FrameKind::Python))
        .or(of_kind(FrameKind::Native))
        .copied()
}

/// Returns the frame with the name that its function has in the user's file.
pub fn as_written(frame: &Frame) -> Frame {
    let mut frame = frame.clone();
    if let Some((function, _)) = resumed_function(&frame) {
        frame.function = function.into();
    }
    frame
}

/// Takes a name such as `torch_dynamo_resume_in_forward_at_10`, and returns its function and its line.
fn resumed_function(frame: &Frame) -> Option<(&str, u32)> {
    let (_, resumed) = frame.function.rsplit_once(RESUME_PREFIX)?;
    let (function, line) = resumed.rsplit_once("_at_")?;
    Some((function, line.parse().ok()?))
}

fn graph_break_before(frame: &Frame) -> Option<Frame> {
    let (function, line) = resumed_function(frame)?;
    let mut place = Frame::new(FrameKind::Python, function);
    (place.file, place.line) = (frame.file.clone(), Some(line));
    Some(place)
}

fn is_on_way_to_launch(frame: &Frame) -> bool {
    let folders = [
        "autograd",
        "optim",
        "nn/modules",
        "_dynamo",
        "_functorch",
        "_inductor",
    ];
    let in_torch = path_of(frame).rsplit_once("/torch/");
    in_torch.is_some_and(|(_, path)| folders.iter().any(|folder| path.starts_with(folder)))
}

fn enters_compiled_function(frame: &Frame) -> bool {
    let names = ["compile_wrapper", "_TorchDynamoContext"];
    path_of(frame).ends_with("/_dynamo/eval_frame.py")
        && names.iter().any(|name| frame.function.contains(name))
}

/// Returns the class whose `forward` the frame is in. The compiler's own classes do not count.
fn module_class(frame: &Frame) -> Option<Arc<str>> {
    let class = frame
        .function
        .strip_suffix(".forward")?
        .rsplit('.')
        .next()?;
    let is_compilers = path_of(frame).contains("/torch/_") || is_generated(frame);
    (!is_compilers).then(|| class.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes frames such as `train.py:3 step`, from the outermost.
    fn attribution(kind: FrameKind, stack: &[&str]) -> Attribution {
        let frame = |text: &&str| {
            let Some((place, function)) = text.split_once(' ') else {
                return Frame::new(FrameKind::Backward, *text);
            };
            let (file, line) = place.split_once(':').unwrap();
            let mut frame = Frame::new(kind, function);
            (frame.file, frame.line) = (
                Some(file.replace("LIB", "/env/site-packages").into()),
                line.parse().ok(),
            );
            frame
        };
        let frames: Vec<Frame> = stack.iter().rev().map(frame).collect();
        Attribution::of(&frames.iter().collect::<Vec<_>>())
    }

    fn charged_line(kind: FrameKind, stack: &[&str]) -> Option<u32> {
        attribution(kind, stack).frame?.line
    }

    #[test]
    fn a_backward_kernel_has_its_forward_line_and_its_call() {
        let found = attribution(
            FrameKind::Python,
            &[
                "train.py:9 <module>",
                "LIB/torch/_tensor.py:600 Tensor.backward",
                "backward",
                "train.py:8 <module>",
                "model.py:3 make.<locals>.Block.forward",
                "LIB/torch/nn/modules/linear.py:100 Linear.forward",
            ],
        );
        let lines = [found.frame, found.backward_call].map(|frame| frame?.line);
        assert_eq!(lines, [Some(3), Some(9)]);
        assert_eq!(found.module.as_deref(), Some("Linear"));
    }

    #[test]
    fn generated_code_and_libraries_are_passed_over() {
        let line = |stack: &[&str]| charged_line(FrameKind::Python, stack);
        assert_eq!(
            line(&["a.py:1 f", "<string>:2 g", "<eval_with_key>.0:3 forward"]),
            Some(1)
        );
        assert_eq!(
            line(&["<string>:1 <module>", "<string>:2 launcher"]),
            Some(1)
        );
        let served = [
            "/env/bin/serve:1 <module>",
            "LIB/vllm/a.py:2 f",
            "LIB/torch/b.py:3 g",
        ];
        assert_eq!(line(&served), Some(2));
        assert!(!attribution(FrameKind::Python, &served).is_own);
    }

    #[test]
    fn a_launch_is_charged_to_its_line_and_not_to_what_nvcc_wrote() {
        let line = |stack: &[&str]| charged_line(FrameKind::Native, stack);
        let (stub, runtime) = (
            "a.cu:3 __device_stub__Z5scalePf",
            "a.cu:4 cudaLaunchKernel<char>",
        );
        assert_eq!(
            line(&["a.cu:1 main", "a.cu:2 scale", stub, runtime]),
            Some(1)
        );
        assert_eq!(
            line(&["a.cu:1 main", "a.cu:2 step", stub, runtime]),
            Some(2)
        );
    }

    #[test]
    fn a_resumed_function_shows_where_its_graph_broke() {
        let found = attribution(
            FrameKind::Python,
            &["a.py:11 torch_dynamo_resume_in_forward_at_10"],
        );
        assert_eq!(&*found.frame.unwrap().function, "forward");
        assert_eq!(found.graph_break.unwrap().line, Some(10));
    }
}
