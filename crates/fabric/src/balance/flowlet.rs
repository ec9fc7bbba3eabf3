use packetloom_topology::PortId;
use packetloom_units::{Random, Time, mix};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::adaptive::ShortestQueue;
use super::{BalancerModel, Choice, PortChooser};
use crate::config::Setup;
use crate::network::Frame;
use crate::stats::Counters;

/// Each switch keeps a connection on one port, and chooses again after a pause in its packets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Flowlet {
    /// The pause that begins a new flowlet.
    pub gap: Time,
    /// Gives a new flowlet the port with the least waiting. If false, a random one, as in LetFlow.
    pub least_loaded: bool,
    /// Entries in each switch's table. Connections that hash to one entry move together.
    pub table_size: u32,
}

impl Default for Flowlet {
    fn default() -> Self {
        Self { gap: Time::from_us(16), least_loaded: true, table_size: 4096 }
    }
}

impl BalancerModel for Flowlet {
    fn reorders(&self) -> bool {
        true
    }

    fn at_switch(&self, frame: &Frame) -> Option<Box<dyn PortChooser>> {
        let mut random: Random = frame.random(1);
        let samples = if self.least_loaded { usize::MAX } else { 1 };
        Some(Box::new(FlowletTable {
            gap: self.gap,
            salt: random.next_u64(),
            entries: vec![Entry::default(); self.table_size as usize],
            chooser: ShortestQueue { random, samples },
            flowlets: 0,
        }))
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        match self.table_size {
            1..=1_048_576 => Ok(()),
            other => Err(format!("flowlet's table_size must be from 1 to 1048576, not {other}")),
        }
    }
}

struct FlowletTable {
    gap: Time,
    salt: u64,
    entries: Vec<Entry>,
    chooser: ShortestQueue,
    flowlets: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    port: PortId,
    expires: Time,
}

impl PortChooser for FlowletTable {
    fn choose(&mut self, choice: &Choice<'_>) -> PortId {
        let hash = mix(self.salt ^ u64::from(choice.packet.connection())) >> 32;
        let index = (hash * self.entries.len() as u64) >> 32;
        let entry = &mut self.entries[index as usize];
        if choice.now >= entry.expires || choice.candidates.binary_search(&entry.port).is_err() {
            entry.port = self.chooser.choose(choice);
            self.flowlets += 1;
        }
        entry.expires = choice.now.saturating_add(self.gap);
        entry.port
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("flowlet", "flowlets", self.flowlets);
    }
}
