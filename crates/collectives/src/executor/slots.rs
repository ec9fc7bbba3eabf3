//! Holds a sender back once it has filled the slots of a receiver that has not yet called the
//! collective. After that call, a message's [window](crate::Message::window) does so.

use rustc_hash::FxHashMap;

use super::RankCall;
use crate::message::Subject;
use crate::{Handshake, Rank, Transfer, Transport};

/// A sender asks once one part in so many of the slots is full. The answer of a receiver that is
/// ready then comes before the rest are, and a small collective needs none.
const PARTS_BEFORE_ASKING: u64 = 4;

/// What one collective has put in the slots of each of its receivers, by rank and channel.
#[derive(Default)]
pub(super) struct Slots(FxHashMap<(Rank, u32), Connection>);

#[derive(Default)]
struct Connection {
    filled: u64,
    has_asked: bool,
    is_answered: bool,
}

impl Slots {
    /// Takes slots for all of `sends`, unless one of them must wait for its receiver's answer.
    #[inline(never)]
    pub fn try_fill(
        &mut self,
        call: &RankCall,
        (sends, channel): (&[Transfer], u32),
        transport: &mut dyn Transport,
    ) -> bool {
        let Some(room) = call.overhead.window.map(|bytes| u64::from(bytes.get())) else {
            return true;
        };
        let (sends, mut fits) = (sends.iter().filter(|send| send.sum.is_none()), true);
        for send in sends.clone() {
            let connection = self.0.entry((send.to, channel)).or_default();
            let filled = connection.filled + call.payload(send).0.get();
            if filled > room / PARTS_BEFORE_ASKING && !connection.has_asked {
                let (src, dst, rail, tag) = (call.rank, send.to, send.rail, call.tag);
                let about = Subject::Channel(channel);
                let request = Handshake { src, dst, rail, tag, about, is_answer: false };
                (connection.has_asked, connection.is_answered) =
                    (true, !transport.handshake(request));
            }
            fits &= filled <= room || connection.is_answered;
        }
        for send in sends.filter(|_| fits) {
            self.0.entry((send.to, channel)).or_default().filled += call.payload(send).0.get();
        }
        fits
    }

    pub fn on_answer(&mut self, receiver: Rank, channel: u32) {
        self.0.entry((receiver, channel)).or_default().is_answered = true;
    }
}

impl Handshake {
    pub(super) fn answer(self) -> Self {
        Self { src: self.dst, dst: self.src, is_answer: true, ..self }
    }
}
