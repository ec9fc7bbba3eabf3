//! iSLIP, after McKeown, "The iSLIP Scheduling Algorithm for Input-Queued Switches", 1999.

use std::collections::{BTreeMap, BTreeSet};

/// An input's wish to send to one lane of an output. The order is that in which outputs grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    pub output: u32,
    pub input: u32,
    pub lane: u8,
}

/// Matches inputs with outputs, one slot after another.
pub(super) struct Islip {
    pub requests: BTreeSet<Request>,
    iterations: u32,
    slot: u64,
    inputs: Vec<Arbiter>,
    outputs: Vec<Arbiter>,
}

#[derive(Clone, Copy, Default)]
struct Arbiter {
    /// The port that it favours next and, at an output, that port's lane.
    pointer: (u32, u8),
    matched_in: u64,
}

impl Islip {
    pub fn new(ports: usize, iterations: u32) -> Self {
        let arbiters = vec![Arbiter::default(); ports];
        Self {
            requests: BTreeSet::new(),
            iterations,
            slot: 1,
            inputs: arbiters.clone(),
            outputs: arbiters,
        }
    }

    /// Starts a slot, and matches among the requests that `has_room` lets through.
    pub fn next_slot(&mut self, has_room: impl Fn(Request) -> bool) -> Vec<Request> {
        self.slot += 1;
        let mut matches = Vec::new();
        for iteration in 0..self.iterations {
            let accepted = self.accepted_grants(&has_room);
            if accepted.is_empty() {
                break;
            }
            for request @ Request { output, input, lane } in accepted.into_values() {
                self.claim(request);
                // Moving the pointers only now is what spreads them apart and starves nobody.
                if iteration == 0 {
                    self.outputs[output as usize].pointer = (input, lane + 1);
                    self.inputs[input as usize].pointer = (output + 1, 0);
                }
                matches.push(request);
            }
        }
        matches
    }

    /// Adds `request` to the slot in progress, if both its ends are still free.
    pub fn claim(&mut self, request: Request) -> bool {
        let (input, output) =
            (&mut self.inputs[request.input as usize], &mut self.outputs[request.output as usize]);
        let is_free = input.matched_in != self.slot && output.matched_in != self.slot;
        if is_free {
            (input.matched_in, output.matched_in) = (self.slot, self.slot);
        }
        is_free
    }

    /// Each free output grants one request, and each input accepts one grant.
    fn accepted_grants(&self, has_room: impl Fn(Request) -> bool) -> BTreeMap<u32, Request> {
        let mut accepted = BTreeMap::new();
        for grant in self.requested_outputs().filter_map(|output| self.grant(output, &has_room)) {
            let (favoured, _) = self.inputs[grant.input as usize].pointer;
            let best = accepted.entry(grant.input).or_insert(grant);
            if grant.output.wrapping_sub(favoured) < best.output.wrapping_sub(favoured) {
                *best = grant;
            }
        }
        accepted
    }

    fn requested_outputs(&self) -> impl Iterator<Item = u32> {
        let at_or_after = |output| Some(self.requests.range(first_of(output)..).next()?.output);
        std::iter::successors(at_or_after(0), move |output| at_or_after(output + 1))
    }

    fn grant(&self, output: u32, has_room: impl Fn(Request) -> bool) -> Option<Request> {
        let Arbiter { pointer: (input, lane), matched_in } = self.outputs[output as usize];
        if matched_in == self.slot {
            return None;
        }
        let favoured = Request { output, input, lane };
        let from_pointer = self.requests.range(favoured..first_of(output + 1));
        let mut in_turn =
            from_pointer.chain(self.requests.range(first_of(output)..favoured)).copied();
        in_turn.find(|&request| {
            self.inputs[request.input as usize].matched_in != self.slot && has_room(request)
        })
    }
}

fn first_of(output: u32) -> Request {
    Request { output, input: 0, lane: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saturated(iterations: u32) -> Islip {
        let mut islip = Islip::new(4, iterations);
        islip.requests =
            (0..16).map(|pair| Request { output: pair / 4, input: pair % 4, lane: 0 }).collect();
        islip
    }

    #[test]
    fn the_pointers_spread_until_one_iteration_matches_every_port() {
        let mut islip = saturated(1);
        assert_eq!([(); 6].map(|()| islip.next_slot(|_| true).len()), [1, 2, 3, 4, 4, 4]);
        let served: BTreeSet<_> = (0..4).flat_map(|_| islip.next_slot(|_| true)).collect();
        assert_eq!(served, islip.requests);
    }

    #[test]
    fn further_iterations_fill_in_what_the_first_left() {
        assert_eq!(saturated(4).next_slot(|_| true).len(), 4);
        assert_eq!(saturated(4).next_slot(|request| request.output != 2).len(), 3);
    }
}
