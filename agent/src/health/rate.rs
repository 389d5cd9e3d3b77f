//! Judges how fast a counter rises.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

/// A finding ends only after so long below its threshold, so that one on the edge costs few writes.
const LONGEST_CALM: Duration = Duration::from_secs(600);
/// Rises are added up in this many parts of the window.
const PARTS: u32 = 32;

/// So many within a time, written `10/24h`.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    count: u64,
    pub window: Duration,
}

impl Rate {
    pub const fn new(count: u64, seconds: u64) -> Self {
        Self { count, window: Duration::from_secs(seconds) }
    }

    /// Such as `10 or more correctable errors in 1day`.
    pub fn in_words(self, things: &str) -> String {
        format!("{} or more {things} in {}", self.count, humantime::format_duration(self.window))
    }

    fn calm(self) -> Duration {
        LONGEST_CALM.min(self.window * 10)
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(count, window): (&str, &str)| {
            let count = count.trim().parse().ok().filter(|count| *count > 0)?;
            let allowed = Duration::from_millis(10)..=Duration::from_secs(365 * 86_400);
            let window = humantime::parse_duration(window.trim()).ok()?;
            allowed.contains(&window).then_some(Self { count, window })
        };
        text.split_once('/').and_then(read).ok_or("write a count and a time, such as 10/24h")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, humantime::format_duration(self.window))
    }
}

pub struct Meter {
    count: u64,
    rises: VecDeque<(Instant, u64)>,
    exceeded_at: Option<Instant>,
    /// Until then, what the counter held at first sight may have been recent.
    unsure_until: Instant,
}

impl Meter {
    /// `count` is what happened at unknown times.
    pub fn new(count: u64, rate: Rate, now: Instant) -> Self {
        let doubt = if count >= rate.count { rate.window + rate.calm() } else { Duration::ZERO };
        Self { count, rises: VecDeque::new(), exceeded_at: None, unsure_until: now + doubt }
    }

    /// Whether it rises too fast; `None` if that cannot be told yet.
    pub fn observe(&mut self, count: u64, rate: Rate, now: Instant) -> Option<bool> {
        match (count.checked_sub(self.count), self.rises.back_mut()) {
            // The part is new, or someone has cleared its counter.
            (None, _) => *self = Self { count, ..Self::new(0, rate, now) },
            (Some(0), _) => {}
            (Some(rise), Some((at, sum))) if now - *at < rate.window / PARTS => *sum += rise,
            (Some(rise), _) => self.rises.push_back((now, rise)),
        }
        self.count = count;
        self.rises.retain(|(at, _)| now - *at <= rate.window);
        if self.rises.iter().map(|(_, rise)| rise).sum::<u64>() >= rate.count {
            self.exceeded_at = Some(now);
        }
        let is_exceeded = self.exceeded_at.is_some_and(|at| now - at < rate.calm());
        (is_exceeded || now >= self.unsure_until).then_some(is_exceeded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A meter's answers to a count each minute, as `!`, `.` or `?`.
    fn answers(rate: &str, counts: &[u64]) -> String {
        let (rate, start) = (rate.parse().unwrap(), Instant::now());
        let mut meter = Meter::new(counts[0], rate, start);
        let answer = |(minute, count): (u64, &u64)| {
            let answer = meter.observe(*count, rate, start + Duration::from_secs(60 * minute));
            answer.map_or('?', |is_exceeded| if is_exceeded { '!' } else { '.' })
        };
        (0..).zip(counts).map(answer).collect()
    }

    #[test]
    fn a_slow_rise_is_no_finding_and_a_fast_one_lasts_until_it_is_calm() {
        assert_eq!(answers("10/2m", &[0, 3, 6, 9, 12, 15]), "......");
        assert_eq!(answers("10/1m", &[&[0][..], &[50; 13]].concat()), ".!!!!!!!!!!!..");
    }

    #[test]
    fn an_old_count_tells_nothing_until_a_window_has_passed() {
        assert_eq!(answers("10/1m", &[500; 13]), "???????????..");
    }

    #[test]
    fn a_counter_that_falls_belongs_to_a_new_part() {
        assert_eq!(answers("10/1h", &[0, 99, 2, 3]), ".!..");
    }

    #[test]
    fn a_rate_needs_both_halves() {
        assert!(["10", "0/1h", "/1h", "5/", "5/0s"].iter().all(|it| it.parse::<Rate>().is_err()));
        assert_eq!("10 / 24h".parse::<Rate>().unwrap().to_string(), "10/1day");
    }
}
