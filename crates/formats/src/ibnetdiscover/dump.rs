//! The nodes and cables that `ibnetdiscover` lists, in either of its layouts.

use std::collections::BTreeMap;

use packetloom_units::Rate;

use crate::input::Line;
use crate::{Result, Source, Warning};

/// Every node by its id, and every cable under each end that lists it.
#[derive(Default)]
pub(super) struct Dump<'a> {
    pub nodes: BTreeMap<&'a str, Node<'a>>,
    pub cables: BTreeMap<End<'a>, Cable<'a>>,
    /// The node that each further GUID of an adapter belongs to.
    pub aliases: BTreeMap<&'a str, &'a str>,
    pub warnings: Vec<Warning>,
    /// The node whose record is being read, in the default layout.
    current: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Switch,
    Adapter,
    Router,
}

pub(super) struct Node<'a> {
    pub kind: Kind,
    pub description: &'a str,
}

/// A node's id and one of its ports.
pub(super) type End<'a> = (&'a str, u16);

pub(super) struct Cable<'a> {
    pub peer: End<'a>,
    pub rate: Option<Rate>,
    line: usize,
}

impl<'a> Dump<'a> {
    pub fn read(source: &'a Source) -> Result<Self> {
        let mut dump = Self::default();
        let mut strays = Vec::new();
        for line in source.lines() {
            let mut words = line.words();
            match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
                ("Switch" | "Ca" | "Rt", count) if count.parse::<u16>().is_ok() => {
                    dump.node_line(line)?
                }
                ("SW" | "CA" | "RT", lid) if lid.parse::<u32>().is_ok() => dump.port_row(line)?,
                (first, _) if first.starts_with('[') => dump.port_line(line)?,
                ("DR" | "Chassis" | "Non-Chassis" | "Hostname:", _) => {}
                (first, _) if first.starts_with('#') || first.contains('=') => {}
                _ => strays.push(line),
            }
        }
        if let Some(first) = strays.first() {
            let count = strays.len();
            let message =
                format!("ignored {count} line(s) that describe no node or port, from this one on");
            dump.warnings.push(first.warning(message));
        }
        dump.check_ends(source)?;
        Ok(dump)
    }

    /// Makes each node that is a key of `aliases` a part of the node that is its value.
    pub fn merge(&mut self, aliases: &BTreeMap<&'a str, &'a str>) {
        let moved = |(id, port): End<'a>| (aliases.get(id).copied().unwrap_or(id), port);
        let cables = std::mem::take(&mut self.cables).into_iter();
        self.cables = cables
            .map(|(end, cable)| (moved(end), Cable { peer: moved(cable.peer), ..cable }))
            .collect();
        self.nodes.retain(|id, _| !aliases.contains_key(id));
        self.aliases.extend(aliases);
    }

    /// `Switch 65 "S-a1" # "leaf1" enhanced port 0 lid 4 lmc 0`
    fn node_line(&mut self, line: Line<'a>) -> Result<()> {
        let (id, rest) = delimited(line.text, '"', '"')
            .ok_or_else(|| line.expected("a node's id in quotes", line.text))?;
        let kind = kind(line, line.words().word("a kind of node")?)?;
        self.nodes.insert(id, Node { kind, description: outermost_quotes(rest) });
        self.current = Some(id);
        Ok(())
    }

    /// `[1] "H-b2"[1](b2) # "node7 mlx5_0" lid 9 4xNDR`
    fn port_line(&mut self, line: Line<'a>) -> Result<()> {
        let node = self
            .current
            .ok_or_else(|| line.error("expected a Switch or Ca line before this port"))?;
        let fields = || {
            let (port, rest) = delimited(line.text, '[', ']')?;
            let (peer, rest) = delimited(rest, '"', '"')?;
            let (peer_port, rest) = delimited(rest, '[', ']')?;
            Some((port.parse().ok()?, peer, peer_port.parse().ok()?, rest))
        };
        let (port, peer, peer_port, comment) =
            fields().ok_or_else(|| line.expected("a port such as [1] \"S-00a1\"[2]", line.text))?;
        let kind = kind(line, peer.split('-').next().unwrap_or_default())?;
        self.nodes.entry(peer).or_insert(Node { kind, description: outermost_quotes(comment) });
        let after_description = comment.rsplit('"').next().unwrap_or_default();
        let rate = after_description
            .split_whitespace()
            .find_map(|word| word.split_once('x').and_then(|(width, speed)| rate(width, speed)));
        self.add_cable(line, (node, port), (peer, peer_port), rate)
    }

    /// `CA 9 1 0xb2 4x NDR - SW 4 1 0xa1 ( 'node7 mlx5_0' - 'leaf1' )`
    fn port_row(&mut self, line: Line<'a>) -> Result<()> {
        let (fields, quoted) = line.text.split_once('\'').unwrap_or((line.text, ""));
        let quoted = quoted.rsplit_once('\'').map_or(quoted, |(inside, _)| inside);
        let (own, peer) =
            fields.split_once('-').map_or((fields, None), |(own, peer)| (own, Some(peer)));
        let descriptions = two_descriptions(quoted).unwrap_or((quoted, ""));
        let end = self.row_end(line.part(own), descriptions.0)?;
        let Some(peer) = peer else {
            let is_cut_short = !line.text.ends_with('\'') || !descriptions.1.is_empty();
            return if is_cut_short {
                Err(line.expected("a peer, or a description in quotes", line.text))
            } else {
                Ok(())
            };
        };
        let peer = self.row_end(line.part(peer), descriptions.1)?;
        let mut link = line.part(own).words().skip(4);
        let rate = link
            .next()
            .zip(link.next())
            .and_then(|(width, speed)| rate(width.strip_suffix('x')?, speed));
        self.add_cable(line, end, peer, rate)
    }

    fn row_end(&mut self, fields: Line<'a>, description: &'a str) -> Result<End<'a>> {
        let mut words = fields.words();
        let kind = kind(fields, words.word("SW or CA")?)?;
        words.integer::<u32>("a LID")?;
        let port = words.integer("a port number")?;
        let id = words.word("a GUID")?;
        guid(id).ok_or_else(|| fields.expected("a GUID such as 0x00000000000000b2", id))?;
        self.nodes.entry(id).or_insert(Node { kind, description });
        Ok((id, port))
    }

    fn add_cable(
        &mut self,
        line: Line,
        end: End<'a>,
        peer: End<'a>,
        rate: Option<Rate>,
    ) -> Result<()> {
        match self.cables.insert(end, Cable { peer, rate, line: line.number }) {
            Some(earlier) if earlier.peer != peer => Err(line.error(two_cables(end, earlier.line))),
            _ => Ok(()),
        }
    }

    /// The two ends of a cable must agree, and a cable seen from one end suggests a cut file.
    fn check_ends(&mut self, source: &Source) -> Result<()> {
        let mut one_ended = Vec::new();
        for (&end, cable) in &self.cables {
            match self.cables.get(&cable.peer) {
                Some(back) if back.peer != end => {
                    return Err(source.error_at(cable.line, two_cables(cable.peer, back.line)));
                }
                Some(_) => {}
                None => one_ended.push(cable.line),
            }
        }
        if let Some(&line) = one_ended.iter().min() {
            let count = one_ended.len();
            let message = format!(
                "{count} cable(s) are listed from one end only; the dump may be incomplete"
            );
            self.warnings.push(source.error_at(line, message).into_warning());
        }
        Ok(())
    }
}

/// An id as the layout of `-p` prints it.
pub(super) fn guid(id: &str) -> Option<u64> {
    u64::from_str_radix(id.strip_prefix("0x")?, 16).ok()
}

/// Splits at `' - '`. The descriptions themselves can hold dashes and apostrophes.
fn two_descriptions(text: &str) -> Option<(&str, &str)> {
    text.match_indices('\'').find_map(|(at, _)| {
        let second =
            text[at + 1..].trim_start().strip_prefix('-')?.trim_start().strip_prefix('\'')?;
        Some((&text[..at], second))
    })
}

fn two_cables((node, port): End, other_line: usize) -> String {
    format!("expected one cable in port {port} of {node}, but line {other_line} has another")
}

fn kind(line: Line, word: &str) -> Result<Kind> {
    match word {
        "Switch" | "SW" | "S" => Ok(Kind::Switch),
        "Ca" | "CA" | "H" => Ok(Kind::Adapter),
        "Rt" | "RT" | "R" => Ok(Kind::Router),
        _ => Err(line.expected("a switch, an adapter or a router", word)),
    }
}

/// What stands between the first `open` and the next `close`, and the text after that.
fn delimited(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    text.split_once(open)?.1.split_once(close)
}

fn outermost_quotes(text: &str) -> &str {
    let inside = text.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
    inside.map_or("", |(inside, _)| inside)
}

/// The data rate, after line coding, of a link of `width` lanes.
fn rate(width: &str, speed: &str) -> Option<Rate> {
    let lane_mbps = match speed {
        "SDR" => 2_000,
        "DDR" => 4_000,
        "QDR" => 8_000,
        "FDR10" => 10_000,
        "FDR" => 13_625,
        "EDR" => 25_000,
        "HDR" => 50_000,
        "NDR" => 100_000,
        "XDR" => 200_000,
        _ => return None,
    };
    let lanes = width.parse::<u8>().ok().filter(|&lanes| lanes > 0)?;
    Some(Rate::from_mbps(lane_mbps * u64::from(lanes)))
}
