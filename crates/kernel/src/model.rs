//! What a simulation supplies to the kernel.

use packetloom_units::Time;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::event::{Arrival, PendingSignal};
use crate::{Context, event_loop::EventLoop, event_loop::Work};

/// What the nodes of a simulation exchange and count.
pub trait Model: Sized + 'static {
    /// What crosses a link. It is held by value and moved often: keep it small.
    type Message: Message;
    /// What passes between nodes without a link.
    type Signal: Send + Serialize + DeserializeOwned;
    /// Statistics that the nodes of one thread share. Which nodes those are varies, so whatever
    /// is gathered here must merge to the same total in any order.
    type Stats: Send + Default;

    /// Running totals, of which whoever watches the run is shown the sums.
    fn totals(_stats: &Self::Stats) -> [u64; 2] {
        [0; 2]
    }
}

/// Makes the nodes of a [`Model`], and takes them back. It is a trait of its own so that code which
/// only sends events need not know every kind of node.
pub trait Factory<M: Model>: Sync {
    /// The nodes, usually a trait object.
    type Node: Node<M> + ?Sized;

    /// Makes a node, when its first event is due and on the thread that will run it.
    fn build(&self, id: NodeId) -> Box<Self::Node>;

    /// Takes back a node that was built, when the run ends.
    fn retire(&self, node: Box<Self::Node>, stats: &mut M::Stats);

    /// Takes back a message that was still on its way to `to` when the run ended.
    fn retire_message(&self, to: NodeId, message: M::Message, stats: &mut M::Stats);
}

/// A part of the simulation that reads only itself and immutable data.
pub trait Node<M: Model>: Send {
    /// A message has crossed a link. It is dropped afterwards, unless it is [taken](Message::take).
    fn on_arrival(&mut self, message: &mut M::Message, context: &mut Context<M>);

    /// Whether [`Self::preview`] can give hints that hold until `end`.
    #[inline(always)]
    fn previews(&self, _end: Time) -> bool {
        false
    }

    /// A look at the messages before any has arrived, to note a hint for each that is passed to
    /// [`Self::on_previewed`]. Work done here overlaps with that on the other messages, and is not
    /// held up by a wrongly guessed branch.
    #[inline(always)]
    fn preview(&self, _waiting: Waiting<'_, M>, _hints: &mut [u16]) {}

    /// Must do just what [`Self::on_arrival`] would, and may be called in its place. It must leave
    /// the message owning nothing.
    #[inline(always)]
    fn on_previewed(&mut self, message: &mut M::Message, _hint: u16, context: &mut Context<M>) {
        self.on_arrival(message, context);
        drop(message.take());
    }

    /// A timer set with `token` is due.
    fn on_timer(&mut self, token: u32, context: &mut Context<M>);

    /// A control or a signal is due.
    fn on_signal(&mut self, signal: M::Signal, context: &mut Context<M>);

    /// The node runs after the next. It may [`prefetch`](crate::prefetch) what it points to; its
    /// own bytes and what waits for it have been asked for already.
    fn warm_up(&self, _waiting: Waiting<'_, M>) {}

    /// The node is about to run: a chance to fetch what [`Self::warm_up`] could not yet find.
    #[inline(always)]
    fn begin(&mut self, _waiting: Waiting<'_, M>, _context: &Context<M>) {}

    /// Compiled for each type of node, so that its size is known and no loop is needed.
    #[doc(hidden)]
    fn prefetch_self(&self) {
        crate::prefetch(self);
    }

    /// Compiled once for each type of node, so that a window costs one dynamic call.
    #[doc(hidden)]
    fn run_events(
        &mut self,
        event_loop: &mut EventLoop<M>,
        work: Work<'_, M>,
        context: &mut Context<M>,
    ) -> (u64, Time) {
        event_loop.run(self, work, context)
    }
}

/// What waits for a node, in no order. Not all of it need be due.
pub struct Waiting<'a, M: Model> {
    pub(crate) inbox: &'a [Arrival<M::Message>],
    pub(crate) signals: &'a [PendingSignal<M::Signal>],
}

impl<'a, M: Model> Waiting<'a, M> {
    /// The messages.
    #[inline]
    pub fn messages(self) -> impl ExactSizeIterator<Item = &'a M::Message> {
        self.inbox.iter().map(|arrival| &arrival.message)
    }

    /// Notes what `hint` gives for each message. If it has no branch, it runs on several at once.
    ///
    /// # Panics
    /// Unless there are as many `hints` as messages.
    #[inline(always)]
    pub fn note_each(self, hints: &mut [u16], hint: impl Fn(&M::Message) -> u16) {
        crate::wide::map(
            self.inbox,
            hints,
            #[inline(always)]
            move |_, arrival| hint(&arrival.message),
        );
    }

    /// The signals and controls.
    #[inline]
    pub fn signals(self) -> impl Iterator<Item = &'a M::Signal> {
        self.signals.iter().map(|pending| &pending.signal)
    }
}

impl<M: Model> Clone for Waiting<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Model> Copy for Waiting<'_, M> {}

/// Something that crosses a link.
pub trait Message: Send + Serialize + DeserializeOwned {
    /// Moves it out of an inbox. What is left behind is never read, and must own nothing.
    fn take(&mut self) -> Self;

    /// Orders the messages that reach one node at `time`, lowest first. It must be the same for
    /// all messages on one link and differ between links: the ingress port would do, and a
    /// permutation of the ports that changes with `time` is fairer.
    fn precedence(&self, time: Time) -> u16;
}

/// A node's number. Threads take runs of consecutive numbers, so neighbours should be close.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId(pub u32);
