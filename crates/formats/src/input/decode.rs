//! From the bytes on disk to plain text: compression, encodings and line ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use packetloom_memory as memory;
use packetloom_units::Bytes;

use super::{Error, Result, record};
use crate::limits;

const GZIP: &[u8] = b"\x1f\x8b";
/// The window of `zstd --long=31`, which is the widest, as a power of two.
const WIDEST_ZSTD_WINDOW: u32 = 31;

/// Files that people pass by mistake, by their first bytes, with the remedy.
const NOT_TEXT: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"\xfd7zXZ", "xz compression; unpack it, or use gzip or zstd"),
    (b"BZh9", "bzip2 compression; unpack it, or use gzip or zstd"),
    (b"PAR1", "a Parquet file; export it as CSV"),
    (b"%PDF", "a PDF document"),
    (b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` for the file itself"),
];

/// The content of the file at `path`, decompressed if it is gzip or zstd.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes = read_file(path).map_err(|error| format!("cannot read it: {error}"));
    bytes.and_then(decompress).map_err(|message| Error::in_file(path.display(), message))
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::other("expected a file, found a folder"));
    }
    if metadata.len() > limits::FILE_BYTES {
        return Err(too_large(limits::FILE_BYTES));
    }
    memory::require(Bytes::new(metadata.len()), "its contents").map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(metadata.len() as usize)?;
    append_at_most(file, limits::FILE_BYTES, &mut bytes)?;
    record::note(path, (!metadata.is_file()).then_some(&bytes));
    Ok(bytes)
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            // The second is a frame of metadata, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => bytes.starts_with(GZIP).then_some(Self::Gzip),
        }
    }
}

pub(super) fn decompress(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    let limit = (bytes.len() as u64).saturating_mul(limits::EXPANSION_RATIO);
    let limit = limit.clamp(limits::FREE_EXPANSION_BYTES, limits::FILE_BYTES);
    let mut layers = 0;
    while Compression::of(&bytes).is_some() {
        layers += 1;
        if layers > limits::COMPRESSION_LAYERS {
            return Err(format!("it is compressed more than {} times over", layers - 1));
        }
        bytes = unpack(&bytes, limit).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => "cannot decompress it: it is cut short".to_owned(),
            _ => format!("cannot decompress it: {error}"),
        })?;
    }
    Ok(bytes)
}

/// Joins the members of `packed`. Tapes and block devices pad a member with zeros, which the
/// libraries' own loops over members refuse.
fn unpack(mut packed: &[u8], limit: u64) -> io::Result<Vec<u8>> {
    let (mut plain, mut context) = (Vec::new(), None);
    while let Some(start) = packed.iter().position(|&byte| byte != 0) {
        packed = &packed[start..];
        match Compression::of(packed) {
            Some(Compression::Gzip) => {
                append_at_most(flate2::bufread::GzDecoder::new(&mut packed), limit, &mut plain)?
            }
            Some(Compression::Zstd) => {
                let context = context.get_or_insert_with(zstd::zstd_safe::DCtx::create);
                let mut frame = zstd::Decoder::with_context(&mut packed, context).single_frame();
                frame.window_log_max(WIDEST_ZSTD_WINDOW)?;
                append_at_most(frame, limit, &mut plain)?
            }
            None => {
                let message = format!("its last {} bytes are not compressed data", packed.len());
                return Err(io::Error::other(message));
            }
        }
    }
    Ok(plain)
}

/// The size is not known ahead, so memory is asked for step by step.
fn append_at_most(reader: impl Read, limit: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    let (mut reader, step) = (reader.take(limit + 1 - bytes.len() as u64), memory::TRIVIAL);
    while reader.by_ref().take(step.get()).read_to_end(bytes)? as u64 == step.get() {
        if memory::available().is_some_and(|available| available < step) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        bytes.try_reserve(1)?;
    }
    if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(()) }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it holds more than the limit of {}", Bytes::new(limit)))
}

/// UTF-8, or UTF-16 with a byte-order mark. A byte that is neither becomes U+FFFD.
pub(super) fn to_text(bytes: Vec<u8>) -> Result<String, String> {
    if let Some((_, found)) = NOT_TEXT.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(format!("expected text, found {found}"));
    }
    // Valid UTF-8 is taken without a copy.
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|error| encoding_rs::UTF_8.decode(error.as_bytes()).0.into_owned());
    if text.contains('\0') {
        return Err("expected text, found binary data (for a GOAL schedule, give the text form \
                    and not the compiled .bin; for a Chakra trace, give its folder; unpack a tar \
                    archive; save UTF-16 that has no byte-order mark as UTF-8)"
            .into());
    }
    Ok(text)
}

/// Makes every line end `\n` and every kind of space a plain one, and drops invisible marks.
pub(super) fn tidy(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    }
    if !text.is_ascii() {
        text.retain(|c| !matches!(c, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{2060}'));
        text = text.replace(|c: char| c.is_whitespace() && !c.is_ascii(), " ");
    }
    // DOS ends a file with control-Z.
    text.truncate(text.trim_end_matches('\x1a').len());
    text
}
