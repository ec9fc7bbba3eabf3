//! The work of the GPU and of its host on each step of a collective, before the step's messages can leave.

use packetloom_units::{Bytes, Rate, Time};

use super::RankCall;
use crate::{Step, Transfer, overhead};

/// One GPU and its part of the host, which all collectives of its rank share.
#[derive(Default)]
pub(super) struct Copier {
    /// When the GPU will have copied all that it has begun.
    free_at: Time,
    /// When the host will have posted all that it has been given for the network.
    posted_at: Time,
    last_slice: LastCopy,
    last_send: LastCopy,
}

/// Most steps copy as much as the last. Avoiding a step's divisions gains 4% on an idle fabric.
#[derive(Default)]
struct LastCopy {
    case: (Option<Rate>, Bytes),
    time: Time,
}

impl LastCopy {
    #[inline(always)]
    fn time_to_copy(&mut self, rate: Option<Rate>, bytes: Bytes) -> Time {
        if self.case != (rate, bytes) {
            *self = Self { case: (rate, bytes), time: overhead::time_to_copy(rate, bytes) };
        }
        self.time
    }
}

impl Copier {
    /// How long the first slice of `sends` takes at its channel's share of the rate.
    #[inline]
    pub fn slice_time(&mut self, call: &RankCall, sends: &[Transfer], channels: u32) -> Time {
        self.last_slice.time_to_copy(call.overhead.slice_rate, call.overhead.slice(sends, channels))
    }

    /// When the sends of `step`, whose data is there `now`, can leave.
    #[inline]
    pub fn prepare(&mut self, call: &RankCall, step: &Step, channels: u32, now: Time) -> Time {
        let overhead = &call.overhead;
        let (mut copying, mut posting) = (None::<Time>, None::<Time>);
        for send in &step.sends {
            let is_local = call.is_local(send.to);
            if is_local || overhead.forwards {
                let work = self.last_send.time_to_copy(overhead.rate, send.bytes());
                copying = Some(copying.unwrap_or(overhead.occupancy).saturating_add(work));
            }
            if !is_local && send.sum.is_none() {
                let work = overhead.time_to_post(send.bytes());
                posting = Some(posting.unwrap_or_default().saturating_add(work));
            }
        }
        let mut copied = now;
        if overhead.waits_for_slice(step, posting.is_some()) {
            copied = now.saturating_add(self.slice_time(call, &step.sends, channels));
        }
        if let Some(work) = copying {
            copied = copied.max(self.free_at);
            self.free_at = self.free_at.max(now).saturating_add(work);
        }
        let ready = copied.saturating_add(overhead.latency(step, posting.is_some()));
        let Some(work) = posting.filter(|&work| work > Time::ZERO) else { return ready };
        // A step's own latency overlaps its wait for the host.
        let turn = self.posted_at.max(now);
        self.posted_at = turn.saturating_add(work);
        ready.max(turn)
    }

    /// A message crosses its link at line rate, whatever the library's shares. So a step that has
    /// just been prepared, and sends one of several slices, lasts until the last of those is due.
    /// Returns that time, as one from which a landing is yet to pass.
    #[inline]
    pub fn last_slice_due(&self, call: &RankCall, sends: &[Transfer]) -> Option<Time> {
        let (overhead, send) = (&call.overhead, sends.last()?);
        let slice = Some(overhead.first_slice(send.bytes())).filter(|&it| it < send.bytes())?;
        Some(match call.is_local(send.to) {
            true => self.free_at.saturating_sub(overhead.landing),
            false => self.posted_at.saturating_sub(overhead.time_to_post(slice)),
        })
    }
}
