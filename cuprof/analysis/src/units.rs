//! Numbers for people: three digits and a unit.

pub fn time(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1000 => format!("{nanoseconds} ns"),
        _ => scaled(nanoseconds as f64 / 1e3, 1e3, &["µs", "ms", "s"]),
    }
}

/// Formats a time since the start, exactly enough to be found on a timeline.
pub fn moment(nanoseconds: u64) -> String {
    format!("{:.4} s", nanoseconds as f64 / 1e9)
}

pub fn bytes(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        _ => scaled(bytes as f64 / 1024.0, 1024.0, &["KiB", "MiB", "GiB", "TiB"]),
    }
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second / 1e6, 1e3, &["MB/s", "GB/s", "TB/s"])
}

/// Formats the size of a grid or a block, without its trailing ones.
pub fn size(size: [u32; 3]) -> String {
    let used = size.iter().rposition(|&extent| extent != 1).unwrap_or(0) + 1;
    size[..used]
        .iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join("x")
}

/// Formats a counter's value. A count keeps all its digits, so that it can be checked against what
/// was expected.
pub fn reading(value: f64, unit: Option<&str>) -> String {
    match unit {
        Some("byte") => bytes(value.round() as u64),
        Some("byte/second") => bandwidth(value),
        Some("nanosecond") => time(value.round() as u64),
        Some("percent") => format!("{value:.1}%"),
        _ if value.fract() == 0.0 || value.abs() >= 100.0 => format!("{value:.0}"),
        _ => format!(
            "{value:.0$}",
            (2.0 - value.abs().log10().floor()).min(20.0) as usize
        ),
    }
}

/// Parses a percentage as a user types it.
pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("give a percentage such as 5, 2.5 or 10%")
}

fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    if let [_, larger @ ..] = units
        && !larger.is_empty()
        && value.round() >= step
    {
        return scaled(value / step, step, larger);
    }
    let decimals = match value {
        ..9.995 => 2,
        9.995..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [999, 1000, 9996, 99_960, 999_600, 7_200_000_000_000].map(time);
        assert_eq!(
            times,
            [
                "999 ns", "1.00 µs", "10.0 µs", "100 µs", "1.00 ms", "7200 s"
            ]
        );
        assert_eq!([1023, 1 << 20].map(bytes), ["1023 B", "1.00 MiB"]);
        assert_eq!(bandwidth(5.5e10), "55.0 GB/s");
    }

    #[test]
    fn a_count_is_exact_and_a_small_value_is_not_0() {
        let values = [17_179_869_184.0, 1.2345e-5, 2.346, 0.0].map(|value| reading(value, None));
        assert_eq!(values, ["17179869184", "0.0000123", "2.35", "0"]);
        assert_eq!(
            [[1; 3], [4, 1, 2], [8, 8, 1]].map(size),
            ["1", "4x1x2", "8x8"]
        );
    }
}
