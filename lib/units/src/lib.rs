//! Sizes, speeds and counts, for people.
//!
//! The words of [`binary`] and [`decimal`] are stored in history, and compared between machines.

/// For memory: `62.7 GiB`.
pub fn binary(bytes: u64) -> String {
    let (amount, unit) = scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB"]);
    format!("{} {unit}", rounded(amount, 1))
}

/// For a list of sizes, each with one decimal: `16.0 GiB`.
pub fn binary_in_tenths(bytes: u64) -> String {
    let (amount, unit) = scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]);
    format!("{amount:.1} {unit}")
}

/// For disks, as they are sold: `3.84 TB`.
pub fn decimal(bytes: u64) -> String {
    let (amount, unit) = scaled(bytes, 1000.0, &["B", "kB", "MB", "GB", "TB"]);
    format!("{} {unit}", rounded(amount, if unit == "TB" { 2 } else { 0 }))
}

/// `100 Mb/s`, `2.5 Gb/s`.
pub fn link_speed(mbps: u32) -> String {
    let (amount, unit) = scaled(mbps.into(), 1000.0, &["Mb/s", "Gb/s"]);
    format!("{amount} {unit}")
}

/// `1 core`, `2 cores`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", plural_ending(number))
}

pub fn plural_ending(number: usize) -> &'static str {
    if number == 1 { "" } else { "s" }
}

/// The same, short enough for a column.
pub mod short {
    use super::{rounded, scaled};

    /// `23.5Gi`.
    pub fn binary(bytes: u64) -> String {
        text(scaled(bytes, 1024.0, &["", "Ki", "Mi", "Gi", "Ti", "Pi"]))
    }

    /// `3.8TB`.
    pub fn decimal(bytes: u64) -> String {
        text(scaled(bytes, 1000.0, &["B", "kB", "MB", "GB", "TB", "PB"]))
    }

    /// `100M`, `2.5G`.
    pub fn link_speed(mbps: u32) -> String {
        text(scaled(mbps.into(), 1000.0, &["M", "G", "T"]))
    }

    fn text((amount, unit): (f64, &str)) -> String {
        format!("{}{unit}", rounded(amount, 1))
    }
}

/// In the largest of `units` that leaves at least 1.
fn scaled(amount: u64, step: f64, units: &[&'static str]) -> (f64, &'static str) {
    let (mut amount, mut unit) = (amount as f64, 0);
    while amount >= step && unit + 1 < units.len() {
        (amount, unit) = (amount / step, unit + 1);
    }
    (amount, units[unit])
}

fn rounded(amount: f64, decimals: u32) -> f64 {
    let factor = f64::from(10_u32.pow(decimals));
    (amount * factor).round() / factor
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_on_a_data_sheet() {
        assert_eq!([512, 64_200 << 20, 2 << 40].map(binary), ["512 B", "62.7 GiB", "2048 GiB"]);
        assert_eq!([16 << 30, 3 << 39].map(binary_in_tenths), ["16.0 GiB", "1.5 TiB"]);
        assert_eq!([480_103_981_056, 3_840_755_982_336].map(decimal), ["480 GB", "3.84 TB"]);
        assert_eq!([100, 2500].map(link_speed), ["100 Mb/s", "2.5 Gb/s"]);
        assert_eq!([count(1, "core"), count(0, "core")], ["1 core", "0 cores"]);
    }

    #[test]
    fn short_amounts_keep_one_decimal_at_most() {
        assert_eq!([100, 1000, 2500].map(short::link_speed), ["100M", "1G", "2.5G"]);
        assert_eq!([short::binary(64 << 30), short::decimal(3_840_755_982_336)], ["64Gi", "3.8TB"]);
    }
}
