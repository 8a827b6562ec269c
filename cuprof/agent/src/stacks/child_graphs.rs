//! Finds the ids that the nodes of child graphs have in records. XLA makes each call of cuBLAS a
//! child graph.
//!
//! To instantiate a graph, the driver clones it and its children. It then moves each child's nodes
//! into the clone, under the next free ids, and CUPTI has no callback for that. A node's id is its
//! graph's id in the high half, and its index in the low half. None of this is documented, so the
//! ids are given only when the callbacks have the shape that CUDA 13.0 gives them.

/// An instantiation with more nodes than this is not followed.
const MAX_NODES: usize = 400_000;

/// The nodes that one thread has created since it last instantiated a graph.
#[derive(Debug, Default)]
pub struct NewNodes(Vec<Node>);

#[derive(Clone, Copy, Debug)]
struct Node {
    id: u64,
    is_clone: bool,
}

impl Node {
    fn graph(self) -> u32 {
        (self.id >> 32) as u32
    }
}

impl NewNodes {
    pub fn add(&mut self, id: u64, is_clone: bool) {
        // A clone is first reported as created.
        self.0.pop_if(|last| last.id == id);
        if self.0.len() < MAX_NODES {
            self.0.push(Node { id, is_clone });
        }
    }

    /// Returns the graph of the latest clone. After an instantiation that is the instance, since a
    /// child's nodes are cloned before the node that holds them.
    pub fn graph_of_last_clone(&self) -> Option<u32> {
        self.0
            .iter()
            .rfind(|node| node.is_clone)
            .map(|node| node.graph())
    }

    /// Takes the id of a new instance. Returns the old and the new id of each node that has moved.
    pub fn moved_into(self, instance: u32) -> Vec<(u64, u64)> {
        let own = (self.0.iter()).filter(|node| node.is_clone && node.graph() == instance);
        let first_free = u64::from(instance) << 32 | own.count() as u64;
        // Each child that is dissolved leaves one node, which is no clone, in a graph of the driver's.
        let later = self.0.iter().filter(|node| node.graph() > instance);
        let (moved, dissolved): (Vec<Node>, Vec<Node>) = later.partition(|node| node.is_clone);
        let children = moved.chunk_by(|a, b| a.graph() == b.graph()).count();
        let is_nested = !moved.is_sorted_by_key(|node| node.graph());
        if is_nested || children != dissolved.len() || self.0.len() == MAX_NODES {
            return Vec::new();
        }
        moved.iter().map(|node| node.id).zip(first_free..).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(clones: &[u64], others: &[u64]) -> Vec<(u64, u64)> {
        let mut nodes = NewNodes::default();
        for &id in clones {
            nodes.add(id, false);
            nodes.add(id, true);
        }
        others.iter().for_each(|&id| nodes.add(id, false));
        assert_eq!(nodes.graph_of_last_clone(), Some(7));
        nodes.moved_into(7)
    }

    #[test]
    fn a_childs_nodes_follow_the_parents_own() {
        let id = |graph: u64, index: u64| graph << 32 | index;
        // The graph 7 has a child of two nodes, a kernel, and a child of one node.
        let clones = [
            id(3, 0),
            id(8, 0),
            id(8, 1),
            id(7, 0),
            id(7, 1),
            id(9, 0),
            id(7, 2),
        ];
        assert_eq!(
            moved(&clones, &[id(10, 0), id(10, 2), id(7, 6)]),
            [
                (id(8, 0), id(7, 3)),
                (id(8, 1), id(7, 4)),
                (id(9, 0), id(7, 5))
            ]
        );
        // One child has not been dissolved, so the ids are unknown.
        assert_eq!(moved(&clones, &[id(10, 0)]), []);
        let nested = [id(9, 0), id(8, 0), id(7, 0)];
        assert_eq!(moved(&nested, &[id(10, 0), id(10, 1)]), []);
    }
}
