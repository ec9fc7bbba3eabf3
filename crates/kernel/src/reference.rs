//! The order of events, written the plain way: one queue, one event at a time.

use std::{collections::BTreeMap, sync::Arc};

use packetloom_units::Time;

use crate::directory::Directory;
use crate::event::{Class, EventKey};
use crate::{Context, Control, END_OF_TIME, Ending, Finished, Profile, Progress};
use crate::{Delays, Factory, Message, Model, Node, NodeId};

enum Event<M: Model> {
    Arrival(M::Message),
    Timer(u32),
    Signal(M::Signal),
}

/// Runs the nodes of `factory` as [`run`](crate::run) does, but slowly and with no windows, for tests to compare
/// with. It checks every message against the lookahead, and panics if one is too soon.
pub fn run_reference<M: Model>(
    factory: &impl Factory<M>,
    delays: &Delays,
    controls: Vec<Control<M::Signal>>,
    stop_at: Time,
) -> Finished<M> {
    let stop_at = stop_at.min(END_OF_TIME);
    let mut queue: BTreeMap<(EventKey, NodeId), Event<M>> = BTreeMap::new();
    for (sequence, control) in controls.into_iter().enumerate() {
        let (node, pending) = control.into_signal(sequence);
        queue.insert((pending.key, node), Event::Signal(pending.signal));
    }
    // A context that holds no nodes puts all that is sent in its outbox, and one with no horizon
    // keeps all its timers.
    let mut context = Context::<M>::new(Arc::new(delays.clone()), 0..0);
    context.mailbox.directory = Arc::new(Directory::new(&[vec![0, delays.nodes]]));
    context.mailbox.horizon = Time::MAX;
    let mut nodes = BTreeMap::new();
    let mut progress = Progress::default();
    let mut sequence = 0;
    while let Some(first) = queue.first_entry().filter(|first| first.key().0.time <= stop_at) {
        let ((key, id), event) = first.remove_entry();
        (context.now, context.node) = (key.time, id);
        (progress.now, progress.events) = (key.time, progress.events + 1);
        let node = nodes.entry(id).or_insert_with(|| factory.build(id));
        match event {
            Event::Arrival(mut message) => node.on_arrival(&mut message, &mut context),
            Event::Timer(token) => node.on_timer(token, &mut context),
            Event::Signal(signal) => node.on_signal(signal, &mut context),
        }
        let mut enqueue = |node, time, class, source, event| {
            sequence += 1;
            queue.insert((EventKey { time, class, source, sequence }, node), event);
        };
        while context.timers.next() < Time::MAX {
            let (time, token) = context.timers.pop();
            enqueue(id, time, Class::Timer, 0, Event::Timer(token));
        }
        context.timers = Default::default();
        context.mailbox.outboxes[0].drain_arrivals(|to, time, message| {
            let link = message.precedence(time).into();
            enqueue(to, time, Class::Arrival, link, Event::Arrival(message.take()));
        });
        for (to, pending) in context.mailbox.signals.drain(..) {
            queue.insert((pending.key, to), Event::Signal(pending.signal));
        }
    }
    let ending = if queue.is_empty() { Ending::Drained } else { Ending::TimeLimit };
    if ending == Ending::TimeLimit {
        progress.now = stop_at;
    }
    let mut stats = context.stats;
    for ((_, to), event) in queue {
        if let Event::Arrival(message) = event {
            factory.retire_message(to, message, &mut stats);
        }
    }
    for node in nodes.into_values() {
        factory.retire(node, &mut stats);
    }
    Finished { ending, progress, stats: vec![stats], profile: Profile::default() }
}
