//! One rank's call of one collective: its steps, and the messages that they send.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_units::Bytes;

use crate::overhead::Overhead;
use crate::{Message, Piece, Pipeline, Plan, Rank, Slot, Steering, Step, Sum, Transfer};

pub(crate) struct RankCall {
    pub plan: Arc<dyn Plan>,
    pub overhead: Overhead,
    /// Each rank's scale-up domain.
    pub domains: Arc<[u32]>,
    pub rank: Rank,
    pub member: u32,
    /// The same on every member, and different for every other collective under way.
    pub tag: u64,
    /// The connection of channel 0. Communicators do not share connections.
    pub first_connection: u32,
    pub steering: Arc<Steering>,
    /// How many sums each channel has had in earlier collectives.
    pub first_turn: u32,
}

/// A step with one send, as most are, in few enough bytes to keep while its data is prepared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CachedStep {
    bytes: Bytes,
    to: Rank,
    step: u32,
    rail: Option<u16>,
    channel: u8,
    pub receives: u8,
    closes_connection: bool,
    pub awaits_acks: bool,
}

impl CachedStep {
    #[inline]
    pub fn of(step: &Step, channel: u32) -> Option<Self> {
        let [send @ Transfer { sum: None, .. }] = &step.sends[..] else { return None };
        if step.is_one_way() {
            return None;
        }
        Some(Self {
            bytes: send.bytes(),
            to: send.to,
            step: send.step,
            rail: send.rail,
            channel: channel.try_into().ok()?,
            receives: step.receives.len().try_into().ok()?,
            closes_connection: send.closes_connection,
            awaits_acks: step.awaits_acks,
        })
    }
}

impl RankCall {
    /// Visits all that the rank will send, without running anything. Each message comes with the
    /// number of messages that it stands for.
    pub fn for_each_message(&self, mut visit: impl FnMut(Message, u64)) {
        let pipeline = self.plan.pipeline();
        let mut visit_alike = |number, piece: &Piece, count| {
            self.plan.for_each_send(self.member, piece, &mut |transfer, alike| {
                visit(self.message(transfer, number, piece.channel), count * alike);
            });
        };
        let pieces = (0..pipeline.pieces()).map(|number| (number, pipeline.piece(number)));
        let Some(period) = self.plan.period() else {
            return pieces.for_each(|(number, piece)| visit_alike(number, &piece, 1));
        };
        let mut kinds = BTreeMap::new();
        for (number, piece) in pieces {
            let kind =
                (piece.index % period.max(1), piece.channel, piece.data.end - piece.data.start);
            kinds.entry(kind).or_insert((number, piece, 0)).2 += 1;
        }
        kinds.into_values().for_each(|(number, piece, count)| visit_alike(number, &piece, count));
    }

    /// Whether `peer` shares the rank's scale-up domain.
    #[inline(always)]
    pub fn is_local(&self, peer: Rank) -> bool {
        self.domains.get(peer as usize) == Some(&self.domains[self.rank as usize])
    }

    /// The bytes and the padding of the message for `transfer`. The network sums bare data.
    #[inline(always)]
    pub(super) fn payload(&self, transfer: &Transfer) -> (Bytes, i32) {
        let data = transfer.bytes().get();
        let padding = match transfer.sum {
            Some(_) => 0,
            None => self.overhead.encoding.padding(data, || self.is_local(transfer.to)),
        };
        (Bytes::new(data.saturating_add_signed(padding.into())), padding)
    }

    /// Puts the step at `slot` into `step`, and returns its channel.
    #[inline]
    pub(super) fn fill(&self, step: &mut Step, pipeline: &Pipeline, slot: Slot) -> u32 {
        let piece = pipeline.piece(slot.piece);
        step.clear();
        self.plan.step(self.member, &piece, slot.step, step);
        piece.channel
    }

    #[inline(always)]
    pub(super) fn cached_message(&self, cached: &CachedStep, piece: u32) -> Message {
        let CachedStep { to, step, rail, closes_connection, .. } = *cached;
        let transfer = Transfer::new(to, step, 0..cached.bytes.get(), false);
        self.message(
            &Transfer { rail, closes_connection, ..transfer },
            piece,
            cached.channel.into(),
        )
    }

    #[inline(always)]
    pub(crate) fn message(&self, transfer: &Transfer, piece: u32, channel: u32) -> Message {
        let connection = self.first_connection.wrapping_add(channel);
        let pin = || self.steering.pinned(self.rank, transfer.to, connection);
        let pin = transfer.sum.is_none().then(pin).flatten();
        let (bytes, padding) = self.payload(transfer);
        Message {
            padding,
            tag: self.tag,
            slot: Some(Slot { piece, step: transfer.step }),
            connection: pin.map_or(connection, |(connection, _)| connection),
            path: pin.map(|(_, entropy)| entropy),
            closes_connection: transfer.closes_connection,
            rail: transfer.rail,
            window: self.overhead.window,
            sum: transfer
                .sum
                .map(|sum| Sum { turn: sum.turn.wrapping_add(self.first_turn), ..sum }),
            ..Message::new(self.rank, transfer.to, bytes)
        }
    }
}
