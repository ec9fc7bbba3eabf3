//! Delimited tables as people save them: any usual separator, a title above the header, any
//! letter case in it, empty rows, decimal commas and grouped thousands.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use csv::StringRecord;
use packetloom_units::scale_decimal;

use super::number::{self, DecimalMark};
use super::{Error, Result, Source, Warning, quoted};
use crate::limits;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// Columns that only describe a row, and could not change a result.
#[rustfmt::skip]
const LABELS: &[&str] = &[
    "id", "index", "unnamed_0", "flow", "flow_id", "name", "job_name", "label", "note", "notes", "comment",
    "comments", "description", "user", "account", "state", "status", "exit_code",
];

/// A table whose header has been found.
#[derive(Debug)]
pub(crate) struct Table<'a> {
    source: &'a Source,
    pub header: Header,
    /// Counted from 1.
    pub header_line: usize,
    delimiter: u8,
    /// The text below the header.
    body: &'a str,
    evident_mark: OnceCell<Option<DecimalMark>>,
}

impl<'a> Table<'a> {
    /// The table under the first line that `is_header` accepts.
    pub fn find(source: &'a Source, is_header: impl Fn(&Header) -> bool) -> Option<Self> {
        let mut body = source.text();
        let lines = body.split_inclusive('\n').zip(1..).take(limits::TITLE_LINES + 1);
        for (line, header_line) in lines {
            body = &body[line.len()..];
            for delimiter in DELIMITERS {
                let header = Header::parse(line, delimiter);
                if is_header(&header) {
                    header.is_used.iter().for_each(|is_used| is_used.set(false));
                    let evident_mark = OnceCell::new();
                    return Some(Self {
                        source,
                        header,
                        header_line,
                        delimiter,
                        body,
                        evident_mark,
                    });
                }
            }
        }
        None
    }

    /// The column with the first of `names` that the header has. It must be there, and only once.
    pub fn require(&self, names: &[&str]) -> Result<Column> {
        let error = |message| self.source.error_at(self.header_line, message);
        let column = self.header.column(names).ok_or_else(|| {
            let found = quoted(&self.header.names.join(", "));
            error(format!("expected a column named {}, found {found}", names.join(" or ")))
        })?;
        let name = self.header.name(column);
        if self.header.names[column.0 + 1..].iter().any(|other| other == name) {
            return Err(error(format!("expected one column named {name}, found several")));
        }
        Ok(column)
    }

    /// A warning that names the columns which the reader has not looked up, but for labels and
    /// those that it knows to be `harmless`. Every reader ends with it.
    pub fn unused_columns(&self, harmless: &[&str]) -> Option<Warning> {
        let first_row = self.rows().flatten().next();
        let describe = |(at, name): (usize, &String)| match name.as_str() {
            _ if self.header.is_used[at].get() => None,
            // Data frames put their index first, with no name.
            "" if at == 0 || first_row.as_ref()?.text(Column(at)).is_empty() => None,
            "" => Some(format!("number {} (no name)", at + 1)),
            _ if LABELS.iter().chain(harmless).any(|known| is_same_name(name, known)) => None,
            _ => Some(name.clone()),
        };
        let unused: Vec<_> = self.header.names.iter().enumerate().filter_map(describe).collect();
        let message = match &unused[..] {
            [] => return None,
            [only] => format!("the column {only} is not used"),
            several => format!("the columns {} are not used", several.join(", ")),
        };
        Some(self.warning(message))
    }

    /// A warning about the header.
    pub fn warning(&self, message: impl Into<String>) -> Warning {
        self.source.error_at(self.header_line, message).into_warning()
    }

    /// The rows of data. Empty rows, `#` comments and repeats of the header are left out.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        let records = reader(self.body, self.delimiter).into_records();
        records.filter_map(|record| match record {
            Ok(cells) => self.row(cells).transpose(),
            Err(error) => Some(Err(self.source.error(error.to_string()))),
        })
    }

    fn row(&self, cells: StringRecord) -> Result<Option<Row<'_>>> {
        let filled = cells.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty());
        let Some((last, _)) = filled.last() else { return Ok(None) };
        let is_header = |(cell, name): (&str, &String)| Header::spelling(cell) == *name;
        let is_comment = cells[0].trim_start().starts_with('#') && last + 1 < self.header.width();
        if is_comment || cells.iter().zip(&self.header.names).all(is_header) {
            return Ok(None);
        }
        // A record's position is before the empty lines that precede it.
        let (byte, line) = cells.position().map_or((0, 1), |at| (at.byte(), at.line()));
        let empty_lines = self.body.as_bytes()[byte as usize..].iter().take_while(|&&b| b == b'\n');
        let line = self.header_line + line as usize + empty_lines.count();
        let row = Row { table: self, line, cells };
        if last >= self.header.names.len() {
            return Err(row.error(format!(
                "expected {} cells as in the header, found {}; a cell that holds {:?} needs quotes",
                self.header.names.len(),
                last + 1,
                char::from(self.delimiter),
            )));
        }
        Ok(Some(row))
    }

    /// The decimal mark that the table's other numbers show, unless they show none or both.
    fn evident_mark(&self) -> Option<DecimalMark> {
        *self.evident_mark.get_or_init(|| {
            let mut marks = self.rows().flatten().flat_map(|row| {
                let marked = row.cells.iter().filter(|cell| cell.contains(['.', ',']));
                marked.filter_map(|cell| number::evident_mark(cell.trim())).collect::<Vec<_>>()
            });
            let first = marks.next()?;
            marks.all(|mark| mark == first).then_some(first)
        })
    }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
}

/// A cell without the blanks around it, or the quotes that a blank after the separator leaves on.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Whether `cell` labels the sums that a spreadsheet puts below a table.
pub(crate) fn is_total(cell: &str) -> bool {
    let label = cell.trim_end_matches(':');
    ["total", "totals", "grand total"].iter().any(|word| label.eq_ignore_ascii_case(word))
}

/// A column's place in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Column(usize);

/// The names of the columns, in lower case with `_` between words: `Start (ns)` is `start_ns`.
#[derive(Debug)]
pub(crate) struct Header {
    pub names: Vec<String>,
    /// Whether [`Header::column`] has found each.
    is_used: Vec<Cell<bool>>,
}

fn is_same_name(a: &str, b: &str) -> bool {
    let letters = |name| str::bytes(name).filter(|&byte| byte != b'_');
    letters(a).eq(letters(b))
}

impl Header {
    fn parse(line: &str, delimiter: u8) -> Self {
        // A CSV reader is slow to make, and every line of a title is tried with every delimiter.
        if !line.contains('"') {
            return Self::of(line.split(char::from(delimiter)));
        }
        let cells = reader(line, delimiter).into_records().flatten().next().unwrap_or_default();
        Self::of(cells.iter())
    }

    fn of<'c>(cells: impl Iterator<Item = &'c str>) -> Self {
        let names: Vec<String> = cells.map(Self::spelling).collect();
        Self { is_used: vec![Cell::new(false); names.len()], names }
    }

    fn spelling(cell: &str) -> String {
        // Latin-1's µ arrives as U+FFFD. Dropping it would turn microseconds into seconds.
        let is_break = |c: char| !c.is_alphanumeric() && c != char::REPLACEMENT_CHARACTER;
        let words = cell.split(is_break).filter(|word| !word.is_empty());
        let words = words.map(|word| if word == "\u{fffd}s" { "us" } else { word });
        words.collect::<Vec<_>>().join("_").to_lowercase().replace(['µ', 'μ'], "u")
    }

    /// The column with the first of `names` that is present. `NumGpu` matches `num_gpu` too.
    pub fn column(&self, names: &[&str]) -> Option<Column> {
        names.iter().find_map(|name| self.peek(name)).inspect(|at| self.is_used[at.0].set(true))
    }

    /// The column `name`, which does not count as used for that.
    pub fn peek(&self, name: &str) -> Option<Column> {
        self.names.iter().position(|own| is_same_name(own, name)).map(Column)
    }

    /// Whether every one of `names` is present.
    pub fn has_all(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.column(&[name]).is_some())
    }

    pub fn name(&self, column: Column) -> &str {
        &self.names[column.0]
    }

    /// The columns up to the last that has a name.
    fn width(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }
}

/// One row of data.
#[derive(Debug)]
pub(crate) struct Row<'t> {
    table: &'t Table<'t>,
    /// Counted from 1.
    pub line: usize,
    cells: StringRecord,
}

impl Row<'_> {
    /// The cell's text, which is empty if the row ends before it.
    pub fn text(&self, column: Column) -> &str {
        self.cells.get(column.0).map_or("", bare)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        self.table.source.error_at(self.line, message)
    }

    /// "expected `what` in column …, found …". `what` is a phrase such as "a size in bytes".
    pub fn expected(&self, column: Column, what: &str) -> Error {
        let (name, found) = (self.table.header.name(column), quoted(self.text(column)));
        self.error(format!("expected {what} in column {name}, found {found}"))
    }

    /// The cell as a whole number that is not negative.
    pub fn integer<T: TryFrom<u64>>(&self, column: Column, what: &str) -> Result<T> {
        let value = number::whole(&self.number(column, what, true)?);
        value.and_then(|value| T::try_from(value).ok()).ok_or_else(|| self.expected(column, what))
    }

    /// The cell's decimal number times `factor`, exactly. It may not be negative.
    pub fn scaled(&self, column: Column, factor: u64, what: &str) -> Result<u64> {
        let value = scale_decimal(&self.number(column, what, false)?, factor);
        value.ok_or_else(|| self.expected(column, what))
    }

    /// The cell as a finite number of either sign.
    pub fn float(&self, column: Column, what: &str) -> Result<f64> {
        let value = self.number(column, what, false)?.parse::<f64>().ok();
        value.filter(|value| value.is_finite()).ok_or_else(|| self.expected(column, what))
    }

    /// The cell in plain form. `1,234` and `1.234` can each be read two ways: the rest of the
    /// table decides, or else a fraction follows the habit of the separator, or else it is an error.
    fn number(&self, column: Column, what: &str, is_count: bool) -> Result<Cow<'_, str>> {
        let cell = self.text(column);
        if cell.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(cell.into());
        }
        let read = |mark| number::plain(cell, mark);
        let (point, comma) = match (read(DecimalMark::Point), read(DecimalMark::Comma)) {
            (Some(point), Some(comma)) if point != comma => (point, comma),
            (Some(only), _) | (_, Some(only)) => return Ok(only.into()),
            (None, None) => return Err(self.expected(column, what)),
        };
        let habit = match (self.table.delimiter, cell.contains(',')) {
            (b',', false) => Some(DecimalMark::Point),
            (b',', true) if is_count => Some(DecimalMark::Point),
            (b';', true) if !is_count => Some(DecimalMark::Comma),
            (b'\t' | b'|', false) if !is_count => Some(DecimalMark::Point),
            _ => None,
        };
        match self.table.evident_mark().or(habit) {
            Some(DecimalMark::Point) => Ok(point.into()),
            Some(DecimalMark::Comma) => Ok(comma.into()),
            None => Err(self.error(format!(
                "{} in column {} could be {point} or {comma}; write it with no thousands \
                 separator, or with other than three decimals",
                quoted(cell),
                self.table.header.name(column),
            ))),
        }
    }
}
