//! The `failure` lines of a connection matrix.

use packetloom_topology::{Device, LinkId, Topology};

use crate::Result;
use crate::input::{Line, Words, lower_case};

const SWITCH_TYPES: [&str; 3] = ["TOR", "AGG", "CORE"];

/// A link that is down from time 0, named as htsim names it: by its lower switch and its place
/// among that switch's uplinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedUplink {
    line: usize,
    /// 0 for top-of-rack switches.
    tier: usize,
    switch: u32,
    uplink: usize,
}

impl FailedUplink {
    /// The line of the matrix that asks for it.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The upward direction of its cable in `topology`, or what is missing there.
    pub fn link(&self, topology: &Topology) -> Result<LinkId, String> {
        let (tier, kind) = (self.tier as u32 + 1, SWITCH_TYPES[self.tier]);
        let switches = topology.devices().filter(|device| matches!(device, Device::Switch(_)));
        let switch =
            switches.filter(|&switch| topology.tier(switch) == tier).nth(self.switch as usize);
        let switch =
            switch.ok_or_else(|| format!("the topology has no {kind} switch {}", self.switch))?;
        let mut uplinks = topology.ports(switch).filter(|port| topology.tier(port.peer) > tier);
        let uplink = uplinks.nth(self.uplink).map(|port| port.link);
        uplink.ok_or_else(|| format!("{kind} switch {} has no uplink {}", self.switch, self.uplink))
    }

    pub(super) fn read(line: Line, mut words: Words) -> Result<Self> {
        let (mut tier, mut switch, mut uplink) = (None, None, None);
        while let Some(key) = words.next() {
            match &*lower_case(key) {
                "switch_type" => {
                    let word = words.word("TOR, AGG or CORE")?;
                    let place = SWITCH_TYPES.iter().position(|t| t.eq_ignore_ascii_case(word));
                    tier = Some(place.ok_or_else(|| line.expected("TOR, AGG or CORE", word))?);
                }
                "switch_id" => switch = Some(words.integer("a switch's number")?),
                "link_id" => uplink = Some(words.integer("an uplink's number")?),
                _ => return Err(line.expected("switch_type, switch_id or link_id", key)),
            }
        }
        match (tier, switch, uplink) {
            (Some(tier), Some(switch), Some(uplink)) => {
                Ok(Self { line: line.number, tier, switch, uplink })
            }
            _ => Err(line.error("expected all of switch_type, switch_id and link_id")),
        }
    }
}
