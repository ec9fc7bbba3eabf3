//! Fetching what a server's events will touch. It changes nothing but speed.
//!
//! A server with many connections is spread over the heap, and on a large fabric each piece is a
//! miss. Asked for together, the misses overlap. Each step here finds the addresses for the next.

use packetloom_kernel::{Waiting, prefetch};

use super::Server;
use crate::context::{Fabric, Signal};
use crate::packet::{Flag, Packet};

impl Server {
    /// While the node before it runs.
    #[inline(always)]
    pub(super) fn warm_up_early(&self, waiting: Waiting<'_, Fabric>) {
        self.links.warm_up_ports(waiting.messages().len());
        match &self.nics[..] {
            [nic] if nic.is_small() => nic.warm_up_controllers(),
            [_] => self.warm_up_connections(waiting),
            nics => prefetch(nics),
        }
    }

    /// As it starts to run.
    #[inline(always)]
    pub(super) fn warm_up_late(&mut self, waiting: Waiting<'_, Fabric>) {
        self.ranks.warm_up();
        if self.offloading.is_some() {
            waiting.messages().for_each(Packet::warm_up_extension);
        }
        match &self.nics[..] {
            [nic] if nic.is_small() => {}
            nics => {
                if nics.len() > 1 {
                    self.warm_up_connections(waiting);
                }
                self.warm_up_ends(waiting);
            }
        }
    }

    #[inline(never)]
    fn warm_up_connections(&self, waiting: Waiting<'_, Fabric>) {
        self.tasks.warm_up();
        self.nics.iter().for_each(|nic| nic.warm_up_senders());
        let mut last = None;
        for packet in waiting.messages() {
            if last.replace(packet.connection()) != Some(packet.connection()) {
                let nic = &self.nics[self.nic_of(packet.ingress().index())];
                nic.warm_up_for(packet, &self.network);
            }
        }
        for signal in waiting.signals() {
            match signal {
                Signal::Announce(nic, it) => self.nics[self.index_of(*nic)].warm_up_announced(it),
                Signal::Close(nic, id) => self.nics[self.index_of(*nic)].warm_up_receiver(*id),
                _ => {}
            }
        }
    }

    /// What the end of a message touches.
    #[inline(never)]
    fn warm_up_ends(&self, waiting: Waiting<'_, Fabric>) {
        self.nics.iter().for_each(|nic| nic.warm_up_controllers());
        for packet in waiting.messages() {
            let nic = || &self.nics[self.nic_of(packet.ingress().index())];
            if !packet.is_data() {
                let handle = nic().warm_up_controller_for(packet, &self.network);
                handle.into_iter().for_each(|handle| self.messages.warm_up(handle));
            } else if packet.has(Flag::AsksForAck) {
                nic().warm_up_envelope_for(packet);
            }
        }
    }
}
