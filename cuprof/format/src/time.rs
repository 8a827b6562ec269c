//! A recording's unit of time, which is the nanosecond.

/// A microsecond, in a recording's unit of time.
pub const MICROSECOND: u64 = 1000;
/// A millisecond, in a recording's unit of time.
pub const MILLISECOND: u64 = 1000 * MICROSECOND;
/// A second, in a recording's unit of time.
pub const SECOND: u64 = 1000 * MILLISECOND;
