//! YAML as Muster prints it.

use anyhow::Result;
use serde::Serialize;

/// One YAML document, with a final newline.
pub fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_that_looks_like_another_type_is_quoted_in_yaml() {
        for text in ["true", "no", "y", "0300", "1.10", "1e3", "0x10de", "null", "~", ""] {
            let yaml = super::yaml(&[text]).unwrap();
            assert!(yaml.contains(['"', '\'']), "{yaml}");
        }
    }
}
