//! Aligned columns, as kubectl prints them.

use std::iter::repeat_n;

use muster_model::text::printable;
use unicode_width::UnicodeWidthStr;

use super::words::wrap;

const GAP: usize = 3;
const SIDE_WIDTH: usize = 44;
/// One huge cell must not pad every other row to its width.
const WIDEST_PADDING: usize = 120;

#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Adds a row, or the headings. Cells are made safe for a terminal.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let row: Vec<_> = cells.into_iter().map(|it| printable(it.as_ref()).into_owned()).collect();
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.width().min(WIDEST_PADDING).max(*width);
        }
        self.rows.push(row);
    }

    /// Adds two lists side by side, wrapped over as many rows as they need.
    pub fn sides(&mut self, before: &[&str], sides: [&[String]; 2], after: &str) {
        let sides = sides.map(|items| match items {
            [] => vec!["<none>".into()],
            items => wrap(items, ", ", SIDE_WIDTH),
        });
        for row in 0..sides[0].len().max(sides[1].len()) {
            let shown = |cell| if row == 0 { cell } else { "" };
            let lines = sides.iter().map(|lines| lines.get(row).map_or("", String::as_str));
            self.row(before.iter().copied().map(shown).chain(lines).chain([shown(after)]));
        }
    }

    /// Takes the rows added so far, as lines that start with `indent`. Later rows keep the widths.
    pub fn take_text(&mut self, indent: &str) -> String {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            text += indent;
            for (cell, width) in row.iter().zip(&self.widths) {
                text += cell;
                text.extend(repeat_n(' ', width.saturating_sub(cell.width()) + GAP));
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let mut table = super::Table::default();
        table.row(["日本", "a"]);
        table.row(["x\ny!", "b"]);
        assert_eq!(table.take_text(""), "日本    a\nx\\ny!   b\n");
        table.row(["z", ""]);
        table.row(["z", "c"]);
        assert_eq!(table.take_text(">"), ">z\n>z       c\n");
    }
}
