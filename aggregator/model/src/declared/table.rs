//! Reads nodes' labels from a table, as spreadsheets save one.

use csv::StringRecord;

use super::{Declaration, read_serial};
use crate::text::{lookalike_hint, quoted};
use crate::yaml::{Error, Result};
use crate::{LabelKey, Name, label_value};

const SEPARATORS: [u8; 3] = *b",;\t";
const NAME_HEADINGS: [&str; 2] = ["name", "node"];
const SERIAL_HEADING: &str = "serial";
/// Rows that may stand above the headings.
const LONGEST_TITLE: usize = 50;

/// Whether a file of this name holds a table.
pub fn is_table(file: &str) -> bool {
    file.rsplit_once('.')
        .is_some_and(|(_, end)| ["csv", "tsv"].iter().any(|it| end.eq_ignore_ascii_case(it)))
}

#[derive(PartialEq)]
enum Column {
    Name,
    /// Beside a column of names it is a label too, with this key.
    Serial(Option<LabelKey>),
    Label(LabelKey),
    Unnamed,
}

struct Row {
    line: u32,
    cells: StringRecord,
}

impl Row {
    fn has(&self, headings: &[&str]) -> bool {
        self.cells.iter().any(|cell| headings.iter().any(|it| cell.eq_ignore_ascii_case(it)))
    }

    fn error(&self, place: usize, field: &str, message: impl ToString) -> Error {
        Error {
            line: self.line,
            column: place as u32 + 1,
            field: field.into(),
            message: message.to_string(),
        }
    }
}

/// An error's column counts cells.
pub fn read_table(text: &str) -> Result<Vec<Declaration>> {
    let text = text.trim_start_matches('\u{feff}');
    let (separator, headings) = find_headings(text)?;
    let columns = read_headings(&headings)?;
    let is_repeat = |row: &Row| {
        row.cells.iter().map(|it| it.trim_start_matches('\u{feff}')).eq(&headings.cells)
    };
    let rows = rows(text, separator).filter(|row| row.line > headings.line && !is_repeat(row));
    rows.map(|row| read_row(&row, &columns, &headings.cells)).collect()
}

/// Those that hold anything, comments aside.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (bytes, mut counted, mut line) = (text.as_bytes(), 0, 1);
    // With text that is known to be UTF-8 and rows of any length, no record can fail.
    let records = builder.from_reader(bytes).into_records().flatten();
    let rows = records.map(move |cells| {
        // A record's own position lies before the blank lines that precede it.
        let before = cells.position().map_or(0, |position| position.byte() as usize);
        let start =
            before + bytes[before..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let ends_line = |at: &usize| {
            bytes[*at] == b'\n' || bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n')
        };
        line += (std::mem::replace(&mut counted, start)..start).filter(ends_line).count() as u32;
        Row { line, cells }
    });
    // A column of row numbers may be headed "#".
    let is_comment = |row: &Row| {
        row.cells[0].starts_with('#')
            && !is_failed_formula(&row.cells[0])
            && !(&row.cells[0] == "#" && row.has(&NAME_HEADINGS))
    };
    rows.filter(move |row| !row.cells.as_slice().is_empty() && !is_comment(row))
}

/// Such as `#N/A` or `#REF!`, in any language.
fn is_failed_formula(cell: &str) -> bool {
    let is_marked = cell.ends_with(['!', '?']) || ["#N/A", "#N/B", "#N/D", "#NV"].contains(&cell);
    is_marked && !cell.contains(|c: char| c.is_lowercase() || c == ' ')
}

fn find_headings(text: &str) -> Result<(u8, Row)> {
    let find = |headings: &[&str]| {
        let with = |separator| {
            Some((
                separator,
                rows(text, separator).take(LONGEST_TITLE).find(|row| row.has(headings))?,
            ))
        };
        let found = SEPARATORS.into_iter().rev().filter_map(with);
        found.max_by_key(|(_, row)| row.cells.len())
    };
    find(&NAME_HEADINGS).or_else(|| find(&[SERIAL_HEADING])).ok_or_else(|| {
        let first = rows(text, b'\0').next();
        let found = first.as_ref().map_or("the file is empty".into(), |row| {
            let text = row.cells.as_slice();
            format!("the first is {}{}", quoted(text), lookalike_hint(text))
        });
        let message = format!("no row has the heading name, node or serial, between commas, semicolons or tabs; {found}");
        Error { line: first.map_or(1, |row| row.line), ..Error::of_file(&message) }
    })
}

fn read_headings(row: &Row) -> Result<Vec<Column>> {
    let (mut columns, has_names) = (Vec::new(), row.has(&NAME_HEADINGS));
    let mut seen = std::collections::BTreeSet::new();
    for (place, heading) in row.cells.iter().enumerate() {
        let key = || {
            let unfit =
                |why| row.error(place, "", format!("each other heading is a label's key: {why}"));
            heading.parse::<LabelKey>().map_err(unfit)
        };
        let column = match heading.to_ascii_lowercase().as_str() {
            "" => Column::Unnamed,
            "name" | "node" if columns.contains(&Column::Name) => {
                return Err(row.error(
                    place,
                    heading,
                    "an earlier column names the node too; keep one",
                ));
            }
            "name" | "node" => Column::Name,
            SERIAL_HEADING => Column::Serial(has_names.then(key).transpose()?),
            _ => Column::Label(key()?),
        };
        if column != Column::Unnamed && !seen.insert(heading) {
            return Err(row.error(place, heading, "an earlier column has the same heading"));
        }
        columns.push(column);
    }
    Ok(columns)
}

fn read_row(row: &Row, columns: &[Column], headings: &StringRecord) -> Result<Declaration> {
    let mut node = Declaration { line: row.line, ..Declaration::default() };
    for (place, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let refuse = |why: String| row.error(place, headings.get(place).unwrap_or_default(), why);
        if let Some(cause) = damage(cell) {
            return Err(refuse(format!("{} {cause}", quoted(cell))));
        }
        match columns.get(place).unwrap_or(&Column::Unnamed) {
            Column::Name
                if ["total", "totals", "sum"].iter().any(|it| cell.eq_ignore_ascii_case(it)) =>
            {
                return Err(refuse(
                    "this is a row of totals; take it out, or declare a node of this name in YAML"
                        .into(),
                ));
            }
            Column::Name => {
                node.name = Some(Name::of_host(cell).map_err(|why| refuse(why.to_string()))?)
            }
            Column::Serial(key) => {
                node.serial = Some(read_serial(cell).map_err(refuse)?);
                node.settings.labels.extend(key.clone().map(|key| (key, label_value(cell))));
            }
            Column::Label(key) => {
                // A spreadsheet writes these in capitals, however they were typed.
                let value =
                    if matches!(cell, "TRUE" | "FALSE") { &cell.to_lowercase() } else { cell };
                let value = value.parse().map_err(|why: crate::Invalid| refuse(why.to_string()))?;
                node.settings.labels.insert(key.clone(), value);
            }
            Column::Unnamed => {
                return Err(refuse(format!(
                    "{} is under no heading; is a separator too many, or a heading missing?",
                    quoted(cell)
                )));
            }
        }
    }
    if node.name.is_none() && node.serial.is_none() {
        return Err(row.error(0, "", "this row has labels, and names no node"));
    }
    Ok(node)
}

/// What has happened to a cell on its way.
fn damage(cell: &str) -> Option<&'static str> {
    let is_number = |text: &str| text.replace(',', ".").parse::<f64>().is_ok();
    if cell.contains(['\n', '\r']) {
        Some("spans lines; is a quote left open?")
    } else if cell.contains("E+") && is_number(cell) {
        Some(
            "is a long number that the spreadsheet has rounded; format the column as text, and enter it again",
        )
    } else if cell.starts_with('#') {
        Some("is a spreadsheet's error, or a comment that is not on a line of its own")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "name,rack,spare\ngpu01,r1,true\ngpu02,r2,\n";

    fn read(text: &str) -> Vec<Declaration> {
        read_table(text).unwrap().into_iter().map(|it| Declaration { line: 0, ..it }).collect()
    }

    #[test]
    fn a_table_as_spreadsheets_save_it_reads_as_the_clean_one() {
        assert_eq!(
            read(CLEAN).iter().map(|it| it.settings.labels.len()).collect::<Vec<_>>(),
            [2, 1]
        );
        for saved in [
            CLEAN.replace(',', ";"),
            CLEAN.replace(',', "\t"),
            CLEAN.replace(',', " , "),
            CLEAN.replace('\n', "\r"),
            CLEAN.replace('\n', ",,\r\n,,,,\r\n\r\n"),
            CLEAN.replace("gpu", "GPU").replace("true", "TRUE").replace("name", "Node"),
            format!("\u{feff}sep=;\n{}", CLEAN.replace(',', ";")),
            format!("\"Racks; March, 2026\",,\n\n{CLEAN}# done\n"),
            CLEAN.replace("gpu02", "\u{feff}name,rack,spare\n\"gpu02\""),
        ] {
            assert_eq!(read(&saved), read(CLEAN), "{saved:?}");
        }
    }

    #[test]
    fn damage_is_named_with_its_line() {
        for (text, line, cause) in [
            ("host,rack\na,r1\n", 1, "no row has the heading"),
            ("name,Rack Unit\na,1\n", 1, "label's key"),
            ("name,rack,rack\n", 1, "same heading"),
            ("name,rack\r\n\r\na,r1,r2\r\n", 3, "under no heading"),
            ("name,rack\n,r1\n", 2, "names no node"),
            ("name,rack\na,\"r1\nb,r2\n", 2, "quote left open"),
            ("serial;rack\n1,23E+11;r1\n", 2, "rounded"),
            ("name,rack\n#REF!,r1\n", 2, "spreadsheet's error"),
            ("name,unit\na,1\nTotal,1\n", 3, "totals"),
            ("serial,rack\nDefault string,r1\n", 2, "many machines"),
            ("name,rack\na,#N/A\n", 2, "spreadsheet's error"),
        ] {
            let error = read_table(text).unwrap_err();
            assert!(error.line == line && error.message.contains(cause), "{text:?}: {error:?}");
        }
    }
}
