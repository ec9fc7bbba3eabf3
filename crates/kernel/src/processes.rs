//! The processes that share one run, whatever joins them.

use std::num::NonZeroUsize;

use serde::{Serialize, de::DeserializeOwned};

use crate::encoding::{decode, encode};

/// One process's line to the others.
///
/// All of them make the same calls in the same order, from the thread that started the run. A call
/// cannot fail: if a process is lost, the others must be ended too.
pub trait Processes {
    /// How many there are.
    fn count(&self) -> usize;

    /// Which this is, from 0.
    fn rank(&self) -> usize;

    /// Replaces each word by the least that any process has in its place.
    fn least(&self, words: &mut [u64]);

    /// Sends each process, this one included, the same number of buffers: the first few of
    /// `outgoing` to process 0, and so on. What they send replaces `incoming`, in that order too.
    fn exchange(&self, outgoing: &[Vec<u8>], incoming: &mut [Vec<u8>]);

    /// How many cores this process has to itself.
    fn cores(&self) -> usize {
        (cores() / self.count()).max(1)
    }
}

impl dyn Processes + '_ {
    /// Tells every process the `value` of every process, by rank.
    pub fn share<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        self.send_to(self.count(), value)
    }

    /// Tells the first process the `value` of every process, by rank. The others get nothing.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        self.send_to(1, value)
    }

    fn send_to<T: Serialize + DeserializeOwned>(&self, receivers: usize, value: T) -> Vec<T> {
        let me = self.rank();
        let mut outgoing = vec![Vec::new(); self.count()];
        for to in (0..receivers).filter(|&to| to != me) {
            encode(&value, &mut outgoing[to]);
        }
        let mut incoming = vec![Vec::new(); self.count()];
        self.exchange(&outgoing, &mut incoming);
        if me >= receivers {
            return Vec::new();
        }
        incoming.remove(me);
        let read = |bytes: Vec<u8>| decode(&bytes).expect("all processes to be in step");
        let mut values: Vec<T> = incoming.into_iter().map(read).collect();
        values.insert(me, value);
        values
    }
}

/// A process that has a run to itself.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl Processes for Alone {
    fn count(&self) -> usize {
        1
    }

    fn rank(&self) -> usize {
        0
    }

    fn least(&self, _: &mut [u64]) {}

    fn exchange(&self, outgoing: &[Vec<u8>], incoming: &mut [Vec<u8>]) {
        incoming.clone_from_slice(outgoing);
    }
}

/// How many threads this process can run at once.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}
