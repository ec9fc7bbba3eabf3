//! The `KEY value` tokens of a config file, with a record of which have been used.

use packetloom_units::{Rate, Time};

use super::quantity;
use crate::input::Line;
use crate::{Result, Source};

pub(super) struct Keys<'a> {
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    key: String,
    line: Line<'a>,
    values: Vec<&'a str>,
    is_used: bool,
}

impl<'a> Keys<'a> {
    /// A key is a word in capitals with an underscore. Its values are the words up to the next
    /// key, on whichever lines. Remarks in braces, as in the model's own example, are left out.
    pub fn read(source: &'a Source) -> Self {
        let mut entries: Vec<Entry> = Vec::new();
        for line in source.lines_without_comments('#') {
            let words = line.words().take_while(|word| !word.starts_with('{'));
            for (place, word) in words.enumerate() {
                let may_be_in_key = |c: char| c.is_ascii_alphanumeric() || c == '_';
                let is_in_capitals = !word.contains(char::is_lowercase);
                let is_value_due =
                    entries.last().is_some_and(|last| last.values.is_empty() && place > 0);
                if word.contains('_')
                    && word.chars().all(may_be_in_key)
                    && (place == 0 || is_in_capitals)
                    && !is_value_due
                {
                    entries.push(Entry {
                        key: word.to_ascii_uppercase(),
                        line,
                        values: Vec::new(),
                        is_used: false,
                    });
                } else if let Some(last) = entries.last_mut() {
                    last.values.push(word);
                }
            }
        }
        Self { entries }
    }

    /// The line and the values of `key`, where it last stands.
    pub fn take(&mut self, key: &str) -> Option<(Line<'a>, &[&'a str])> {
        self.ignore(&[key]);
        self.entries
            .iter()
            .rfind(|entry| entry.key == key)
            .map(|entry| (entry.line, &entry.values[..]))
    }

    /// Counts `keys` as used, because they would have no effect in ns-3 either.
    pub fn ignore(&mut self, keys: &[&str]) {
        self.entries
            .iter_mut()
            .for_each(|entry| entry.is_used |= keys.contains(&entry.key.as_str()));
    }

    /// Counts `key` as used if its value is `usual`, which is what Packetloom always does.
    pub fn ignore_if(&mut self, key: &str, usual: &str) {
        let last = self.entries.iter().rfind(|entry| entry.key == key);
        if last.is_some_and(|entry| entry.values.first() == Some(&usual)) {
            self.ignore(&[key]);
        }
    }

    /// In the file's order, each once.
    pub fn unused(&self) -> Vec<&str> {
        let mut seen = std::collections::BTreeSet::new();
        let unused = self.entries.iter().filter(|entry| !entry.is_used);
        unused.map(|entry| entry.key.as_str()).filter(|key| seen.insert(*key)).collect()
    }

    pub fn value<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(Line, &'a str) -> Result<T>,
    ) -> Result<Option<T>> {
        let word = |(line, values): (Line, &[&'a str])| parse(line, values.first().unwrap_or(&""));
        self.take(key).map(word).transpose()
    }

    pub fn integer(&mut self, key: &str, absent: u32) -> Result<u32> {
        Ok(self
            .value(key, |line, word| line.integer(word, &format!("a whole number after {key}")))?
            .unwrap_or(absent))
    }

    pub fn flag(&mut self, key: &str, absent: bool) -> Result<bool> {
        Ok(self.integer(key, absent.into())? != 0)
    }

    /// A number from 0 to 1.
    pub fn share(&mut self, key: &str) -> Result<Option<f64>> {
        self.value(key, |line, word| {
            let share = word.parse().ok().filter(|share| (0.0..=1.0).contains(share));
            share.ok_or_else(|| line.expected(&format!("a number from 0 to 1 after {key}"), word))
        })
    }

    /// A number of `unit`s.
    pub fn time(&mut self, key: &str, unit: Time) -> Result<Option<Time>> {
        self.value(key, |line, word| {
            line.scaled(word, unit.as_ps(), &format!("a time in units of {unit} after {key}"))
                .map(Time::from_ps)
        })
    }

    pub fn rate(&mut self, key: &str) -> Result<Option<Rate>> {
        self.value(key, quantity::rate)
    }

    /// A count, then that many pairs of a rate in bit/s and a number.
    pub fn by_rate(&mut self, key: &str) -> Result<Vec<(Rate, f64)>> {
        let Some((line, values)) = self.take(key) else { return Ok(Vec::new()) };
        let count: u32 = line.integer(values.first().unwrap_or(&""), "a count of rates")?;
        let pairs = values[1..].get(..2 * count as usize);
        let pairs = pairs
            .ok_or_else(|| line.error(format!("expected {count} pairs of a rate and a value")))?;
        let pair = |pair: &[&str]| {
            Ok((
                Rate::from_bps(line.integer(pair[0], "a rate in bit/s")?),
                line.float(pair[1], "a number")?,
            ))
        };
        pairs.chunks(2).map(pair).collect()
    }
}
