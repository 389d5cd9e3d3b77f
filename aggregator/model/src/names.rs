//! Names, label keys and label values, with Kubernetes' rules for each.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use crate::Invalid;

const LONGEST_WORD: usize = 63;
const LONGEST_DOMAIN: usize = 253;

pub type Labels = BTreeMap<LabelKey, LabelValue>;

macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $what:literal, $check:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "ArcStr")]
        pub struct $type(ArcStr);

        impl $type {
            /// For a literal in the source; panics if it is invalid.
            pub fn literal(text: &'static str) -> Self {
                text.parse().expect("a valid literal")
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<ArcStr> for $type {
            type Error = Invalid;

            fn try_from(text: ArcStr) -> Result<Self, Invalid> {
                $check(&text).map_err(|why| Invalid::new($what, &text, why))?;
                Ok(Self(text))
            }
        }

        impl From<$type> for ArcStr {
            fn from(text: $type) -> Self {
                text.0
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                ArcStr::from(text).try_into()
            }
        }

        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

checked_text!(
    /// The name of a node, rule or workload: a lower-case DNS subdomain.
    Name, "name", check_domain
);
checked_text!(
    /// The key of a label, taint or annotation, or the name of a resource: `[prefix/]name`.
    LabelKey, "key", check_key
);
checked_text!(
    /// The value of a label or taint. It may be empty.
    LabelValue, "value", check_value
);

impl Name {
    /// From a host's name as people and other systems write it, such as `WIN_01`.
    pub fn of_host(text: &str) -> Result<Self, Invalid> {
        let name = text.trim().trim_end_matches('.').to_ascii_lowercase().replace('_', "-");
        name.parse().map_err(|error: Invalid| Invalid::new(error.what, text, error.why))
    }

    /// The same text, and the same allocation, unless it is too long.
    pub fn as_label_value(&self) -> Option<LabelValue> {
        self.0.clone().try_into().ok()
    }
}

impl LabelKey {
    /// The part before the `/`.
    pub fn prefix(&self) -> Option<&str> {
        self.split_once('/').map(|(prefix, _)| prefix)
    }
}

impl Default for LabelValue {
    fn default() -> Self {
        Self(ArcStr::new())
    }
}

fn check_domain(text: &str) -> Result<(), String> {
    let is_edge = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_part = |part: &[u8]| {
        part.first().is_some_and(is_edge)
            && part.last().is_some_and(is_edge)
            && part.iter().all(|byte| is_edge(byte) || *byte == b'-')
    };
    if text.is_empty() {
        Err("must not be empty".into())
    } else if text.len() > LONGEST_DOMAIN {
        Err(format!("must be at most {LONGEST_DOMAIN} characters"))
    } else if !text.as_bytes().split(|byte| *byte == b'.').all(is_part) {
        Err("must be lower-case letters, digits, '-' and '.', with a letter or digit at each end"
            .into())
    } else {
        Ok(())
    }
}

fn check_key(text: &str) -> Result<(), String> {
    let Some((prefix, name)) = text.split_once('/') else {
        return check_word(text);
    };
    check_domain(prefix).map_err(|why| format!("the prefix before '/' {why}"))?;
    check_word(name).map_err(|why| format!("the name after '/' {why}"))
}

fn check_value(text: &str) -> Result<(), String> {
    if text.is_empty() { Ok(()) } else { check_word(text) }
}

fn check_word(text: &str) -> Result<(), String> {
    let bytes = text.as_bytes();
    let (Some(first), Some(last)) = (bytes.first(), bytes.last()) else {
        return Err("must not be empty".into());
    };
    if !bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
    {
        Err("may hold only letters, digits, '-', '_' and '.'".into())
    } else if bytes.len() > LONGEST_WORD {
        Err(format!("must be at most {LONGEST_WORD} characters"))
    } else if !first.is_ascii_alphanumeric() || !last.is_ascii_alphanumeric() {
        Err("must start and end with a letter or digit".into())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_kubernetes() {
        for key in ["size", "a.b/network-2.5G", "A_b", &"k".repeat(63)] {
            assert!(key.parse::<LabelKey>().is_ok(), "{key}");
        }
        for key in ["", "/a", "a/", "a/b/c", "A.io/x", "a..b/x", "-a", "größe", &"k".repeat(64)] {
            assert!(key.parse::<LabelKey>().is_err(), "{key}");
        }
    }

    #[test]
    fn values_may_be_empty_and_names_may_not() {
        assert!("".parse::<LabelValue>().is_ok());
        assert!("".parse::<Name>().is_err());
        assert!("Kube04".parse::<Name>().is_err());
        let error = "two words".parse::<LabelValue>().unwrap_err().to_string();
        assert!(error.starts_with(r#"invalid value "two words": may hold only"#), "{error}");
    }
}
