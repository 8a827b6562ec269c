//! Follows the physical memory of `cuMemCreate`, which is freed with its last handle or mapping.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cuprof_format::{Allocation, EventKind, Place};
use cupti_safe::callback::VirtualMemoryArguments;
use rustc_hash::FxHashMap;

use crate::device::ordinal;

#[derive(Debug, Default)]
pub struct PhysicalMemory {
    /// A handle has an entry for each release that it still needs, the oldest first. The driver
    /// can reuse a handle before the callback of its release has run on another thread.
    handles: FxHashMap<u64, VecDeque<Arc<Allocation>>>,
    /// The mappings, by the address at which each starts.
    mappings: BTreeMap<u64, Mapping>,
}

#[derive(Debug)]
struct Mapping {
    bytes: u64,
    memory: Arc<Allocation>,
}

impl PhysicalMemory {
    /// Returns what a successful call has allocated or freed. New memory is known by `new_address`.
    /// A handle that was imported from another process is unknown here, and counts for nothing.
    pub fn follow(&mut self, call: VirtualMemoryArguments, new_address: u64) -> Vec<EventKind> {
        use VirtualMemoryArguments::{Create, Map, Release, Retain, Unmap};
        let mut dropped = Vec::new();
        match call {
            Create {
                handle: Some(handle),
                bytes,
                device_id,
            } => {
                let place =
                    device_id.map_or(Place::Pinned, |device| Place::Device(ordinal(device)));
                let allocation = Allocation::new(place, new_address, bytes, None);
                self.handles
                    .entry(handle)
                    .or_default()
                    .push_back(Arc::new(allocation));
                return vec![EventKind::Allocate(allocation)];
            }
            Retain {
                handle: Some(handle),
                address,
            } => {
                if let Some((start, mapping)) = self.mappings.range(..=address).next_back()
                    && address - start < mapping.bytes
                {
                    self.handles
                        .entry(handle)
                        .or_default()
                        .push_back(mapping.memory.clone());
                }
            }
            Release { handle } => {
                let mut references = self.handles.remove(&handle).unwrap_or_default();
                dropped.extend(references.pop_front());
                if !references.is_empty() {
                    self.handles.insert(handle, references);
                }
            }
            Map {
                handle,
                address,
                bytes,
            } => {
                if let Some(memory) = self.handles.get(&handle).and_then(VecDeque::back) {
                    let memory = memory.clone();
                    self.mappings.insert(address, Mapping { bytes, memory });
                }
            }
            Unmap { address, bytes } => {
                let range = self.mappings.range(address..address.saturating_add(bytes));
                let starts: Vec<u64> = range.map(|(&start, _)| start).collect();
                let removed = starts
                    .iter()
                    .filter_map(|start| self.mappings.remove(start));
                dropped.extend(removed.map(|mapping| mapping.memory));
            }
            _ => {}
        }
        dropped
            .into_iter()
            .filter_map(Arc::into_inner)
            .map(EventKind::Free)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use VirtualMemoryArguments::*;

    #[test]
    fn memory_lasts_until_its_last_handle_and_its_last_mapping_are_gone() {
        let create = |handle, bytes| Create {
            handle: Some(handle),
            bytes,
            device_id: None,
        };
        let map = |handle, address| Map {
            handle,
            address,
            bytes: 10,
        };
        let mut physical = PhysicalMemory::default();
        for (call, expected) in [
            (create(1, 100), 100),
            (create(2, 20), 20),
            (map(1, 0), 0),
            (map(1, 10), 0),
            (map(2, 20), 0),
            // Handle 3 is imported.
            (map(3, 30), 0),
            (
                Retain {
                    handle: Some(2),
                    address: 25,
                },
                0,
            ),
            (Release { handle: 1 }, 0),
            (Release { handle: 2 }, 0),
            (Release { handle: 3 }, 0),
            (
                Unmap {
                    address: 0,
                    bytes: 10,
                },
                0,
            ),
            (
                Unmap {
                    address: 10,
                    bytes: 30,
                },
                -100,
            ),
            (Release { handle: 2 }, -20),
        ] {
            let changes = physical.follow(call, 7).into_iter().map(|kind| match kind {
                EventKind::Allocate(allocation) => allocation.bytes as i64,
                EventKind::Free(allocation) => -(allocation.bytes as i64),
                other => panic!("{other:?}"),
            });
            assert_eq!(changes.sum::<i64>(), expected, "{call:?}");
        }
        assert!(physical.handles.is_empty() && physical.mappings.is_empty());
    }
}
