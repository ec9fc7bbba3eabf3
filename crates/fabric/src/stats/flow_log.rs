//! What senders and receivers note of each message. However long the run, little of it need stay in
//! memory: notes are sorted and put aside in batches, which are merged when they are read.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, binary_heap::PeekMut};
use std::{io, ops::Range, sync::Arc};

use packetloom_collectives::Rank;
use packetloom_kernel::encoding;
use packetloom_units::{Bytes, Time};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

use crate::config::Scratch;
use crate::envelope::Envelope;

/// Notes that are put aside together, and that are read back together.
const BATCH: usize = 1 << 14;
const BLOCK: usize = 32;

#[derive(Default)]
pub(crate) struct FlowLog {
    recent: Vec<Entry>,
    batches: Vec<Batch>,
}

/// The fields are in the order of the results, with a message's own entries together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) job: u32,
    pub(crate) row: Option<u64>,
    pub(crate) src: Rank,
    ordinal: u64,
    pub(crate) step: Step,
    pub(crate) time: Time,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Step {
    Sent { dst: Rank, bytes: Bytes, rail: Option<u16> },
    Delivered,
    Acked,
}

/// Sorted entries, as blocks that each begin with their length.
#[derive(Clone)]
struct Batch {
    scratch: Arc<dyn Scratch>,
    span: Range<u64>,
}

impl FlowLog {
    pub(crate) fn note(
        &mut self,
        envelope: &Envelope,
        step: Step,
        time: Time,
        scratch: Option<&Arc<dyn Scratch>>,
    ) {
        let Envelope { job, message, ordinal, .. } = *envelope;
        self.recent.push(Entry { job, row: message.row, src: message.src, ordinal, step, time });
        // After a failure the list only grows longer, so there is no second try.
        if let (BATCH, Some(scratch)) = (self.recent.len(), scratch) {
            self.sort();
            if let Ok(batch) = Batch::write(&self.recent, scratch) {
                self.batches.push(batch);
                self.recent.clear();
            }
        }
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        self.recent.append(&mut other.recent);
        self.batches.append(&mut other.batches);
    }

    pub(crate) fn sort(&mut self) {
        self.recent.sort_unstable();
    }

    /// Every entry; in order, if the log has been sorted.
    pub(crate) fn entries(&self) -> io::Result<Entries<'_>> {
        let stored = self.batches.iter().map(|batch| Source::Stored(batch.clone(), Vec::new()));
        let mut sources: Vec<_> = stored.chain([Source::Recent(&self.recent)]).collect();
        let mut fronts = BinaryHeap::new();
        for (index, source) in sources.iter_mut().enumerate() {
            fronts.extend(source.pop()?.map(|entry| Reverse((entry, index))));
        }
        Ok(Entries { sources, fronts })
    }
}

pub(crate) struct Entries<'a> {
    sources: Vec<Source<'a>>,
    /// The first entry of each source.
    fronts: BinaryHeap<Reverse<(Entry, usize)>>,
}

impl Entries<'_> {
    /// Takes the first entry, if there is one and it `is_wanted`.
    pub(crate) fn pop_if(
        &mut self,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> io::Result<Option<Entry>> {
        let Some(mut front) = self.fronts.peek_mut().filter(|front| is_wanted(&front.0.0)) else {
            return Ok(None);
        };
        let Reverse((entry, source)) = *front;
        match self.sources[source].pop()? {
            Some(next) => *front = Reverse((next, source)),
            None => _ = PeekMut::pop(front),
        }
        Ok(Some(entry))
    }
}

enum Source<'a> {
    Recent(&'a [Entry]),
    /// What is still unread, and the rest of the last block, last first.
    Stored(Batch, Vec<Entry>),
}

impl Source<'_> {
    fn pop(&mut self) -> io::Result<Option<Entry>> {
        match self {
            Self::Recent(entries) => Ok(entries.split_off_first().copied()),
            Self::Stored(batch, block) => {
                if block.is_empty() && !batch.span.is_empty() {
                    *block = batch.take_block()?;
                    block.reverse();
                }
                Ok(block.pop())
            }
        }
    }
}

impl Batch {
    fn write(entries: &[Entry], scratch: &Arc<dyn Scratch>) -> io::Result<Self> {
        let (mut bytes, mut encoded) = (Vec::new(), Vec::new());
        for block in entries.chunks(BLOCK) {
            encoding::encode(&block, &mut encoded);
            bytes.extend((encoded.len() as u16).to_le_bytes());
            bytes.append(&mut encoded);
        }
        let start = scratch.append(&bytes)?;
        Ok(Self { scratch: Arc::clone(scratch), span: start..start + bytes.len() as u64 })
    }

    fn take_block(&mut self) -> io::Result<Vec<Entry>> {
        let mut length = [0; 2];
        self.take(&mut length)?;
        let mut bytes = vec![0; u16::from_le_bytes(length).into()];
        self.take(&mut bytes)?;
        encoding::decode(&bytes).ok_or_else(|| io::Error::other("the records of flows are damaged"))
    }

    fn take(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.scratch.read(self.span.start, bytes)?;
        self.span.start += bytes.len() as u64;
        Ok(())
    }
}

/// Another process cannot read this one's scratch, and so is sent every entry.
impl Serialize for FlowLog {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = self.entries().map_err(S::Error::custom)?;
        let all = std::iter::from_fn(|| entries.pop_if(|_| true).transpose());
        all.collect::<io::Result<Vec<_>>>().map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FlowLog {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { recent: Vec::deserialize(deserializer)?, batches: Vec::new() })
    }
}
