//! Samples, added up by source line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Samples, Stalls};
use crate::cubin::{Cubins, SourceLine};

/// A warp that has exited is sampled after its `EXIT`, so its last store is two instructions back.
const BYTES_SINCE_LAST_STORE: u64 = 2 * 16;

/// One function's samples, by source line.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FunctionSamples {
    /// The function's symbol.
    pub function: String,
    /// All of the function's samples.
    pub stalls: Stalls,
    /// The lines that have samples, from the one with the most [weight](Stalls::weight). There are none
    /// if the function was built without line information, or if its cubin was not captured.
    pub lines: Vec<(SourceLine, Stalls)>,
}

impl Samples {
    /// Adds the samples up by function and by line. The function with the most comes first.
    ///
    /// Code that was inlined from a library, such as `atomicAdd`, counts for
    /// [the line that called it](crate::cubin::Cubin::own_source_line). A warp that waits for its
    /// stores does so at the kernel's closing brace, so that wait counts for its last instruction.
    pub fn by_line(&self, cubins: &Cubins) -> Vec<FunctionSamples> {
        let mut functions = BTreeMap::<&str, (Stalls, BTreeMap<SourceLine, Stalls>)>::new();
        for (address, stalls) in self.instructions() {
            let (all, lines) = functions.entry(address.function()).or_default();
            *all += stalls;
            let Ok(cubin) = cubins.get(address) else {
                continue;
            };
            let (mut here, offset) = (stalls.clone(), address.offset());
            let draining = here.split_off("drain");
            let before = offset.saturating_sub(BYTES_SINCE_LAST_STORE);
            for (offset, stalls) in [(offset, here), (before, draining)] {
                if stalls.total() > 0
                    && let Ok(Some(line)) = cubin.own_source_line(address.function(), offset)
                {
                    *lines.entry(line).or_default() += &stalls;
                }
            }
        }
        let functions = functions.into_iter().map(|(function, (stalls, lines))| {
            let mut lines: Vec<_> = lines.into_iter().collect();
            lines.sort_by_key(|(_, stalls)| Reverse(stalls.weight()));
            FunctionSamples {
                function: function.into(),
                stalls,
                lines,
            }
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by_key(|function| Reverse(function.stalls.total()));
        functions
    }
}
