//! How far a measured value may be from the expected one.

use std::time::Duration;

/// CUPTI matches the GPU's clock to the host's only so well, so work can seem to
/// start a little before its call does.
pub const CLOCK_TOLERANCE: Duration = Duration::from_micros(20);

#[track_caller]
pub fn assert_near(value: f64, expected: f64, percent: f64) {
    let is_near = (value - expected).abs() <= expected * percent / 100.0;
    assert!(is_near, "{value} is not within {percent}% of {expected}");
}

/// Asserts the time of a kernel that spins for `us` by the GPU's clock. Starting and ending the
/// kernel take a little more.
#[track_caller]
pub fn assert_spun_for(measured_us: f64, us: f64) {
    let is_right = (us - 0.1..us + 2.0).contains(&measured_us);
    assert!(
        is_right,
        "{measured_us} µs is not the time of a {us} µs kernel"
    );
}
