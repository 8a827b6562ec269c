//! Which API functions are recorded by default, and what each is for.

use cuprof_format::Role;
use cupti_safe::{Api, Functions};

fn roles() -> [(Role, Functions); 5] {
    [
        (Role::Launch, Functions::launches()),
        (Role::Copy, Functions::copies() | Functions::memsets()),
        (Role::Allocate, Functions::allocations()),
        (Role::Wait, Functions::waits()),
        (
            Role::Other,
            Functions::preparations() | Functions::host_functions(),
        ),
    ]
}

pub fn default_functions() -> Functions {
    let functions = roles().into_iter().map(|(_, functions)| functions);
    functions.fold(Functions::default(), |all, more| all | more)
}

pub fn role_of(api: Api, name: &str) -> Role {
    let found = (roles().into_iter()).find(|(_, functions)| functions.contains(api, name));
    found.map_or(Role::Other, |(role, _)| role)
}
