//! Where an instruction is.

use crate::CubinCrc;

/// One instruction of a program. Addresses sort by cubin, function and offset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub(crate) cubin: CubinCrc,
    pub(crate) function: String,
    pub(crate) offset: u64,
}

impl Address {
    /// Returns the [`crc`](super::Cubin::crc) of the instruction's cubin.
    pub fn cubin_crc(&self) -> CubinCrc {
        self.cubin
    }

    /// Returns the function's symbol, which is mangled unless it is `extern "C"`.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// Returns how many bytes into the function the instruction is.
    #[doc(alias = "pcOffset")]
    pub fn offset(&self) -> u64 {
        self.offset
    }
}
