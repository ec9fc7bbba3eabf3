//! Other tools' files, read into Packetloom's types.
//!
//! Every reader takes a [`Source`], which has already dealt with compression, encodings and line
//! ends, and fails with an [`Error`] that names the file, the line and what was expected.

pub mod hostlist;
pub mod limits;

mod detect;
#[allow(dead_code)]
mod input;

pub use detect::{Content, Format};
pub use input::{Error, Parsed, Result, Source, Warning, read_bytes};
