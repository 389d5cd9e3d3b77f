//! Keeps a node's text from driving the terminal of whoever prints it.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

/// Whether standard output is a terminal.
pub static IS_FOR_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

/// Whether it is a control character, or turns the direction of what follows.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as standard output should get it: exact for a program, and escaped for a terminal.
pub fn for_stdout(text: String) -> String {
    if *IS_FOR_TERMINAL { escaped(&text) } else { text }
}

/// Spelled as in JSON and YAML, whose writers let some of these characters through.
fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !matches!(c, '\n' | '\t') {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_layout_and_letters_pass() {
        let escaped = super::escaped("é\t\n\r\u{1b}\u{7f}\u{9b}\u{202e}\u{2066}");
        assert_eq!(escaped, "é\t\n\\u000d\\u001b\\u007f\\u009b\\u202e\\u2066");
    }
}
