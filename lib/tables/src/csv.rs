//! CSV that is safe to open in a spreadsheet.

use anyhow::Result;
use muster_model::text::printable;

/// One line, with its ending.
pub fn csv_row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(|cell| as_text(&printable(cell.as_ref()))))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Where its
/// separator is a semicolon, what follows one starts a cell too.
fn as_text(cell: &str) -> String {
    let disarm = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            && part.parse::<i64>().is_err();
        [if is_formula { "'" } else { "" }, part].concat()
    };
    cell.split(';').map(disarm).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula() {
        let row =
            csv_row(["=1+1", " @SUM(A1)", "-5", "-5+A1", "a;=B2", "a,\"b\"", "\t=x\n"]).unwrap();
        assert_eq!(row, "'=1+1,' @SUM(A1),-5,'-5+A1,a;'=B2,\"a,\"\"b\"\"\",\\t=x\\n\n");
    }
}
