//! From the bytes on disk to plain text: compression, encodings and line ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use packetloom_units::Bytes;
use ruzstd::decoding::StreamingDecoder;

use super::{Error, Result};
use crate::limits;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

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
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    append_at_most(file, limits::FILE_BYTES, &mut bytes)?;
    Ok(bytes)
}

pub(super) fn decompress(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    let limit = (bytes.len() as u64).saturating_mul(limits::EXPANSION_RATIO);
    let limit = limit.clamp(limits::FREE_EXPANSION_BYTES, limits::FILE_BYTES);
    let mut layers = 0;
    while bytes.starts_with(GZIP) || bytes.starts_with(ZSTD) || skippable_frame(&bytes).is_some() {
        layers += 1;
        if layers > limits::COMPRESSION_LAYERS {
            return Err(format!("it is compressed more than {} times over", layers - 1));
        }
        let mut plain = Vec::new();
        let outcome = if bytes.starts_with(GZIP) {
            append_at_most(flate2::read::MultiGzDecoder::new(&bytes[..]), limit, &mut plain)
        } else {
            append_zstd_frames(&bytes, limit, &mut plain)
        };
        outcome.map_err(|error| format!("cannot decompress it: {error}"))?;
        bytes = plain;
    }
    Ok(bytes)
}

fn append_zstd_frames(mut packed: &[u8], limit: u64, plain: &mut Vec<u8>) -> io::Result<()> {
    while !packed.is_empty() {
        if let Some(rest) = skippable_frame(packed) {
            packed = rest;
            continue;
        }
        let mut frame = StreamingDecoder::new(&mut packed).map_err(io::Error::other)?;
        append_at_most(&mut frame, limit, plain)?;
        let stated = frame.decoder.get_checksum_from_data();
        if stated.is_some() && stated != frame.decoder.get_calculated_checksum() {
            return Err(io::Error::other("its checksum is wrong"));
        }
    }
    Ok(())
}

/// What follows the zstd metadata frame that `bytes` starts with, if it does. pzstd writes these.
fn skippable_frame(bytes: &[u8]) -> Option<&[u8]> {
    let [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, rest @ ..] = bytes else { return None };
    rest.get(u32::from_le_bytes([*a, *b, *c, *d]) as usize..)
}

fn append_at_most(reader: impl Read, limit: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    reader.take(limit + 1 - bytes.len() as u64).read_to_end(bytes)?;
    if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(()) }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it holds more than the limit of {}", Bytes::new(limit)))
}

/// UTF-8, UTF-16 in either byte order, or failing those Latin-1, as older Windows programs save.
pub(super) fn to_text(bytes: Vec<u8>) -> Result<String, String> {
    if let Some((_, found)) = NOT_TEXT.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(format!("expected text, found {found}"));
    }
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect()),
    };
    if text.contains('\0') {
        return Err("expected text, found binary data (for a GOAL schedule, give the text form \
                    and not the compiled .bin; for a Chakra trace, give its folder)"
            .into());
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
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
