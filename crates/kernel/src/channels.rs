//! Threads that stand in for processes, and pass each other nothing but bytes.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::{panic, thread};

use crate::Processes;

/// Calls `process` on each of `count` threads that are joined as processes are, and returns what
/// they return, by rank. It lets a test run across processes with no launcher.
///
/// # Panics
/// If any of them does.
pub fn imitate_processes<T: Send>(
    count: usize,
    process: impl Fn(&dyn Processes) -> T + Sync,
) -> Vec<T> {
    let unjoined = |rank| Channels { rank, senders: Vec::new(), receivers: Vec::new() };
    let mut all: Vec<Channels> = (0..count).map(unjoined).collect();
    for (from, to) in (0..count).flat_map(|from| (0..count).map(move |to| (from, to))) {
        let (sender, receiver) = channel();
        all[from].senders.push(sender);
        all[to].receivers.push(receiver);
    }
    thread::scope(|scope| {
        let process = &process;
        let start = |channels: Channels| scope.spawn(move || process(&channels));
        let threads: Vec<_> = all.into_iter().map(start).collect();
        let ended = threads.into_iter().map(|thread| thread.join());
        ended.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}

struct Channels {
    rank: usize,
    senders: Vec<Sender<Vec<u8>>>,
    receivers: Vec<Receiver<Vec<u8>>>,
}

impl Processes for Channels {
    fn count(&self) -> usize {
        self.senders.len()
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn least(&self, words: &mut [u64]) {
        for theirs in (self as &dyn Processes).share(words.to_vec()) {
            words.iter_mut().zip(theirs).for_each(|(word, theirs)| *word = theirs.min(*word));
        }
    }

    fn exchange(&self, outgoing: &[Vec<u8>], incoming: &mut [Vec<u8>]) {
        let each = outgoing.len() / self.count();
        for (index, buffer) in outgoing.iter().enumerate() {
            self.senders[index / each].send(buffer.clone()).expect("another process has ended");
        }
        for (index, buffer) in incoming.iter_mut().enumerate() {
            *buffer = self.receivers[index / each].recv().expect("another process has ended");
        }
    }
}
