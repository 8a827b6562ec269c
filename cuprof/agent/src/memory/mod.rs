//! Turns each way that memory comes and goes into allocations and frees.
//!
//! CUPTI's memory records are not enough for that. They show mappings as if they were memory, and
//! nothing of what a destroyed context, a destroyed pool or an unloaded module gives back. The
//! [API hook](crate::api_hook) supplies the rest.

mod physical;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::mem;

use cuprof_format::{Allocation, Event, EventKind, Place, Pool};
use cupti_safe::activity::{MemoryAction, MemoryKind, MemoryOperation, MemoryPool, PoolAction};
use cupti_safe::callback::{Arguments, Call, Module};
use cupti_safe::{ContextId, CorrelationId, DeviceId, ModuleId};
use rustc_hash::FxHashMap;

use crate::clock::Clock;
use crate::device::ordinal;
use physical::PhysicalMemory;

/// A call's record comes within a second or so, and no program maps this often meanwhile.
const MAX_MAPPING_CALLS: usize = 1 << 18;
/// A module's variables that are smaller than this fit in the pages that hold its code.
const MIN_VARIABLE_BYTES: u64 = 1 << 20;
/// Memory that has no address of its own gets one from here up, where no real address is.
const FIRST_MADE_UP_ADDRESS: u64 = 1 << 63;

#[derive(Debug)]
pub struct Allocations {
    clock: Clock,
    /// The events of callbacks that have not been sent. This is `None` between windows.
    unsent: Option<Vec<Event>>,
    /// The correlation ids of the latest mapping calls.
    mapping_calls: BTreeSet<u32>,
    physical: PhysicalMemory,
    variables: FxHashMap<(ContextId, ModuleId), Allocation>,
    last_made_up_address: u64,
    /// What each context has allocated in this window, by address.
    owned: FxHashMap<(ContextId, u64), Owned>,
    /// When each context was destroyed, in this window.
    destroyed: FxHashMap<ContextId, u64>,
    has_destroyed_pool: bool,
}

#[derive(Debug)]
struct Owned {
    allocation: Allocation,
    /// The allocations less the frees. Records of different threads come in any order, so the balance
    /// can be negative.
    balance: i32,
}

impl Allocations {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            unsent: None,
            mapping_calls: BTreeSet::new(),
            physical: PhysicalMemory::default(),
            variables: FxHashMap::default(),
            last_made_up_address: FIRST_MADE_UP_ADDRESS,
            owned: FxHashMap::default(),
            destroyed: FxHashMap::default(),
            has_destroyed_pool: false,
        }
    }

    pub fn start_window(&mut self) {
        self.unsent = Some(Vec::new());
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.unsent.as_mut().map(mem::take).unwrap_or_default()
    }

    /// Returns a free for all that each destroyed context still had. That is known only once all
    /// records so far have come.
    pub fn take_frees_of_destroyed_contexts(&mut self) -> Vec<Event> {
        let destroyed = mem::take(&mut self.destroyed);
        (self.owned)
            .extract_if(|(context, _), _| destroyed.contains_key(context))
            .filter(|(_, owned)| owned.balance > 0)
            .map(|((context, _), owned)| {
                Event::instant(destroyed[&context], 0, EventKind::Free(owned.allocation))
            })
            .collect()
    }

    /// Returns the events that have not been sent.
    pub fn end_window(&mut self) -> Vec<Event> {
        self.owned.clear();
        self.destroyed.clear();
        self.unsent.take().unwrap_or_default()
    }

    pub fn translate(&mut self, operation: MemoryOperation) -> Option<EventKind> {
        let is_imported = operation.pool_address().is_some() && operation.pool_bytes().is_none();
        if is_imported
            || self
                .mapping_calls
                .contains(&operation.correlation_id().get())
        {
            return None;
        }
        let place = match operation.memory_kind() {
            MemoryKind::PINNED => Place::Pinned,
            MemoryKind::MANAGED => Place::Managed,
            MemoryKind::DEVICE | MemoryKind::ARRAY => Place::Device(ordinal(operation.device_id())),
            // The rest are variables, which count with their module.
            _ => return None,
        };
        let (address, bytes) = (operation.address(), operation.bytes());
        let allocation = Allocation::new(place, address, bytes, pool_after(operation));
        let (change, kind) = match operation.action() {
            MemoryAction::ALLOCATE => (1, EventKind::Allocate(allocation)),
            MemoryAction::FREE => (-1, EventKind::Free(allocation)),
            _ => return None,
        };
        // A pool belongs to its GPU, and outlives the context.
        if let Some(context) = operation.context_id().filter(|_| allocation.pool.is_none()) {
            self.change_balance(context, allocation, change);
        }
        Some(kind)
    }

    fn change_balance(&mut self, context: ContextId, allocation: Allocation, change: i32) {
        match self.owned.entry((context, allocation.address)) {
            Entry::Vacant(entry) => {
                entry.insert(Owned {
                    allocation,
                    balance: change,
                });
            }
            Entry::Occupied(entry) if entry.get().balance + change == 0 => {
                entry.remove();
            }
            Entry::Occupied(mut entry) => entry.get_mut().balance += change,
        }
    }

    /// Has the call's memory records ignored. They are of mappings: of physical memory, which counts
    /// from its creation, or of another process's memory.
    pub fn on_mapping_call(&mut self, id: CorrelationId) {
        if self.mapping_calls.len() >= MAX_MAPPING_CALLS {
            self.mapping_calls.pop_first();
        }
        self.mapping_calls.insert(id.get());
    }

    /// Follows a call that has created, mapped, unmapped, retained or released physical memory.
    pub fn on_physical_memory_call(&mut self, call: &Call) {
        if let Some(Arguments::VirtualMemory(arguments)) = call.arguments()
            && call.return_code() == Some(0)
        {
            let address = self.make_up_address();
            for kind in self.physical.follow(arguments, address) {
                self.queue(call.correlation_id().get(), kind);
            }
        }
    }

    pub fn on_pool_destruction(&mut self) {
        self.has_destroyed_pool = true;
    }

    /// Records a free that may be a destroyed pool's. CUPTI has no record of a free from a pool after
    /// `cuMemPoolDestroy`. So from then on, the address of every free is recorded, and the reader
    /// looks it up.
    pub fn on_free(&mut self, call: &Call) {
        if self.has_destroyed_pool
            && let Some(Arguments::Free(arguments)) = call.arguments()
        {
            let free = Allocation::new(Place::Device(0), arguments.address(), 0, None);
            self.queue(call.correlation_id().get(), EventKind::Free(free));
        }
    }

    pub fn on_module_load(&mut self, context: ContextId, device: DeviceId, module: Module) {
        if let bytes @ MIN_VARIABLE_BYTES.. = module.variable_bytes() {
            let place = Place::Device(ordinal(device));
            let allocation = Allocation::new(place, self.make_up_address(), bytes, None);
            self.variables.insert((context, module.id()), allocation);
            self.queue(0, EventKind::Allocate(allocation));
        }
    }

    pub fn on_module_unload(&mut self, context: ContextId, module: ModuleId) {
        if let Some(allocation) = self.variables.remove(&(context, module)) {
            self.queue(0, EventKind::Free(allocation));
        }
    }

    pub fn on_context_destruction(&mut self, context: ContextId) {
        if self.unsent.is_some() {
            self.destroyed.insert(context, self.clock.now());
        }
    }

    fn make_up_address(&mut self) -> u64 {
        self.last_made_up_address += 1;
        self.last_made_up_address
    }

    fn queue(&mut self, id: u32, kind: EventKind) {
        if let Some(unsent) = &mut self.unsent {
            unsent.push(Event::instant(self.clock.now(), id, kind));
        }
    }
}

/// Returns a pool's new size, as a free of no bytes. A pool gives memory back when a stream
/// synchronizes, when the pool is trimmed and when it is destroyed.
pub fn translate_pool(record: MemoryPool) -> Option<EventKind> {
    let bytes = match record.action() {
        PoolAction::TRIM if !record.is_imported() => record.bytes(),
        PoolAction::DESTROY => 0,
        _ => return None,
    };
    let address = record.address();
    let place = Place::Device(ordinal(record.device_id()));
    let pool = Some(Pool { address, bytes });
    Some(EventKind::Free(Allocation::new(place, address, 0, pool)))
}

/// Returns the pool as the operation leaves it. `cudaFree` of a pool's memory trims the pool at once,
/// and no record gives the new size.
fn pool_after(operation: MemoryOperation) -> Option<Pool> {
    let (address, mut bytes) = operation.pool_address().zip(operation.pool_bytes())?;
    if operation.action() == MemoryAction::FREE && operation.stream_id().is_none() {
        let is_last = operation.pool_used_bytes()? <= operation.bytes();
        let needed = if is_last {
            0
        } else {
            bytes.saturating_sub(operation.bytes())
        };
        bytes = bytes.min(needed.max(operation.pool_release_threshold_bytes()?));
    }
    Some(Pool { address, bytes })
}
