//! Names what web pages, chats and word processors do to YAML.
//!
//! Nothing is repaired, because kubectl would read the same file otherwise.

use crate::text::{
    is_invisible, is_odd_space, is_typographic_dash, is_typographic_quote, lookalike,
};

/// What is wrong with an unquoted scalar whose characters were meant as YAML's own. Prose may hold
/// any of them, so only their place gives them away.
pub(super) fn in_scalar(text: &str) -> Option<&'static str> {
    if text.is_ascii() {
        return None;
    }
    let (first, last) = (text.chars().next()?, text.chars().next_back()?);
    let rest = &text[first.len_utf8()..];
    let is_quote = |c| is_typographic_quote(c) || c == '"' || c == '\'';
    let is_blank = |c| is_odd_space(c) || is_invisible(c);
    let culprit = if is_blank(first)
        || is_typographic_quote(first) && (is_quote(last) || !rest.contains(is_quote))
        || is_typographic_dash(first) && rest.starts_with(char::is_whitespace)
    {
        first
    } else if is_blank(last) {
        last
    } else {
        let after_indicators = text.split(':').skip(1).chain(text.strip_prefix('-'));
        after_indicators.filter_map(|after| after.chars().next()).find(|c| is_blank(*c))?
    };
    lookalike(culprit.encode_utf8(&mut [0; 4]))
}

/// What is wrong with a line that is no part of the document, or whose syntax is damaged.
pub(super) fn in_line(line: &str) -> Option<&'static str> {
    let content = line.trim_matches([' ', '\t']);
    if content.starts_with('#') {
        None
    } else if content.starts_with("```") {
        Some("a Markdown code fence; delete it")
    } else if content.starts_with("//") || content.starts_with("/*") {
        Some("a comment of a kind that YAML and JSON lack; delete it")
    } else if content == "EOF" || content.contains("<<EOF") || content.starts_with("$ ") {
        Some("part of a shell command; delete it")
    } else {
        let unclosed = content.matches('"').count() % 2 == 1;
        let stray_quote = content.matches(is_typographic_quote).next().filter(|_| unclosed);
        in_scalar(content.trim_start_matches("- ")).or_else(|| lookalike(stray_quote?))
    }
}

/// The end of the message about a syntax error. The parser often fails some lines past the cause.
pub(super) fn likely_cause(
    text: &str,
    error_line: usize,
    lines_before: usize,
    complaint: &str,
) -> String {
    let is_json = text.trim_start().starts_with(['{', '[']);
    let cause = |(line, number): (&str, usize)| {
        let is_near = number.abs_diff(error_line) <= 1;
        let has_tab = !is_json && line.trim_start_matches(' ').starts_with('\t');
        let cause = match in_line(line) {
            None if is_near && has_tab => "a tab; indent with spaces",
            None if is_near && !line.trim_start().starts_with('#') => lookalike(line)?,
            cause => cause?,
        };
        Some(format!("; line {} has {cause}", lines_before + number))
    };
    let nearest = text.lines().zip(1..).take(error_line).filter_map(cause).last();
    let is_about_layout = ["block", "mapping values", "simple key", "indent"];
    nearest.unwrap_or_else(|| match is_about_layout.iter().any(|it| complaint.contains(it)) {
        true if !is_json => "; check the indentation here and above, which a paste can lose".into(),
        _ => String::new(),
    })
}
