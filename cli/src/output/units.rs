//! Sizes, speeds and times, short enough for a column.

use std::time::SystemTime;

use muster_proto::Timestamp;

/// For memory: `23.5Gi`.
pub fn binary(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["", "Ki", "Mi", "Gi", "Ti", "Pi"])
}

/// For disks, as they are sold: `3.8TB`.
pub fn decimal(bytes: u64) -> String {
    scaled(bytes, 1000.0, &["B", "kB", "MB", "GB", "TB", "PB"])
}

/// `100M`, `2.5G`.
pub fn link_speed(mbps: u32) -> String {
    scaled(mbps.into(), 1000.0, &["M", "G", "T"])
}

fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let (mut amount, mut unit) = (amount as f64, 0);
    while amount >= step && unit + 1 < units.len() {
        (amount, unit) = (amount / step, unit + 1);
    }
    format!("{}{}", (amount * 10.0).round() / 10.0, units[unit])
}

/// `1 core`, `2 cores`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The time since `then`: `45s`, `12m`, `30h`, `9d`. Empty if it is unknown.
pub fn age(then: Option<Timestamp>) -> String {
    let elapsed = |then| SystemTime::from(then).elapsed().unwrap_or_default().as_secs();
    match then.map(elapsed) {
        None => String::new(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}

/// `2026-03-01T09:30:00Z (12m ago)`. Empty if it is unknown.
pub fn moment(time: Option<Timestamp>) -> String {
    time.map(|it| format!("{} ({} ago)", Timestamp { nanos: 0, ..it }, age(time)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_one_decimal_at_most() {
        assert_eq!([100, 1000, 2500].map(link_speed), ["100M", "1G", "2.5G"]);
        assert_eq!([binary(64 << 30), decimal(3_840_755_982_336)], ["64Gi", "3.8TB"]);
    }
}
