//! Times as people type them.

use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, FixedOffset};
use muster_proto::Timestamp;

/// Reads `12h` (ago), or a date with perhaps a time and an offset. Without an offset it is UTC.
pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    if let Ok(age) = humantime::parse_duration(text.strip_suffix(" ago").unwrap_or(text)) {
        return Ok(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH).into());
    }
    let spaced = text.replacen('T', " ", 1);
    let completions = ["", "Z", " 00:00Z"].map(|rest| format!("{spaced}{rest}"));
    let read = |text: &String| {
        let formats = ["%F %T%.f%#z", "%F %R%#z"];
        formats.iter().find_map(|format| DateTime::<FixedOffset>::parse_from_str(text, format).ok())
    };
    let time = completions.iter().find_map(read).ok_or(
        "write an age such as 12h, or a time such as 2026-03-01T09:30:00Z or '2026-03-01 09:30+01'",
    )?;
    Ok(Timestamp { seconds: time.timestamp(), nanos: time.timestamp_subsec_nanos() as i32 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_muster_psql_and_people_write_them() {
        for (typed, meant) in [
            ("2026-03-01T09:30:00Z", "2026-03-01T09:30:00Z"),
            ("2026-03-01T09:30:00-05:00", "2026-03-01T14:30:00Z"),
            ("2026-03-01 09:30:00.123456+01", "2026-03-01T08:30:00.123456Z"),
            ("2026-03-01 09:30", "2026-03-01T09:30:00Z"),
            ("2026-03-01", "2026-03-01T00:00:00Z"),
        ] {
            assert_eq!(parse(typed).unwrap().to_string(), meant);
        }
        let age = SystemTime::from(parse("2h ago").unwrap()).elapsed().unwrap();
        assert_eq!(age.as_secs() / 3600, 2);
        for bad in ["", "12", "yesterday", "2026-02-30", "09:30"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
