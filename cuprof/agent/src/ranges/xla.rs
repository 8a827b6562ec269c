//! Finds the operation that XLA is running on this thread, from the NVTX range around it.

use cupti_safe::stacks::Stack;

use super::calls::with_log;
use crate::lock::lock;
use crate::os::xla;

/// The label of an operation starts with this, which the recording leaves out.
pub const XLA_LABEL_PREFIX: &str = "xla:";

/// Returns a label for the operation, or the empty stack if there is none.
#[inline]
pub fn xla_operation() -> Stack {
    let text = xla::domain().and_then(|domain| {
        with_log(|log| {
            let mut log = lock(log);
            let (_, innermost) = log.stack(domain).ranges().last()?;
            Some(innermost.decode())
        })?
    });
    match text.as_deref().and_then(name_in) {
        Some(name) => Stack::label(&format!("{XLA_LABEL_PREFIX}{name}")),
        None => Stack::EMPTY,
    }
}

/// Takes a text such as `Thunk:#name=jit(step)/Dense_0/dot_general,hlo_op=gemm.1#`. A fusion of
/// operations from several scopes has only the jitted function as its name, and gets its HLO name too.
fn name_in(range: &str) -> Option<String> {
    let fields = range.strip_prefix("Thunk:#")?.trim_end_matches('#');
    let (before, rest) = fields.split_once("hlo_op=")?;
    let hlo_name = rest.split(',').next()?;
    Some(match before.trim_end_matches(',').strip_prefix("name=") {
        Some(name) if name.contains('/') => name.into(),
        Some(function) => format!("{function}/{hlo_name}"),
        None => hlo_name.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_is_named_by_its_scope_or_else_by_its_hlo() {
        for (range, name) in [
            (
                "Thunk:#name=jit(f)/up0/dot_general,hlo_op=gemm.1,id=1#",
                Some("jit(f)/up0/dot_general"),
            ),
            (
                "Thunk:#name=jit(f),hlo_op=loop_add_fusion.3,id=2#",
                Some("jit(f)/loop_add_fusion.3"),
            ),
            ("Thunk:#hlo_op=command_buffer_1#", Some("command_buffer_1")),
            ("XlaModule:#hlo_module=jit_step#", None),
        ] {
            assert_eq!(name_in(range).as_deref(), name);
        }
    }
}
