//! The schemas of payloads that the program has registered.

use super::strings::Handle;
use crate::nvtx::payload::layout::Layout;
use crate::os::append_only::AppendOnlyList;

struct Schema {
    domain: Handle,
    id: u64,
    layout: Layout,
}

/// The schemas are in a hash table of lists that only grow, so that a push can read them with no lock.
static TABLE: [AppendOnlyList<Schema>; 1024] = [const { AppendOnlyList::new() }; _];

fn list_of(id: u64) -> &'static AppendOnlyList<Schema> {
    &TABLE[id as usize % TABLE.len()]
}

/// Adds a schema, which hides any older one with its domain and id.
pub fn add(domain: Handle, id: u64, layout: Layout) {
    list_of(id).push(Schema { domain, id, layout });
}

pub fn find(domain: Handle, id: u64) -> Option<&'static Layout> {
    let mut schemas = list_of(id).iter();
    let schema = schemas.find(|schema| (schema.domain, schema.id) == (domain, id))?;
    Some(&schema.layout)
}
