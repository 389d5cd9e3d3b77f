//! Times as people type them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, FixedOffset};
use muster_proto::Timestamp;

/// The clock that wrote a time may be a little ahead of this one.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// As [`parse`], for a time at which to show the fleet.
pub fn parse_past(text: &str) -> Result<Timestamp, &'static str> {
    match parse(text)? {
        time if SystemTime::from(time) > SystemTime::now() + CLOCK_SKEW => {
            Err("that time has yet to come; without an offset, a time is in UTC")
        }
        time => Ok(time),
    }
}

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

    #[test]
    fn the_fleet_cannot_be_shown_as_it_will_be() {
        let soon = Timestamp::from(SystemTime::now() + Duration::from_secs(1800)).to_string();
        for future in [&soon, "9999-01-01"] {
            assert!(parse_past(future).unwrap_err().contains("yet to come"));
        }
        assert!(parse_past("0s").is_ok() && parse_past("2020-01-01").is_ok());
    }
}
