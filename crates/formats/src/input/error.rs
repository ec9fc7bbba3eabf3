//! What is wrong with a file, and where.

use std::fmt;

/// The result of reading a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file was refused. It prints as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// The file's name.
    pub file: String,
    /// The line at fault, counted from 1, unless the fault is in the whole file.
    pub line: Option<usize>,
    /// What was expected and what was found.
    pub message: String,
}

impl Error {
    /// An error about `file` as a whole.
    pub(crate) fn in_file(file: impl fmt::Display, message: impl Into<String>) -> Self {
        Self { file: file.to_string(), line: None, message: message.into() }
    }

    /// An error at `line` of `file`.
    pub(crate) fn at_line(
        file: impl fmt::Display,
        line: usize,
        message: impl Into<String>,
    ) -> Self {
        Self { line: Some(line), ..Self::in_file(file, message) }
    }

    /// The same message and place, for a fault that does not stop the reading.
    pub(crate) fn into_warning(self) -> Warning {
        Warning(self)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for Error {}

/// Something that the user should know about a file that was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning(Error);

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a file holds, with the warnings that reading it raised.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parsed<T> {
    /// The content.
    pub value: T,
    /// In the order raised.
    pub warnings: Vec<Warning>,
}

impl<T> Parsed<T> {
    /// `value` and its `warnings`.
    pub(crate) fn new(value: T, warnings: Vec<Warning>) -> Self {
        Self { value, warnings }
    }

    /// Converts the content and keeps the warnings.
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Parsed<U> {
        Parsed::new(convert(self.value), self.warnings)
    }
}

/// A file's own `text` for a message: in quotes, cut short, and with no control character.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    if text.is_empty() {
        return "nothing".into();
    }
    let printable = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let shown: String = printable.take(LONGEST).collect();
    let ellipsis = if text.chars().nth(LONGEST).is_some() { "…" } else { "" };
    format!("\"{shown}{ellipsis}\"")
}
