//! Fetching what a node's packets will touch. It changes nothing but speed, by about a tenth on
//! 8,192 hosts.

use packetloom_kernel::{prefetch, prefetch_line};

use super::Links;
use crate::context::Context;

impl Links {
    /// Fetches the ports, if enough `arrivals` are coming to touch most of them, and says so.
    #[inline]
    pub(crate) fn warm_up_ports(&self, arrivals: usize) -> bool {
        let is_busy = self.is_busy_with(arrivals);
        if is_busy {
            prefetch(&self.ports[..]);
            if self.shape.has_credits() {
                prefetch(&self.credits[..]);
            }
        }
        is_busy
    }

    /// `port` need not exist. Its address may then not be mapped, which is slow to find out.
    #[inline]
    pub(crate) fn warm_up_port(&self, port: usize) {
        prefetch_line(self.ports.as_ptr().wrapping_add(port.min(self.ports.len())));
    }

    #[inline]
    pub(crate) fn warm_up_buffer(&self) {
        prefetch(&self.lanes[..]);
        prefetch(&self.limits[..]);
    }

    /// The inboxes at the far ends.
    #[inline]
    pub(crate) fn warm_up_peers(&self, arrivals: usize, context: &Context) {
        if self.is_busy_with(arrivals) {
            self.ports.iter().for_each(|port| context.warm_up(port.peer));
        }
    }

    #[inline]
    fn is_busy_with(&self, arrivals: usize) -> bool {
        (arrivals + 1) * 2 >= self.lanes.len()
    }
}
