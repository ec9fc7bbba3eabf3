//! The one way in: bytes become text, and text becomes lines, words or the rows of a table.

mod decode;
mod error;
mod include;
mod lines;
mod number;
mod record;
mod table;

use std::path::Path;

use packetloom_memory as memory;

use crate::{Format, limits};

pub(crate) use decode::read_bytes;
pub(crate) use error::quoted;
pub use error::{Error, Parsed, Result, Warning};
pub(crate) use include::included_name;
pub(crate) use lines::{Line, Words, lower_case};
pub use record::{InputFile, record_inputs};
pub(crate) use table::{Column, Header, Row, Table, is_total};

/// The text of one input file: decompressed, in UTF-8, with `\n` line ends and plain spaces.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Reads the file at `path`, which may be compressed with gzip or zstd.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(path.display().to_string(), read_bytes(path)?)
    }

    /// Decodes a file's `bytes`. Messages call it `name`.
    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Self> {
        let name = name.into();
        let text = decode::decompress(bytes).and_then(decode::to_text);
        let text = text.map_err(|message| Error::in_file(&name, message))?;
        Ok(Self::from_text(name, text))
    }

    /// Takes `text` that is already in memory. Messages call it `name`.
    pub fn from_text(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: decode::tidy(text.into()) }
    }

    /// What messages call this file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// An error about the file as a whole.
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::in_file(&self.name, message)
    }

    /// An error at `line`, counted from 1.
    pub fn error_at(&self, line: usize, message: impl Into<String>) -> Error {
        Error::at_line(&self.name, line, message)
    }

    /// Refuses a file whose records cannot fit in memory when it is read as `format`.
    pub(crate) fn check_memory(&self, format: Format) -> Result<()> {
        let each = limits::least_memory_per_line(format);
        if each.saturating_mul(self.text.len() as u64 / 2) <= memory::TRIVIAL {
            return Ok(());
        }
        let is_data = |line: &Line| {
            !line.text.starts_with(['#', ';', '/'])
                && line.text.contains(|c: char| c.is_ascii_digit())
        };
        let lines = self.lines().filter(is_data).count() as u64;
        let fits = memory::require_for_lists(
            each.saturating_mul(lines),
            format_args!("its {lines} records"),
        );
        fits.map_err(|message| self.error(message))
    }

    /// A warning about the file as a whole.
    pub(crate) fn warning(&self, message: impl Into<String>) -> Warning {
        self.error(message).into_warning()
    }
}
