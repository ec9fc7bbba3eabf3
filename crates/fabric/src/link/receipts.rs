//! Telling a stage that a packet which it injected has left its queue.

use crate::context::Context;
use crate::packet::Packet;
use crate::timer::Timer;

impl Packet {
    /// Tells the stage that injected it, if that asked, that it is out of its queue.
    #[inline]
    pub(crate) fn report_departure(&self, context: &mut Context) {
        if let Some(receipt) = self.extension().and_then(|extension| extension.receipt) {
            Timer::Departed(receipt).set(context.now(), context);
        }
    }

    /// The same, for a packet that goes on.
    #[inline]
    pub(crate) fn take_receipt(&mut self, context: &mut Context) {
        // Only a stage's own packets have one, and the extension is likely not in the cache.
        if self.ingress() != Self::INTERNAL_PORT {
            return;
        }
        self.report_departure(context);
        self.extension_mut().into_iter().for_each(|extension| extension.receipt = None);
    }
}
