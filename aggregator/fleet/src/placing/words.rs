//! Rounds the amounts in an answer's sentences, for a terminal or a page. JSON keeps them exact.

use muster_model::Quantity;
use muster_proto::v1::FailedConstraint;

/// Below this, a number of bytes is as short as it can be.
const MEBIBYTE: i64 = 1 << 20;

pub fn is_counted_in_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// `55Gi` for `57690076Ki`, and `59.2` for `59250m` of CPU. Anything else stays as it is.
pub fn amount(resource: &str, text: &str) -> String {
    if let Some(millis @ 10_000..) =
        text.strip_suffix('m').and_then(|it| it.parse::<u64>().ok()).filter(|_| resource == "cpu")
    {
        return format!("{}.{}", millis / 1000, millis % 1000 / 100);
    }
    let bytes = text
        .parse()
        .ok()
        .map(Quantity::units)
        .filter(|it| *it >= MEBIBYTE && is_counted_in_bytes(resource));
    let short = bytes.map(|bytes| muster_units::short::binary(bytes as u64));
    short.filter(|short| short.len() < text.len()).unwrap_or_else(|| text.into())
}

fn sentence(resource: &str, text: &str) -> String {
    let word = |word: &str| {
        let bare = word.trim_end_matches([' ', ',']);
        amount(resource, bare) + &word[bare.len()..]
    };
    text.split_inclusive(' ').map(word).collect()
}

/// The end of the sentence "It would fit 3 nodes".
pub fn relief(constraint: &str) -> String {
    match constraint
        .strip_prefix("no taint ")
        .and_then(|it| it.strip_suffix(", which is not tolerated"))
    {
        Some(taint) => format!("if it tolerated {taint}"),
        None => format!(
            "without this: {}",
            sentence(constraint.split(' ').next().unwrap_or_default(), constraint)
        ),
    }
}

/// What was wanted and what was found. They stay exact if rounding would make them look equal.
pub fn failure(FailedConstraint { reason, wanted, actual }: &FailedConstraint) -> [String; 2] {
    let resource = reason.strip_prefix("Insufficient ").unwrap_or_default();
    let [short_wanted, short_actual] = [wanted, actual].map(|text| sentence(resource, text));
    match short_wanted.split(' ').nth(1) == short_actual.split(' ').next() {
        true => [wanted.clone(), actual.clone()],
        false => [short_wanted, short_actual],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_rounded_unless_that_hides_the_difference() {
        let words = |reason: &str, wanted: &str, actual: &str| {
            failure(&FailedConstraint {
                reason: reason.into(),
                wanted: wanted.into(),
                actual: actual.into(),
            })
        };
        let short =
            words("Insufficient memory", "memory 64G", "57690076Ki free of 65690076Ki, after");
        assert_eq!(short, ["memory 64G", "55Gi free of 62.6Gi, after"]);
        assert_eq!(
            words("Insufficient memory", "memory 55Gi", "57671670Ki free")[1],
            "57671670Ki free"
        );
        assert_eq!(words("no match", "size=57690076", "size 57690076Ki")[1], "size 57690076Ki");
    }
}
