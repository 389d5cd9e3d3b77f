//! Text as Postgres can hold it. It has no NUL, so that becomes U+FFFD.

use serde::{Deserialize, Serialize};

use super::{Result, StoreError};

pub fn text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub fn encode(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("stored types have only text as map keys");
    if !json.contains(r"\u0000") {
        return json;
    }
    // Splitting at escaped backslashes first keeps a literal `\u0000` in the text as it is.
    let parts: Vec<_> = json.split(r"\\").map(|part| part.replace(r"\u0000", r"\ufffd")).collect();
    parts.join(r"\\")
}

pub fn decode<'a, T: Deserialize<'a>>(what: &str, json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| StoreError::unreadable(what, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_nuls_are_replaced() {
        let stored: String = decode("text", &encode(&"a\0 \\u0000 \\\0")).unwrap();
        assert_eq!(stored, "a\u{fffd} \\u0000 \\\u{fffd}");
    }
}
