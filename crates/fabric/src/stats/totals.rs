//! Counts over the whole fabric, and for each link.

use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Rate, Time};
use serde::{Deserialize, Serialize};

macro_rules! totals {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Counts over the whole fabric.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Totals {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Totals {
            pub(crate) fn merge(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }

            /// Adds each of `other`'s counts so many times, rounded up.
            pub fn add_scaled(&mut self, other: &Self, times: f64) {
                $(self.$name = self.$name.saturating_add((other.$name as f64 * times).ceil() as u64);)*
            }
        }
    };
}

totals! {
    /// Payload that reached its receiver, each byte once, over the fabric or a scale-up domain.
    payload_bytes_delivered,
    /// Crossings of a fabric link by a data packet.
    data_packet_hops,
    /// Packets lost, ACKs included.
    drops,
    /// Packets cut down to their header.
    trims,
    /// Packets marked.
    ecn_marks,
    /// Pause frames sent.
    pfc_pauses,
    /// Times that a port sat idle with a packet waiting, for lack of credit.
    credit_stalls,
    /// Data packets sent again.
    retransmitted_packets,
    /// Data packets that arrived before an earlier one.
    out_of_order_packets,
    /// Messages that were not delivered in full, with those of a trace that never started.
    flows_unfinished,
    /// ACKs sent.
    acks,
    /// NAKs sent.
    naks,
    /// Congestion notifications sent.
    cnps,
    /// Times that a sender gave up waiting for an ACK.
    timeouts,
    /// Queue pairs whose rate or window ever fell. If none, the congestion control never acted.
    throttled_connections,
    /// Payload moved within scale-up domains, hops to and from a NIC included.
    scale_up_bytes,
}

/// One direction of one cable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LinkRecord {
    /// Its id.
    pub link: LinkId,
    /// The payload of the data packets that crossed it.
    pub payload: Bytes,
    /// The share of its full rate that all frames took, from the first job's start to the end.
    pub utilization: f64,
    /// The most that ever waited for it in a switch.
    pub longest_queue: Bytes,
    /// How long any of its lanes was paused or out of credit.
    pub paused: Time,
    /// How long its frames take at the mean rate that faults left it.
    pub busy: Time,
    /// The least rate that it had; zero if it was ever down.
    pub lowest_rate: Rate,
    /// Whether it was ever down or lossy.
    pub had_loss: bool,
}
