//! A file gives the same result however it was saved, or a message that names the cause.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use packetloom_formats::{Source, limits};

use crate::examples::{ALL, CSV, check_refused, source, summary};
use crate::flow_lists::starts;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn variants(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let (head, tail) = text.as_bytes().split_at(text.len() / 2);
    vec![
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \t\n\n").into(),
        text.replace(' ', "\t").into(),
        text.replace(' ', "\u{a0} ").into(),
        text.trim_end().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        [b"# caf\xe9\n", text.as_bytes()].concat(),
        [gzip(head), gzip(tail)].concat(),
        [zstd(head), zstd(tail)].concat(),
        [gzip(text.as_bytes()), vec![0; 512]].concat(),
        [zstd(text.as_bytes()), vec![0]].concat(),
        [gzip(head), vec![0; 7], gzip(b""), gzip(tail), vec![0; 3]].concat(),
        [b"\x50\x2a\x4d\x18\x01\0\0\0\0".into(), zstd(head), vec![0; 9], zstd(tail)].concat(),
    ]
}

#[test]
fn encodings_line_ends_and_compression_change_nothing() {
    for (format, text) in ALL {
        let clean = summary(&source(text)).unwrap();
        for (index, bytes) in variants(text).into_iter().enumerate() {
            let found = Source::from_bytes("f", bytes).and_then(|source| summary(&source));
            assert_eq!(found.as_ref(), Ok(&clean), "{format}, variant {index}");
        }
    }
}

#[test]
fn damaged_and_foreign_files_are_named() {
    let error = |bytes: &[u8]| Source::from_bytes("f", bytes.to_vec()).unwrap_err().message;
    let packed = gzip(CSV.as_bytes());
    assert!(error(&packed[..packed.len() - 9]).starts_with("cannot decompress"));
    assert!(error(&gzip(&gzip(&packed))).contains("compressed more than"));
    assert!(error(b"PK\x03\x04").contains("save it as CSV"));
    assert!(error(b"\x07\0\0\0\0\x01").contains("binary"));
}

#[test]
fn a_file_that_is_cut_or_altered_anywhere_is_never_read_in_part() {
    let read = |bytes: Vec<u8>| Source::from_bytes("f", bytes).map(|it| it.text().to_owned());
    for packed in [gzip(CSV.as_bytes()), zstd(CSV.as_bytes())] {
        for length in 4..packed.len() {
            assert!(read(packed[..length].into()).unwrap_err().message.contains("cut short"));
            assert!(read([&packed, &packed[..length]].concat()).is_err());
            let mut altered = packed.clone();
            altered[length] ^= 4;
            assert!(read(altered).ok().is_none_or(|text| text == CSV));
        }
        let error = read([&packed[..], b"\0\0junk"].concat()).unwrap_err();
        assert!(error.message.contains("last 4 bytes are not compressed"), "{error}");
    }
}

#[test]
fn a_stray_byte_spoils_neither_a_unit_nor_the_rest_of_the_file() {
    let text = |bytes: &[u8]| Source::from_bytes("f", bytes.into()).unwrap().text().to_owned();
    let latin = text(b"src,dst,bytes,Start (\xb5s)\n0,1,5,2\n");
    assert_eq!(starts(&latin), starts("src,dst,bytes,start_us\n0,1,5,2\n"));
    assert_eq!(text(b"caf\xc3\xa9 \xff"), "caf\u{e9} \u{fffd}");
}

#[test]
fn a_file_that_expands_without_reason_is_refused() {
    let member = gzip(&vec![b' '; 1 << 20]);
    let bomb = member.repeat((limits::FREE_EXPANSION_BYTES >> 20) as usize + 1);
    assert!(Source::from_bytes("f", bomb).unwrap_err().message.contains("limit"));
}

#[test]
fn tables_from_spreadsheets_read_alike() {
    let clean = "src,dst,bytes,start_us\n0,1,1234567,1.5\n1,0,2000,2.125\n";
    for text in [
        "sep=;\nFlows, 2 of them\n\nSRC;Dst;Bytes;Start (µs)\n0;1;1234567;1,5\n;;;\n1;0;2000;2,125\n",
        "src;dst;bytes;start_us\n0;1;1.234.567;1,5\n1;0;2.000;2,125\n",
        "src,dst,bytes,start_us\n0,1,\"1,234,567\",1.5\n1,0,\"2,000\",2.125\n",
        "start us\tnote\tbytes\tdst\tsrc\n1.5\t\t1234567.0\t1\t0\n2.125\tx\t2e3\t0\t1\n",
        ",src, dst, bytes, start_us,\n,0, 1, 1 234 567, \"1.5\",\n# cut\n,src,dst,bytes,start_us,\n,1,0,2000,2.125,",
    ] {
        assert_eq!(summary(&source(text)), summary(&source(clean)), "{text}");
        assert_eq!(starts(text), starts(clean), "{text}");
    }
}

#[test]
fn an_ambiguous_cell_is_not_guessed() {
    let table = "src;dst;bytes\n\n\n0;1;64\n";
    check_refused(table, "64", "1.000", "f:4: \"1.000\" in column bytes could be 1.000 or 1000");
    check_refused(CSV, "20000,100", "20000,1,5", "f:6: expected 4 cells as in the header, found 5");
    check_refused(CSV, "start_us", "start", "f:1: expected one column named start_ns");
    check_refused(CSV, "start_us", "bytes", "f:1: expected one column named bytes");
    check_refused(CSV, "bytes", "size", "f:1: expected a column named bytes");
    check_refused(CSV, "20000", "0.5", "f:6: expected a whole number of bytes");
}
