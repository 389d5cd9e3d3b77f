//! Sizes, speeds and times, short enough for a column.

use std::time::SystemTime;

use muster_proto::Timestamp;
pub use muster_units::count;
pub use muster_units::short::{binary, decimal, link_speed};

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

/// `2026-03-01T09:30:00Z`. Empty if it is unknown.
pub fn time(time: Option<Timestamp>) -> String {
    time.map(|it| Timestamp { nanos: 0, ..it }.to_string()).unwrap_or_default()
}
