//! [`Processes`] on MPI. No other module names the `mpi` crate.

use std::{fs, panic};

use mpi::collective::SystemOperation;
use mpi::environment::{Universe, processor_name};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use mpi::{Rank, Threading, request};
use packetloom_fabric::Processes;

/// MPI counts in 32 bits, so a longer batch goes in pieces.
const LONGEST_MESSAGE: usize = 1 << 30;
/// The exit status after a panic.
const FAILED: i32 = 1;

/// Dropping it finalises MPI, which waits for the other processes.
pub(super) struct Mpi {
    world: SimpleCommunicator,
    cores: usize,
    _universe: Universe,
}

impl Mpi {
    /// Joins the other processes. From then on a panic on any thread ends them all.
    pub(super) fn join() -> Option<Self> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)?;
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            report(panic);
            SimpleCommunicator::world().abort(FAILED)
        }));
        let mut joined = Self { world: universe.world(), cores: 1, _universe: universe };
        joined.cores = joined.share_of_cores();
        Some(joined)
    }

    /// Processes that the launcher bound to the same cores of one machine, or to none, share them.
    fn share_of_cores(&self) -> usize {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed:"));
        let own = (processor_name().unwrap_or_default(), allowed.map(str::to_owned));
        let all = (self as &dyn Processes).share(own.clone());
        let sharers = all.iter().filter(|&other| *other == own).count();
        (packetloom_kernel::cores() / sharers).max(1)
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        drop(panic::take_hook());
    }
}

impl Processes for Mpi {
    fn count(&self) -> usize {
        self.world.size() as usize
    }

    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn least(&self, words: &mut [u64]) {
        // Some libraries compare unsigned numbers as if they had a sign, so these are given one.
        let own: Vec<i64> =
            words.iter().map(|&word| i64::MIN.wrapping_add_unsigned(word)).collect();
        let mut least = vec![0; own.len()];
        self.world.all_reduce_into(&own[..], &mut least[..], SystemOperation::min());
        words.iter_mut().zip(least).for_each(|(word, least)| *word = i64::MIN.abs_diff(least));
    }

    /// Lengths go first, so that only batches with something in them are sent.
    fn exchange(&self, outgoing: &[Vec<u8>], incoming: &mut [Vec<u8>]) {
        let each = outgoing.len() / self.count();
        let peer_of = |batch: usize| self.world.process_at_rank((batch / each) as Rank);
        let sending: Vec<u64> = outgoing.iter().map(|batch| batch.len() as u64).collect();
        let mut coming = vec![0u64; incoming.len()];
        self.world.all_to_all_into(&sending[..], &mut coming[..]);
        request::scope(|scope| {
            let (mut receipts, mut sends) = (Vec::new(), Vec::new());
            for (index, batch) in incoming.iter_mut().enumerate() {
                batch.resize(coming[index] as usize, 0);
                let receive = |piece| peer_of(index).immediate_receive_into(scope, piece);
                receipts.extend(batch.chunks_mut(LONGEST_MESSAGE).map(receive));
            }
            for (index, batch) in outgoing.iter().enumerate() {
                let send = |piece| peer_of(index).immediate_send(scope, piece);
                sends.extend(batch.chunks(LONGEST_MESSAGE).map(send));
            }
            receipts.into_iter().chain(sends).for_each(request::Request::wait_without_status);
        });
    }

    fn cores(&self) -> usize {
        self.cores
    }
}
