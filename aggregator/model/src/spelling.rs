//! Makes a label value of any text.

use crate::LabelValue;

const LONGEST_VALUE: usize = 63;
const HASH_DIGITS: usize = 8;

/// `text` itself if it is valid. Otherwise it is spelled as GPU Feature Discovery would: other
/// punctuation is removed and words are joined by `-`. Where that would lose letters or the end of
/// the text, a hash of the original keeps unlike texts apart.
pub fn label_value(text: &str) -> LabelValue {
    if let Ok(valid) = text.parse() {
        return valid;
    }
    let is_kept = |c: char| c.is_ascii_alphanumeric() || c.is_whitespace() || "-_.".contains(c);
    let kept = text.replace(|c| !is_kept(c), "");
    let joined = kept.split_whitespace().collect::<Vec<_>>().join("-");
    let mut value = joined.trim_matches(['-', '_', '.']).to_owned();
    let loses_letters = text.contains(|c: char| !c.is_ascii() && c.is_alphanumeric());
    if value.is_empty() || value.len() > LONGEST_VALUE || loses_letters {
        value.truncate(LONGEST_VALUE - HASH_DIGITS - 1);
        value = format!("{value}-{:0HASH_DIGITS$x}", fnv1a(text));
    }
    value.trim_start_matches('-').parse().unwrap_or_default()
}

/// Labels are stored, so the hash must be the same in every release.
fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_it_can_and_tells_unlike_texts_apart() {
        assert_eq!(&*label_value("NVIDIA H100 80GB HBM3"), "NVIDIA-H100-80GB-HBM3");
        assert_eq!(&*label_value("Standard PC (Q35 + ICH9, 2009)"), "Standard-PC-Q35-ICH9-2009");
        assert_eq!(&*label_value("--"), "20cd1d0f");
        let long = "x".repeat(70);
        for (one, other) in [("服务器 1", "工作站 1"), (&long, &format!("{long}y")), ("?", "!")]
        {
            assert_ne!(label_value(one), label_value(other));
            assert!(!label_value(one).is_empty());
        }
    }
}
