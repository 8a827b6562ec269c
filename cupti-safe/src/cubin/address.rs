//! Where an instruction is.

use serde::{Deserialize, Serialize};

use crate::CubinCrc;

/// One instruction of a program. Addresses sort by cubin, function and offset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// Saves a map of addresses as a list of pairs, since a key in JSON has to be a string.
pub(crate) mod as_pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Address;

    pub fn serialize<S: Serializer>(
        map: &BTreeMap<Address, impl Serialize>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<Address, T>, D::Error> {
        Vec::<(Address, T)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}
