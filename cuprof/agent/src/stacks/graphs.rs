//! Takes a stack as each node of a graph is created, since a graph's launch has only one for all.

use std::cell::RefCell;
use std::hash::Hash;
use std::mem;
use std::sync::{LazyLock, Mutex};

use cupti_safe::callback::{ResourceAction, ResourceEvent};
use cupti_safe::stacks::Stack;
use cupti_safe::{GraphId, GraphNodeId};
use rustc_hash::FxHashMap;

use super::child_graphs::NewNodes;
use crate::lock::lock;
use crate::ranges;

/// The events that [`on_resource`] is for.
pub const ACTIONS: [ResourceAction; 3] = [
    ResourceAction::NODE_CREATED,
    ResourceAction::NODE_CLONED,
    ResourceAction::GRAPH_INSTANTIATED,
];

/// At least this many of the nodes, and of the graphs, that were last created or run keep their stacks.
const KEPT: usize = 400_000;

static NODES: LazyLock<Mutex<Latest<u64, NodeOrigin>>> = LazyLock::new(Mutex::default);
static GRAPHS: LazyLock<Mutex<Latest<u32, Stack>>> = LazyLock::new(Mutex::default);

thread_local! {
    static NEW_NODES: RefCell<NewNodes> = RefCell::default();
}

/// Where a node comes from.
#[derive(Clone, Copy, Debug)]
pub enum NodeOrigin {
    /// The program captured or added the node at this stack.
    Captured(Stack),
    /// XLA added the node for this operation. XLA makes graphs by itself, at whichever call is the
    /// first, so the node belongs to the stack that launches it.
    Operation(Stack),
}

pub fn on_resource(event: &ResourceEvent) {
    if !super::are_on() {
        return;
    }
    if let Some(node) = event.graph_node_id() {
        let original = event.original_graph_node_id();
        // The list is gone only while the thread ends.
        let _ = NEW_NODES.try_with(|nodes| nodes.borrow_mut().add(node.get(), original.is_some()));
        let origin = match original {
            Some(original) => origin_of(original),
            None => Some(match ranges::xla_operation() {
                Stack::EMPTY => NodeOrigin::Captured(super::of_cuda_call()),
                operation => NodeOrigin::Operation(operation),
            }),
        };
        if let Some(origin) = origin {
            lock(&NODES).insert(node.get(), origin);
        }
    } else if event.action() == ResourceAction::GRAPH_INSTANTIATED {
        let new_nodes = NEW_NODES.try_with(RefCell::take).unwrap_or_default();
        // CUPTI before 12.3 cannot give an instance's id, which is then read from its nodes.
        let given = event.graph_id().map(GraphId::get);
        let Some(graph) = given.or_else(|| new_nodes.graph_of_last_clone()) else {
            return;
        };
        let stack = super::of_cuda_call();
        lock(&GRAPHS).insert(graph, stack);
        let mut origins = lock(&NODES);
        for (old, new) in new_nodes.moved_into(graph) {
            if let Some(origin) = origins.remove(old) {
                origins.insert(new, origin);
            }
        }
    }
}

pub fn origin_of(node: GraphNodeId) -> Option<NodeOrigin> {
    lock(&NODES).get(node.get())
}

/// Returns the stack that instantiated the graph, the first time that it is asked for.
pub fn take_stack_of(graph: GraphId) -> Option<Stack> {
    lock(&GRAPHS).remove(graph.get())
}

/// A map that forgets what has not been used for long. A node's records can arrive after it has been
/// destroyed, so its destruction is no help.
#[derive(Debug)]
struct Latest<K, V> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
}

impl<K, V> Default for Latest<K, V> {
    fn default() -> Self {
        Self {
            newer: FxHashMap::default(),
            older: FxHashMap::default(),
        }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> Latest<K, V> {
    fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= KEPT {
            self.older = mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }

    fn get(&mut self, key: K) -> Option<V> {
        if let Some(&value) = self.newer.get(&key) {
            return Some(value);
        }
        let value = self.older.remove(&key)?;
        self.insert(key, value);
        Some(value)
    }

    fn remove(&mut self, key: K) -> Option<V> {
        self.newer.remove(&key).or_else(|| self.older.remove(&key))
    }
}
