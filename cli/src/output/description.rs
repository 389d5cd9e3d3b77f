//! The layout of `describe`.

use muster_model::text::printable;

use super::Table;
use super::words::wrap;

const TITLE_WIDTH: usize = 16;
const LINE_WIDTH: usize = 100;

/// Titled fields and tables. All text is made safe for a terminal.
#[derive(Default)]
pub struct Description(String);

impl Description {
    pub fn field(&mut self, title: &str, value: impl AsRef<str>) {
        let value = match value.as_ref() {
            "" => "<none>".into(),
            value => printable(value),
        };
        self.0 += &format!("{:1$} {value}\n", format!("{title}:"), TITLE_WIDTH - 1);
    }

    /// A field of many words, wrapped.
    pub fn words(&mut self, title: &str, words: &[String]) {
        let lines = wrap(words, " ", LINE_WIDTH - TITLE_WIDTH);
        self.field(title, lines.first().map_or("", String::as_str));
        for line in lines.iter().skip(1) {
            self.0 += &format!("{:TITLE_WIDTH$}{}\n", "", printable(line));
        }
    }

    pub fn table<const COLUMNS: usize>(
        &mut self,
        title: &str,
        headings: [&str; COLUMNS],
        rows: impl IntoIterator<Item = [String; COLUMNS]>,
    ) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return self.field(title, "");
        }
        let mut table = Table::default();
        table.row(headings);
        for row in rows {
            table.row(row.iter().map(|cell| if cell.is_empty() { "-" } else { cell }));
        }
        self.0 += &format!("{title}:\n{}", table.take_text("  "));
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
