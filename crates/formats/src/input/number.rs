//! Numbers as scripts print them and as spreadsheets save them.

use packetloom_units::scale_decimal;

/// `word` as a whole number that is not negative, also when spelled `4096.0` or `2e6`.
pub(super) fn whole(word: &str) -> Option<u64> {
    word.parse().ok().or_else(|| {
        let value = scale_decimal(word, 1)?;
        (word.parse::<f64>().ok()? == value as f64).then_some(value)
    })
}

/// Which sign parts a number's whole from its fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// `cell` in plain form, such as `-1234.5`, if it is a number when read with `mark`.
pub(super) fn plain(cell: &str, mark: DecimalMark) -> Option<String> {
    let (decimal, grouping) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let sign = if cell.starts_with(['-', '−']) { "-" } else { "" };
    let unsigned = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
    let (whole, fraction) = unsigned.split_at(unsigned.find(decimal).unwrap_or(unsigned.len()));
    let groups: Vec<&str> = whole.split([grouping, ' ', '\'', '’', '_']).collect();
    if let [first, others @ ..] = &groups[..]
        && !others.is_empty()
    {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if !leads || others.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let digits = groups.concat() + &fraction.replacen(decimal, ".", 1);
    scale_decimal(&digits, 0).map(|_| format!("{sign}{digits}"))
}

/// The mark that `cell` must be written with, if only one of the two makes it a number.
pub(super) fn evident_mark(cell: &str) -> Option<DecimalMark> {
    match (plain(cell, DecimalMark::Point), plain(cell, DecimalMark::Comma)) {
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        _ => None,
    }
}
