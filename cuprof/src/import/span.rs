//! The events that the import keeps, in a form that is small enough to sort.

use std::cmp::Reverse;

use cuprof_format::{
    CollectiveCall, Direction, MAX_LABEL_BYTES, PROFILER_STEP_PREFIX, text_within,
};
use serde::{Deserialize, Serialize};

use super::event::{Key, TraceEvent, whole_number};

/// The operator in which the autograd engine runs a node has this name, and then the node's.
const BACKWARD_PREFIX: &str = "autograd::engine::evaluate_function: ";
/// The sizes of PyTorch's types, by their names in C++ and as a `ScalarType`, in lower case.
const TYPE_BYTES: [(u64, &[&str]); 4] = [
    (1, &["bool", "byte", "char", "signed char", "unsigned char"]),
    (2, &["short", "short int", "half", "bfloat16"]),
    (4, &["int", "float"]),
    (8, &["long", "long int", "double", "complexfloat"]),
];

/// Something that took time. The times are nanoseconds on the trace's clock.
#[derive(Debug, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    /// The host's thread, or the GPU's stream.
    pub lane: u32,
    pub kind: SpanKind,
}

impl Span {
    /// Returns the span's place in the order of time. Old traces have whole microseconds, so many
    /// spans start together. The one that holds the others comes first.
    pub fn order(&self) -> (u64, bool, Reverse<u64>) {
        let is_innermost = matches!(self.kind, SpanKind::Call { .. } | SpanKind::Gpu(_));
        (self.start, is_innermost, Reverse(self.end))
    }
}

/// Each `name` is an index into the trace's names.
#[derive(Debug, Serialize, Deserialize)]
pub enum SpanKind {
    /// A Python function ran.
    Python {
        name: u32,
    },
    /// The host called CUDA.
    Call {
        name: u32,
        correlation_id: u32,
    },
    Gpu(GpuWork),
    /// The program was in `record_function`.
    Annotation(String),
    /// The program was between two calls of `profiler.step()`.
    Step(String),
    Operator(Operator),
    /// PyTorch was asking NCCL for a collective. The text is that of a [`CollectiveCall`].
    Collective(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Operator {
    pub name: String,
    /// A forward operator and its node of the backward pass have the same number.
    pub sequence_number: Option<u64>,
}

impl Operator {
    pub fn is_backward(&self) -> bool {
        self.name.starts_with(BACKWARD_PREFIX)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GpuWork {
    pub device: u8,
    pub correlation_id: u32,
    pub graph: Option<u32>,
    pub task: GpuTask,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum GpuTask {
    Kernel {
        name: u32,
        grid: [u32; 3],
        block: [u32; 3],
        registers: u32,
        shared_bytes: u32,
    },
    /// The name is one such as `Memcpy HtoD (Pageable -> Device)`.
    Copy {
        name: u32,
        bytes: u64,
    },
    Memset {
        bytes: u64,
    },
}

impl SpanKind {
    /// Returns `None` for a category that cuprof has no use for. The capitalized ones are those of
    /// PyTorch 1.x. `intern` gives a name its index.
    pub fn of(event: &TraceEvent, mut intern: impl FnMut(&str) -> u32) -> Option<Self> {
        let number = |key| event.number(key).unwrap_or(0);
        let size = |key| [0, 1, 2].map(|axis| whole_number(&event.argument(key)[axis]));
        let correlation_id = number(Key::Correlation) as u32;
        let task = match &*event.category {
            "kernel" | "Kernel" => GpuTask::Kernel {
                name: intern(&event.name),
                grid: size(Key::Grid).map(|length| length.unwrap_or(0) as u32),
                block: size(Key::Block).map(|length| length.unwrap_or(0) as u32),
                registers: number(Key::Registers) as u32,
                shared_bytes: number(Key::SharedMemory) as u32,
            },
            "gpu_memcpy" | "Memcpy" => GpuTask::Copy {
                name: intern(&event.name),
                bytes: number(Key::Bytes),
            },
            "gpu_memset" | "Memset" => GpuTask::Memset {
                bytes: number(Key::Bytes),
            },
            "cuda_runtime" | "cuda_driver" | "Runtime" => {
                return Some(Self::Call {
                    name: intern(&event.name),
                    correlation_id,
                });
            }
            "python_function" => {
                let name = intern(super::python::kept_name(&event.name)?);
                return Some(Self::Python { name });
            }
            "cpu_op" | "Operator" | "user_annotation" => return Some(Self::of_range(event)),
            _ => return None,
        };
        let device = event.number(Key::Device).or(whole_number(&event.pid));
        Some(Self::Gpu(GpuWork {
            device: device.unwrap_or(0) as u8,
            correlation_id,
            graph: Some(number(Key::Graph) as u32).filter(|&graph| graph != 0),
            task,
        }))
    }

    fn of_range(event: &TraceEvent) -> Self {
        let name = text_within(event.name.as_bytes(), MAX_LABEL_BYTES);
        if let Some(call) = collective_call(event) {
            Self::Collective(text_within(call.to_string().as_bytes(), MAX_LABEL_BYTES))
        } else if name.starts_with(PROFILER_STEP_PREFIX) {
            Self::Step(name)
        } else if event.category == "user_annotation" {
            Self::Annotation(name)
        } else {
            let sequence_number = event.number(Key::SequenceNumber);
            Self::Operator(Operator {
                name,
                sequence_number,
            })
        }
    }
}

/// Returns the direction of a copy with this name.
pub fn direction_of(name: &str) -> Direction {
    match name.split(' ').nth(1).unwrap_or_default() {
        "HtoD" | "HtoA" => Direction::HostToDevice,
        "DtoH" | "AtoH" => Direction::DeviceToHost,
        "DtoD" | "AtoA" | "AtoD" | "DtoA" => Direction::DeviceToDevice,
        "HtoH" => Direction::HostToHost,
        "PtoP" => Direction::PeerToPeer,
        _ => Direction::Unknown,
    }
}

/// Later releases describe a collective in the operator `record_param_comms`. All have an annotation
/// such as `nccl:all_reduce` inside that, which has a size under `record_shapes`.
fn collective_call(event: &TraceEvent) -> Option<CollectiveCall<'_>> {
    let (operation, elements, element_type) = match event.argument(Key::Collective).as_str() {
        Some(operation) => (
            operation,
            event.number(Key::InputElements),
            event.argument(Key::ElementType),
        ),
        None => (
            event.name.strip_prefix("nccl:")?,
            first_input_elements(event),
            &event.argument(Key::InputTypes)[0],
        ),
    };
    let element_bytes = element_type.as_str().and_then(bytes_of_type);
    let bytes = (elements.zip(element_bytes)).and_then(|(count, size)| count.checked_mul(size));
    let group = event.argument(Key::Group).as_str();
    Some(CollectiveCall::new(operation, bytes, group))
}

fn first_input_elements(event: &TraceEvent) -> Option<u64> {
    let mut lengths = event.argument(Key::InputSizes)[0].as_array()?.iter();
    lengths.try_fold(1, |count: u64, length| count.checked_mul(length.as_u64()?))
}

fn bytes_of_type(name: &str) -> Option<u64> {
    let name = name.trim_start_matches("c10::").to_lowercase();
    let known = TYPE_BYTES.iter().find(|(_, names)| names.contains(&&*name));
    (known.map(|&(bytes, _)| bytes)).or(name.starts_with("float8_").then_some(1))
}
