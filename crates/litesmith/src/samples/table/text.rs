//! The rows and the header of a CSV or TSV file, as spreadsheets and loggers write them.

use std::collections::BTreeMap;
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder, Trim};
use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::Blob;

/// The first of these that the last row holds parts its cells.
const SEPARATORS: [u8; 4] = *b"\t;, ";
/// A longer run of 0, 1, 2, … in the first row is taken for pandas's default header, and not for data.
const MAX_COUNTING_DATA: usize = 3;

pub(super) struct Table {
    /// Empty where the file has no header.
    pub header: Vec<String>,
    pub rows: Vec<ByteRecord>,
    /// For each column, whether most of its cells are numbers.
    pub is_numeric: Vec<bool>,
    /// For each column, whether all of its cells are empty.
    pub is_empty: Vec<bool>,
}

impl Table {
    pub fn read(path: &Path) -> Result<Self> {
        let text = Blob::map(path).map_err(|cause| error!("{cause}"))?;
        if text.contains(&0) {
            return Err(error!("it is not text in UTF-8").help("save it as \"CSV UTF-8\""));
        }
        let mut reader = ReaderBuilder::new();
        reader.has_headers(false).flexible(true).trim(Trim::All).delimiter(separator(path, &text));
        let rows: csv::Result<Vec<_>> = reader.from_reader(&text[..]).into_byte_records().collect();
        let mut rows = rows.map_err(|cause| error!("{cause}"))?;
        rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));

        let width = commonest_width(&rows);
        let full_rows = || rows.iter().filter(|row| row.len() == width);
        let filled = |column: usize| full_rows().map(move |row| &row[column]).filter(|cell| !cell.is_empty());
        let is_numeric = |column| {
            let numbers = filled(column).filter(|cell| number(cell).is_some()).count();
            numbers > 0 && 2 * numbers >= filled(column).count()
        };
        let is_numeric: Vec<bool> = (0..width).map(is_numeric).collect();
        let first = first_data_row(&rows, &is_numeric).ok_or_else(|| error!("it has no rows of numbers"))?;

        // Whatever stands above the header is a title.
        let header = rows.drain(..first).next_back().filter(|row| row.len() == width);
        let name = |cell: &[u8]| String::from_utf8_lossy(cell).trim_start_matches('#').trim().to_owned();
        if let Some(row) = rows.iter().find(|row| row.len() != width) {
            return Err(error!("line {} has {} cells, but most have {width}", line(row), row.len())
                .help("where numbers have decimal commas, part the cells with semicolons or tabs"));
        }
        let is_empty = (0..width).map(|column| rows.iter().all(|row| row[column].is_empty())).collect();
        Ok(Self { header: header.iter().flatten().map(name).collect(), rows, is_numeric, is_empty })
    }

    pub fn width(&self) -> usize {
        self.is_numeric.len()
    }

    /// As in "`speed`", or "column 3".
    pub fn describe(&self, column: usize) -> String {
        match self.header.get(column).filter(|name| !name.is_empty()) {
            Some(name) => format!("`{}`", name.escape_debug()),
            None => format!("column {}", column + 1),
        }
    }

    pub fn number(&self, row: &ByteRecord, column: usize) -> Result<f64> {
        number(&row[column]).ok_or_else(|| {
            let (line, column, cell) =
                (line(row), self.describe(column), String::from_utf8_lossy(&row[column]));
            match cell.is_empty() {
                true => error!("line {line} has no value for {column}")
                    .help("fill it as in training, or drop the row"),
                false => error!("line {line} has `{}` for {column}, which is no number", cell.escape_debug()),
            }
        })
    }

    /// Fails where a comma in a number may part thousands, and so be no decimal comma.
    pub fn check_commas(&self, columns: &[usize]) -> Result<()> {
        let cells = || self.rows.iter().flat_map(|row| columns.iter().map(move |&column| &row[column]));
        let with_commas = || cells().filter(|cell| cell.contains(&b',') && number(cell).is_some());
        let Some(first) = with_commas().next() else { return Ok(()) };
        let may_be_thousands = |cell: &[u8]| matches!(cell, [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if matches!(cell, [.., b',', _, _, _]));
        ensure!(
            !with_commas().all(may_be_thousands) && !cells().any(|cell| cell.contains(&b'.')),
            "the comma in `{}` may part thousands or decimals; save the numbers with a decimal point and no other mark",
            String::from_utf8_lossy(first)
        );
        Ok(())
    }
}

fn separator(path: &Path, text: &[u8]) -> u8 {
    if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("tsv")) && text.contains(&b'\t') {
        return b'\t';
    }
    let last_row =
        text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii).rfind(|row| !row.is_empty());
    let unquoted: Vec<u8> =
        last_row.unwrap_or_default().split(|&byte| byte == b'"').step_by(2).flatten().copied().collect();
    SEPARATORS.into_iter().find(|separator| unquoted.contains(separator)).unwrap_or(b',')
}

fn commonest_width(rows: &[ByteRecord]) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    for row in rows.iter().filter(|row| row.iter().any(|cell| number(cell).is_some())) {
        *counts.entry(row.len()).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width)
}

/// The first row that has numbers in most columns of numbers.
fn first_data_row(rows: &[ByteRecord], is_numeric: &[bool]) -> Option<usize> {
    let numbers = |row: &ByteRecord| -> Vec<f64> {
        row.iter()
            .zip(is_numeric)
            .filter(|(_, is_numeric)| **is_numeric)
            .filter_map(|(cell, _)| number(cell))
            .collect()
    };
    let wanted = is_numeric.iter().filter(|&&is_numeric| is_numeric).count();
    let first =
        rows.iter().position(|row| row.len() == is_numeric.len() && 2 * numbers(row).len() > wanted)?;

    let own = numbers(&rows[first]);
    let counts_up = own.len() > 1 && own.iter().copied().eq((0..own.len()).map(|index| index as f64));
    let has_fractions = || rows[first..].iter().flat_map(numbers).any(|number| number.fract() != 0.0);
    let is_header = first == 0 && counts_up && !rows[0].as_slice().contains(&b'.') && rows.len() > 1;
    Some(first + usize::from(is_header && (own.len() > MAX_COUNTING_DATA || has_fractions())))
}

fn number(cell: &[u8]) -> Option<f64> {
    match std::str::from_utf8(cell).ok()? {
        "True" | "TRUE" | "true" => Some(1.0),
        "False" | "FALSE" | "false" => Some(0.0),
        text if text.contains(',') => text.replacen(',', ".", 1).parse().ok(),
        text => text.parse().ok(),
    }
}

pub(super) fn line(row: &ByteRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}
