//! Line-oriented files: numbered lines, and the blank-separated words on each.

use std::borrow::Cow;
use std::str::{FromStr, SplitAsciiWhitespace};

use packetloom_units::{UnitError, scale_decimal};

use super::{Error, Result, Source, Warning, number, quoted};

/// One line that is not empty, without the blanks around it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
    source: &'a Source,
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
}

impl Source {
    /// The lines that are not empty.
    pub(crate) fn lines(&self) -> impl Iterator<Item = Line<'_>> + Clone {
        let numbered = self.text.split('\n').zip(1..);
        numbered
            .map(|(text, number)| Line { source: self, number, text: text.trim_ascii() })
            .filter(|line| !line.text.is_empty())
    }

    /// The lines that are not empty once everything from `marker` on is cut off.
    pub(crate) fn lines_without_comments(
        &self,
        marker: char,
    ) -> impl Iterator<Item = Line<'_>> + Clone {
        let has_comments = self.text.contains(marker);
        self.lines().filter_map(move |line| {
            let comment = if has_comments { line.text.find(marker) } else { None };
            let text = comment.map_or(line.text, |start| line.text[..start].trim_ascii_end());
            (!text.is_empty()).then_some(Line { text, ..line })
        })
    }
}

impl<'a> Line<'a> {
    pub fn words(self) -> Words<'a> {
        Words { line: self, rest: self.text.split_ascii_whitespace() }
    }

    /// The same line, cut down to `text`.
    pub fn part(self, text: &'a str) -> Self {
        Self { text, ..self }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        self.source.error_at(self.number, message)
    }

    pub fn warning(&self, message: impl Into<String>) -> Warning {
        self.error(message).into_warning()
    }

    /// "expected `what`, found `found`". `what` is a phrase such as "a size in bytes".
    #[cold]
    pub fn expected(&self, what: &str, found: &str) -> Error {
        self.error(format!("expected {what}, found {}", quoted(found)))
    }

    /// `word` as a whole number that is not negative. `4096.0` and `2e6` are whole numbers too.
    pub fn integer<T: TryFrom<u64>>(&self, word: &str, what: &str) -> Result<T> {
        let value = number::whole(word).and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| self.expected(what, word))
    }

    /// `word` as a count of at most `limit`, one of [`crate::limits`].
    pub fn count(&self, word: &str, what: &str, limit: u64) -> Result<u32> {
        let count: u64 = self.integer(word, what)?;
        let within = u32::try_from(count).ok().filter(|_| count <= limit);
        within.ok_or_else(|| self.expected(&format!("{what} (the limit is {limit})"), word))
    }

    /// The decimal number `word` times `factor`, exactly: seconds to picoseconds, for example.
    pub fn scaled(&self, word: &str, factor: u64, what: &str) -> Result<u64> {
        scale_decimal(word, factor).ok_or_else(|| self.expected(what, word))
    }

    /// `word` as a finite number of either sign.
    pub fn float(&self, word: &str, what: &str) -> Result<f64> {
        let value = word.parse().ok().filter(|value: &f64| value.is_finite());
        value.ok_or_else(|| self.expected(what, word))
    }

    /// `word` as a time, rate or size with its unit.
    pub fn quantity<T: FromStr<Err = UnitError>>(&self, word: &str) -> Result<T> {
        word.parse().map_err(|error: UnitError| self.error(error.to_string()))
    }
}

/// The words of a line that have not been taken yet.
#[derive(Clone, Debug)]
pub(crate) struct Words<'a> {
    line: Line<'a>,
    rest: SplitAsciiWhitespace<'a>,
}

impl<'a> Words<'a> {
    /// The next word, which must be there.
    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        self.next().ok_or_else(|| self.line.expected(what, ""))
    }

    /// The next word, left in place.
    pub fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    /// The next word, as [`Line::integer`] reads it.
    pub fn integer<T: TryFrom<u64>>(&mut self, what: &str) -> Result<T> {
        let word = self.word(what)?;
        self.line.integer(word, what)
    }

    /// The next word, as [`Line::count`] reads it.
    pub fn at_most(&mut self, what: &str, limit: u64) -> Result<u32> {
        let word = self.word(what)?;
        self.line.count(word, what, limit)
    }

    /// Checks that no word is left.
    pub fn end(mut self) -> Result<()> {
        self.next().map_or(Ok(()), |word| Err(self.line.expected("the end of the line", word)))
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.rest.next()
    }
}

/// A keyword in lower case, copied only if it must be.
pub(crate) fn lower_case(word: &str) -> Cow<'_, str> {
    let has_upper = word.bytes().any(|byte| byte.is_ascii_uppercase());
    if has_upper { word.to_ascii_lowercase().into() } else { word.into() }
}
