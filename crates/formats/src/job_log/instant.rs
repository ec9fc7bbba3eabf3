//! Dates and durations, as schedulers write them and as spreadsheets save them again.
//!
//! jiff does the calendar, but its `strptime` would need a pattern for every spelling.

use jiff::civil::DateTime;

use super::LONGEST_S;

/// What a date such as `01/02/2024` starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// The order that `cell` must have, if it is a date in only one of the two.
    pub fn evident(cell: &str) -> Option<Self> {
        match [Self::DayFirst, Self::MonthFirst].map(|order| read(cell, order).is_some()) {
            [true, false] => Some(Self::DayFirst),
            [false, true] => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

/// Seconds since 1970. A time with no zone is taken as UTC. The error says what was expected.
pub(super) fn seconds(cell: &str, order: Option<DateOrder>) -> Result<f64, &'static str> {
    const DATE: &str = "a date and time such as 2024-01-31 13:05:00";
    if let Some(order) = order {
        return read(cell, order).ok_or(DATE);
    }
    match (read(cell, DateOrder::DayFirst), read(cell, DateOrder::MonthFirst)) {
        (Some(one), Some(other)) if one != other => {
            Err("a date whose day and month can be told apart, such as 2024-01-31")
        }
        (one, other) => one.or(other).ok_or(DATE),
    }
}

/// Slurm's `[D-]HH:MM:SS` or `MM:SS[.mmm]`, in seconds.
pub(super) fn duration(cell: &str) -> Option<f64> {
    let (days, clock) = cell.split_once('-').unwrap_or(("0", cell));
    let days = f64::from(days.parse::<u32>().ok()?);
    let parts: Option<Vec<f64>> = clock.split(':').map(unsigned).collect();
    let seconds = match parts?[..] {
        [hours, minutes, seconds] => hours * 3600.0 + minutes * 60.0 + seconds,
        [minutes, seconds] if !cell.contains('-') => minutes * 60.0 + seconds,
        _ => return None,
    };
    Some(days * 86_400.0 + seconds).filter(|&total| total <= LONGEST_S)
}

fn unsigned(word: &str) -> Option<f64> {
    word.starts_with(|c: char| c.is_ascii_digit()).then(|| word.replace(',', ".").parse().ok())?
}

fn read(cell: &str, order: DateOrder) -> Option<f64> {
    let cell = cell.to_ascii_lowercase();
    let colon = cell.find(':')?;
    let (date, time) = cell.split_at(cell[..colon].rfind([' ', 't', '_'])?);
    let (year, month, day) = calendar_date(date, order)?;
    let midnight = DateTime::new(year, month, day, 0, 0, 0, 0).ok()?;
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    Some(midnight.duration_since(epoch).as_secs_f64() + time_of_day(&time[1..])?)
}

fn calendar_date(date: &str, order: DateOrder) -> Option<(i16, i8, i8)> {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let named = |word: &str| (1..).zip(MONTHS).find(|(_, name)| word.starts_with(name));
    let words: Vec<&str> =
        date.split(['-', '/', '.', ' ', ',']).filter(|word| !word.is_empty()).collect();
    let [first, second, third] = words[..] else { return None };
    let (year, month, day) = match order {
        _ if first.len() == 4 && named(first).is_none() => (first, second, third),
        _ if named(first).is_some() => (third, first, second),
        _ if named(second).is_some() || date.contains('.') => (third, second, first),
        DateOrder::DayFirst => (third, second, first),
        DateOrder::MonthFirst => (third, first, second),
    };
    let century = if year.len() == 2 { 2000 } else { 0 };
    let month = named(month).map(|(number, _)| number).or_else(|| month.parse().ok())?;
    Some((year.parse::<i16>().ok()? + century, month, day.parse().ok()?))
}

/// Seconds after midnight UTC, from a clock with an optional `am`, `pm` or zone.
fn time_of_day(time: &str) -> Option<f64> {
    let end = time.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(time.len());
    let parts: Option<Vec<f64>> = time[..end].split(':').map(unsigned).collect();
    let (hour, minute, second) = match parts?[..] {
        [hour, minute] => (hour, minute, 0.0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hours = match time[end..].trim() {
        "" | "z" | "utc" | "gmt" => hour,
        "am" => hour % 12.0,
        "pm" => hour % 12.0 + 12.0,
        zone => hour - zone_hours(zone)?,
    };
    (hour < 24.0 && minute < 60.0 && second < 61.0)
        .then_some((hours * 3600.0).round() + minute * 60.0 + second)
}

/// `+08:00`, `-0330` or `+01`.
fn zone_hours(zone: &str) -> Option<f64> {
    let digits = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { 0 } else { minutes.parse::<u8>().ok()? };
    let hours = f64::from(hours.parse::<u8>().ok()?) + f64::from(minutes) / 60.0;
    Some(if zone.starts_with('-') { -hours } else { hours })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_instant() {
        for cell in [
            "2023-10-17T15:00:30",
            "2023-10-17 15:00:30.000Z",
            "2023-10-17 23:00:30+08:00",
            "2023-10-17 11:30:30 -0330",
            "2023/10/17 15:00:30",
            "17.10.2023 15:00:30",
            "17/10/23 15:00:30",
            "10/17/2023 3:00:30 PM",
            "17-Oct-2023 15:00:30",
            "October 17, 2023 15:00:30",
        ] {
            assert_eq!(seconds(cell, None), Ok(1_697_554_830.0), "{cell}");
        }
    }

    #[test]
    fn an_ambiguous_or_impossible_date_is_refused() {
        assert!(seconds("01/02/2024 10:00", None).unwrap_err().contains("told apart"));
        assert!(seconds("01/02/2024 10:00", Some(DateOrder::DayFirst)).is_ok());
        assert!(seconds("2023-02-30 10:00", None).is_err());
        assert!(seconds("2023-02-03 25:00", None).is_err());
    }

    #[test]
    fn durations_have_slurms_forms() {
        assert_eq!(duration("1-02:03:04"), Some(93_784.0));
        assert_eq!(duration("02:03.5"), Some(123.5));
        assert_eq!(duration("UNLIMITED"), None);
    }
}
