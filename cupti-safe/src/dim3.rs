//! The shape of a launch.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The size of a grid, a block or a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dim3 {
    /// The width.
    pub x: u32,
    /// The height.
    pub y: u32,
    /// The depth.
    pub z: u32,
}

impl Dim3 {
    /// Returns the size `x` by `y` by `z`.
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// Returns how many blocks or threads the size has.
    pub const fn count(self) -> u64 {
        (self.x as u64 * self.y as u64).saturating_mul(self.z as u64)
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

/// A size is shown without trailing ones: `256`, `16x16`, `8x1x4`.
impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match (self.x, self.y, self.z) {
            (x, 1, 1) => format!("{x}"),
            (x, y, 1) => format!("{x}x{y}"),
            (x, y, z) => format!("{x}x{y}x{z}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_leave_out_trailing_ones() {
        let sizes = [(256, 1, 1), (16, 16, 1), (8, 1, 4)].map(|(x, y, z)| Dim3::new(x, y, z));
        assert_eq!(
            sizes.map(|size| size.to_string()),
            ["256", "16x16", "8x1x4"]
        );
        assert_eq!(sizes.map(Dim3::count), [256, 256, 32]);
    }
}
