//! The named ranges of a user replay, and whether its passes agree on them.

/// The named ranges. A range's name stays here, and CUPTI knows the range by its index. So a name
/// can be any text, whatever CUPTI would make of slashes or zero bytes.
#[derive(Debug, Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    /// The ranges that are open, outermost first.
    open: Vec<usize>,
    this_pass: Vec<usize>,
    first_pass: Option<Vec<usize>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Node {
    pub name: String,
    /// The ranges that this range is inside, outermost first.
    pub ancestors: Vec<usize>,
}

impl Tree {
    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    pub fn opened_in_this_pass(&self) -> usize {
        self.this_pass.len()
    }

    /// Opens a range, and returns its index, which a repeat in the same place shares.
    pub fn enter(&mut self, name: &str) -> usize {
        let node = Node {
            name: name.to_owned(),
            ancestors: self.open.clone(),
        };
        let known = self.nodes.iter().position(|other| *other == node);
        let index = known.unwrap_or(self.nodes.len());
        if known.is_none() {
            self.nodes.push(node);
        }
        self.open.push(index);
        self.this_pass.push(index);
        index
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }

    /// Ends a pass, and returns whether it opened the same ranges as the first.
    pub fn end_pass(&mut self) -> bool {
        let this_pass = std::mem::take(&mut self.this_pass);
        *self.first_pass.get_or_insert_with(|| this_pass.clone()) == this_pass
    }

    /// Returns each range and its index, followed by the ranges inside it.
    pub fn in_order(&self) -> Vec<(usize, &Node)> {
        let mut nodes: Vec<_> = self.nodes.iter().enumerate().collect();
        nodes.sort_by_cached_key(|(index, node)| [&node.ancestors[..], &[*index]].concat());
        nodes
    }
}
