//! Splitting `sacct` rows into fields. Nothing is quoted, and free text may hold `|` and line ends.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{instant, is_unset, sacct};
use crate::input::{Header, Table, quoted};
use crate::{Error, Result, Source};

/// The columns that the reader uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    JobId,
    Submit,
    Eligible,
    Planned,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Limit,
    LimitRaw,
    Nodes,
    Cpus,
    Tres,
    Gres,
    NodeList,
    State,
    Suspended,
}

#[rustfmt::skip]
const FREE_TEXT: [&str; 9] = [
    "jobname", "submitline", "constraints", "comment", "admincomment", "systemcomment", "extra",
    "workdir", "licenses",
];

impl Field {
    #[rustfmt::skip]
    pub const ALL: [Self; 17] = [
        Self::JobId, Self::Submit, Self::Eligible, Self::Planned, Self::Start, Self::End,
        Self::Elapsed, Self::ElapsedRaw, Self::Limit, Self::LimitRaw, Self::Nodes, Self::Cpus,
        Self::Tres, Self::Gres, Self::NodeList, Self::State, Self::Suspended,
    ];

    /// The columns that can supply it, best first.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::JobId => &["jobid", "jobidraw"],
            Self::Submit => &["submit"],
            Self::Eligible => &["eligible"],
            Self::Planned => &["planned", "reserved"],
            Self::Start => &["start"],
            Self::End => &["end"],
            Self::Elapsed => &["elapsed"],
            Self::ElapsedRaw => &["elapsedraw"],
            Self::Limit => &["timelimit"],
            Self::LimitRaw => &["timelimitraw"],
            Self::Nodes => &["nnodes", "allocnodes"],
            Self::Cpus => &["ncpus", "alloccpus"],
            Self::Tres => &["alloctres", "reqtres"],
            Self::Gres => &["allocgres", "reqgres"],
            Self::NodeList => &["nodelist"],
            Self::State => &["state"],
            Self::Suspended => &["suspended"],
        }
    }

    pub fn is_in(self, header: &Header) -> bool {
        header.column(self.names()).is_some()
    }

    /// Whether `cell` has the form of this field, as evidence of where the columns lie.
    fn could_be(self, cell: &str) -> bool {
        let has_no_limit = ["", "UNLIMITED", "Partition_Limit", "INVALID"].contains(&cell);
        match self {
            Self::JobId => cell.starts_with(|c: char| c.is_ascii_digit()) && !cell.contains(':'),
            Self::Submit | Self::Eligible | Self::Start | Self::End => {
                !cell.is_empty() && is_unset(cell) || instant::seconds(cell, None).is_ok()
            }
            Self::Elapsed => instant::duration(cell).is_some(),
            Self::ElapsedRaw | Self::Nodes | Self::Cpus => sacct::count(cell).is_some(),
            Self::Limit | Self::Planned | Self::Suspended => {
                has_no_limit || instant::duration(cell).is_some()
            }
            Self::LimitRaw => has_no_limit || sacct::count(cell).is_some(),
            Self::Tres => cell.is_empty() || cell.contains('='),
            Self::Gres => cell.is_empty() || cell.starts_with(char::is_alphabetic),
            Self::NodeList => !cell.is_empty(),
            Self::State => cell.starts_with(|c: char| c.is_ascii_uppercase()),
        }
    }
}

/// The used cells of one row.
pub(super) struct Record<'a> {
    source: &'a Source,
    line: usize,
    cells: [Option<String>; Field::ALL.len()],
    /// Equal for rows that are the same.
    pub digest: u64,
}

impl Record<'_> {
    /// The cell, which is empty if the export has no such column.
    pub fn text(&self, field: Field) -> &str {
        self.cells[field as usize].as_deref().unwrap_or("")
    }

    pub fn has(&self, field: Field) -> bool {
        self.cells[field as usize].is_some()
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        self.source.error_at(self.line, message)
    }

    pub fn expected(&self, field: Field, what: &str) -> Error {
        let (name, found) = (field.names()[0], quoted(self.text(field)));
        self.error(format!("expected {what} in column {name}, found {found}"))
    }
}

/// Every row. `on_ambiguous` gets the line of each one that can be split in several ways.
pub(super) fn records<'a>(
    source: &'a Source,
    table: &Table,
    mut on_ambiguous: impl FnMut(usize),
) -> Result<Vec<Record<'a>>> {
    let mut lines = source.lines().skip_while(|line| line.number < table.header_line).peekable();
    let header = lines.next().map_or("", |line| line.text);
    if !header.contains('|') || header.contains('"') {
        return resaved_records(source, table);
    }
    let layout = Layout::of(&table.header);
    let mut records = Vec::new();
    while let Some(line) = lines.next() {
        let is_blank = line.text.chars().all(|c| c == '|' || c == ' ');
        if is_blank || line.text == header || line.text.starts_with('#') {
            continue;
        }
        let mut cells: Vec<&str> = line.text.split('|').map(str::trim).collect();
        while layout.may_continue_after(cells.len())
            && let Some(rest) = lines.next_if(|next| !layout.could_begin_row(next.text))
        {
            cells.extend(rest.text.split('|').skip(1).map(str::trim));
        }
        if cells.len() < layout.width || cells.len() > layout.width && layout.free.is_empty() {
            let (wanted, found) = (layout.width, cells.len());
            return Err(line.error(format!("expected {wanted} fields, found {found}")));
        }
        let digest = FxBuildHasher.hash_one(&cells);
        match layout.pick(&cells) {
            Some(cells) => records.push(Record { source, line: line.number, cells, digest }),
            None => on_ambiguous(line.number),
        }
    }
    Ok(records)
}

/// An export with another separator, which is quoted as any table is.
fn resaved_records<'a>(source: &'a Source, table: &Table) -> Result<Vec<Record<'a>>> {
    let columns = Field::ALL.map(|field| table.header.column(field.names()));
    let records = table.rows().map(|row| {
        let row = row?;
        let cells = columns.map(|column| column.map(|column| row.text(column).to_owned()));
        Ok(Record { source, line: row.line, digest: FxBuildHasher.hash_one(&cells), cells })
    });
    records.collect()
}

struct Layout {
    width: usize,
    places: [Option<usize>; Field::ALL.len()],
    /// The columns of free text, in order.
    free: Vec<usize>,
}

impl Layout {
    fn of(header: &Header) -> Self {
        let names: Vec<String> = header.names.iter().map(|name| name.replace('_', "")).collect();
        let place = |name: &&str| names.iter().position(|own| own == name);
        Self {
            width: names.len(),
            places: Field::ALL.map(|field| field.names().iter().find_map(place)),
            free: (0..names.len()).filter(|&at| FREE_TEXT.contains(&names[at].as_str())).collect(),
        }
    }

    /// Whether a line that ends in its `cells`-th cell may have been cut inside free text.
    fn may_continue_after(&self, cells: usize) -> bool {
        let ends_in_text = self.free.last() == Some(&(self.width - 1));
        self.free.first().is_some_and(|&first| first < cells)
            && (cells < self.width || ends_in_text)
    }

    fn could_begin_row(&self, text: &str) -> bool {
        let id = self.places[Field::JobId as usize]
            .filter(|at| self.free.first().is_none_or(|free| at < free));
        let has_id = id
            .and_then(|at| text.split('|').nth(at))
            .is_none_or(|id| Field::JobId.could_be(id.trim()));
        has_id && text.split('|').count() >= self.width
    }

    /// The used cells. Extra separators shift each run of columns between two free texts by some
    /// amount. Of the amounts that give each used cell its form, those that fill the most must agree.
    fn pick(&self, cells: &[&str]) -> Option<[Option<String>; Field::ALL.len()]> {
        let extra = cells.len() - self.width;
        let run_of = |place: usize| self.free.partition_point(|&free| free < place);
        let used = || Field::ALL.into_iter().filter_map(|f| Some((f, self.places[f as usize]?)));
        let shift_of = |run: usize| {
            if extra == 0 || run == 0 || run == self.free.len() {
                return Some(if run == 0 { 0 } else { extra });
            }
            let members = || used().filter(|&(_, place)| run_of(place) == run);
            let values = |shift: usize| members().map(move |(_, at)| cells[at + shift]);
            let filled = |&shift: &usize| values(shift).filter(|cell| !cell.is_empty()).count();
            let has_form =
                |shift: &usize| members().all(|(field, at)| field.could_be(cells[at + shift]));
            let best = (0..=extra).filter(has_form).max_by_key(filled)?;
            let mut rivals =
                (0..=extra).filter(has_form).filter(|shift| filled(shift) == filled(&best));
            rivals.all(|shift| values(shift).eq(values(best))).then_some(best)
        };
        let mut picked = [const { None }; Field::ALL.len()];
        for (field, place) in used() {
            picked[field as usize] = Some(cells[place + shift_of(run_of(place))?].to_owned());
        }
        Some(picked)
    }
}
