//! Kubernetes' resource quantities: `500m`, `1.5Gi`, `2e3`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Invalid, LabelKey};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const LARGEST_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Amounts by resource name.
pub type Resources = BTreeMap<LabelKey, Quantity>;

/// An amount, rounded away from zero to a billionth and capped at 2^63 - 1, as in Kubernetes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
pub struct Quantity {
    nanos: i128,
}

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0 };

    pub fn from_units(units: i64) -> Self {
        Self::capped(i128::from(units) * NANOS_PER_UNIT)
    }

    pub fn from_millis(millis: i64) -> Self {
        Self::capped(i128::from(millis) * 1_000_000)
    }

    /// Whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANOS_PER_UNIT)
    }

    /// Thousandths, rounded away from zero and capped.
    pub fn millis(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    pub fn is_whole(self) -> bool {
        self.nanos % NANOS_PER_UNIT == 0
    }

    pub fn saturating_add(self, other: Self) -> Self {
        Self::capped(self.nanos + other.nanos)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self::capped(self.nanos - other.nanos)
    }

    fn capped(nanos: i128) -> Self {
        Self { nanos: nanos.clamp(-LARGEST_NANOS, LARGEST_NANOS) }
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps = self.nanos.unsigned_abs().div_ceil(step.unsigned_abs());
        i64::try_from(steps).unwrap_or(i64::MAX) * self.nanos.signum() as i64
    }
}

impl FromStr for Quantity {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            Invalid::new(
                "quantity",
                text,
                "write a number with an optional suffix: 2, 500m, 8Gi, 1G",
            )
        };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(number_end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(invalid());
        }
        let (shift, exponent) = scale_of(suffix).ok_or_else(invalid)?;

        let all_digits = [whole, fraction].concat();
        let digits = all_digits.trim_start_matches('0');
        // Each step of a binary suffix takes three of the 38 digits that 128 bits hold.
        let (kept, cut) = digits.split_at(digits.len().min(38 - shift / 10 * 3));
        let round_up = u128::from(cut.contains(|c| c != '0'));
        let mantissa = (kept.parse::<u128>().unwrap_or(0) + round_up) << shift;
        let power = exponent + 9 + cut.len() as i64 - fraction.len() as i64;
        let scale = 10u128.saturating_pow(power.unsigned_abs().min(64) as u32);
        let nanos =
            if power < 0 { mantissa.div_ceil(scale) } else { mantissa.saturating_mul(scale) };
        let nanos = i128::try_from(nanos).unwrap_or(i128::MAX);
        Ok(Self::capped(if text.starts_with('-') { -nanos } else { nanos }))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale_of(suffix: &str) -> Option<(usize, i64)> {
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        Some((10 * (index + 1), 0))
    } else if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        Some((0, 3 * index as i64 - 9))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
    }
}

/// The exact amount: plain below a million, and otherwise with the suffix that leaves the fewest
/// digits.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole() && self.units().abs() < 1_000_000 {
            return write!(f, "{}", self.units());
        }
        let binary = (1..).map(|power| NANOS_PER_UNIT << (10 * power)).zip(BINARY);
        let decimal = (0..10).map(|power| 1000i128.pow(power)).zip(DECIMAL);
        let exact = binary.take(BINARY.len()).chain(decimal).filter(|(s, _)| self.nanos % s == 0);
        let (step, suffix) = exact.max().unwrap_or((1, "n"));
        write!(f, "{}{suffix}", self.nanos / step)
    }
}

impl TryFrom<String> for Quantity {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Quantity> for String {
    fn from(quantity: Quantity) -> Self {
        quantity.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn reads_every_spelling_and_rounds_up() {
        assert_eq!(quantity("1.5Gi").units(), 3 << 29);
        assert_eq!(quantity("12e-2").millis(), 120);
        assert_eq!(quantity("1E").units(), 10i64.pow(18));
        assert_eq!(quantity("1E3").units(), 1000);
        assert_eq!(quantity("100u").millis(), 1);
        assert_eq!(quantity("-.5").millis(), -500);
        assert_eq!(quantity("1e999").units(), i64::MAX);
        assert_eq!(quantity("1e-999").units(), 1);
        for text in ["", ".", "8GB", "1K", "1 Gi", "1.2.3", "Gi", "1e", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn prints_briefly() {
        for text in ["0", "1024", "1500m", "32Gi", "5G", "32777916Ki"] {
            assert_eq!(quantity(text).to_string(), text);
        }
    }
}
