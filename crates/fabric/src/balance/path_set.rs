//! MRC's spraying: a connection goes round a set of paths, and keeps the state of each.

use packetloom_units::Random;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BalancerModel, EntropyChooser};
use crate::config::Setup;
use crate::congestion::{Path, Uplinks};
use crate::stats::Counters;

/// With more, the 16 bits of an entropy would leave each path few spares.
const MOST_PATHS: u16 = 1024;
/// A spare that has sent its first packet waits so many turns, unless that is acknowledged sooner.
const TRIAL_TURNS: u16 = 8;
/// Each further spare that fails in one place waits four times as long, up to so many turns.
const LONGEST_WAIT: u16 = 256;
/// A path whose ACKs fail to come so many times in a row has a broken way back.
const MOST_UNANSWERED: u8 = 3;

/// As in MRC, each packet of a connection takes the next of a set of paths. A spare takes the place
/// of one that is marked, or that loses a packet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PathSet {
    /// The paths of a connection, which its NIC's ports share equally.
    pub paths: u16,
    /// The chance that a mark sends a path to rest among the spares. If every mark did, all senders
    /// would leave a busy link at once, and overload the next.
    pub rest_chance: f64,
}

impl Default for PathSet {
    fn default() -> Self {
        Self { paths: 256, rest_chance: 0.25 }
    }
}

impl BalancerModel for PathSet {
    fn reorders(&self) -> bool {
        true
    }

    fn reads_marks(&self) -> bool {
        true
    }

    fn at_sender(&self, path: &Path, random: Random) -> Option<Box<dyn EntropyChooser>> {
        let size = u32::from(self.paths).div_ceil(path.ports.max(1)) as usize;
        Some(Box::new(Chooser::new(size, self.rest_chance, path.uplinks, random)))
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        if !(1..=MOST_PATHS).contains(&self.paths) {
            Err(format!("path-set's paths must be from 1 to {MOST_PATHS}, not {}", self.paths))
        } else if !(0.0..=1.0).contains(&self.rest_chance) {
            Err(format!("path-set's rest_chance must be from 0 to 1, not {}", self.rest_chance))
        } else {
            Ok(())
        }
    }
}

/// The paths of one port. An entropy, modulo `size`, is its place among them.
struct Chooser {
    /// Each is drawn when its first turn comes, as many connections are short.
    places: Vec<Place>,
    size: usize,
    cursor: usize,
    /// How many places hold a spare that is on trial.
    on_trial: usize,
    rest_chance: f64,
    uplinks: Uplinks,
    /// How far the places are turned against the uplinks, so that short connections differ.
    rotation: usize,
    random: Random,
    /// The last path that was seen to work both ways.
    answered: Option<u16>,
    rested: u64,
    retired: u64,
}

#[derive(Clone, Copy, Default)]
struct Place {
    entropy: u16,
    /// The turns that it has yet to miss.
    wait: u16,
    /// Paths retired here since one last delivered. Above 0, this one is on trial.
    failures: u8,
    unanswered: u8,
}

impl Chooser {
    fn new(size: usize, rest_chance: f64, uplinks: Uplinks, mut random: Random) -> Self {
        let (places, cursor, on_trial, answered, rested, retired) = Default::default();
        let rotation = random.below(size as u64) as usize;
        Self {
            places,
            size,
            cursor,
            on_trial,
            rest_chance,
            uplinks,
            rotation,
            random,
            answered,
            rested,
            retired,
        }
    }

    fn spare(&mut self, index: usize) -> u16 {
        (self.random.below((1 << 16) / self.size as u64) as usize * self.size + index) as u16
    }

    /// A place's first path. Source routes are planned, so the sets of a leaf's NICs cover its
    /// uplinks evenly, which random entropies would not.
    fn deal(&mut self, index: usize) -> u16 {
        let (size, count, port) = (self.size, self.uplinks.count.max(1), self.uplinks.port);
        let turn = (index + self.rotation) % size;
        let wanted = if size >= count { turn + port * size } else { turn * count / size + port };
        let (first, spares) = (self.spare(index), (1 << 16) / size);
        let all = (usize::from(first)..spares * size).step_by(size);
        let mut all = all.chain((index..usize::from(first)).step_by(size)).map(|it| it as u16);
        all.find(|&entropy| self.uplinks.of(entropy) == wanted % count).unwrap_or(first)
    }

    /// `None` if that path has been retired.
    fn place_of(&mut self, entropy: u16) -> Option<&mut Place> {
        self.places.get_mut(usize::from(entropy) % self.size).filter(|it| it.entropy == entropy)
    }

    /// Moves on from a place that waits. Returns false if the one at the cursor does not.
    fn skip(&mut self) -> bool {
        let Some(place) = self.places.get_mut(self.cursor).filter(|it| it.wait > 0) else {
            return false;
        };
        place.wait -= 1;
        self.cursor = (self.cursor + 1) % self.size;
        true
    }
}

impl EntropyChooser for Chooser {
    fn next(&mut self) -> u16 {
        while self.skip() {}
        if self.cursor == self.places.len() {
            let entropy = self.deal(self.cursor);
            self.places.push(Place { entropy, ..Place::default() });
        }
        let place = &mut self.places[self.cursor];
        place.wait = if place.failures > 0 { TRIAL_TURNS } else { 0 };
        self.cursor = (self.cursor + 1) % self.size;
        place.entropy
    }

    fn next_after_silence(&mut self) -> u16 {
        let answered = self.answered.filter(|&entropy| self.place_of(entropy).is_some());
        answered.unwrap_or_else(|| self.next())
    }

    fn on_ack(&mut self, entropy: u16, is_marked: bool) {
        let Some(place) = self.place_of(entropy) else { return };
        let was_on_trial = place.failures > 0;
        (place.failures, place.wait) = (0, 0);
        self.on_trial -= usize::from(was_on_trial);
        if is_marked && self.random.chance(self.rest_chance) {
            let index = usize::from(entropy) % self.size;
            self.places[index] = Place { entropy: self.spare(index), ..Place::default() };
            self.rested += 1;
        }
    }

    fn on_unanswered(&mut self, entropy: u16) {
        let Some(place) = self.place_of(entropy) else { return };
        place.unanswered += 1;
        if place.unanswered >= MOST_UNANSWERED {
            self.on_vanished(entropy);
        }
    }

    fn on_answer(&mut self, entropy: u16) {
        if let Some(place) = self.place_of(entropy) {
            place.unanswered = 0;
            self.answered = Some(entropy);
        }
    }

    fn on_vanished(&mut self, entropy: u16) {
        let Some(&mut Place { failures, .. }) = self.place_of(entropy) else { return };
        let index = usize::from(entropy) % self.size;
        self.places[index] = Place {
            entropy: self.spare(index),
            wait: 4u16.saturating_pow(failures.into()).min(LONGEST_WAIT) - 1,
            failures: failures.saturating_add(1),
            unanswered: 0,
        };
        self.on_trial += usize::from(failures == 0);
        self.retired += 1;
    }

    /// Planes are loaded equally, but one with no path that works sends only its trials.
    fn takes_turn(&mut self) -> bool {
        self.on_trial < self.size || !self.skip()
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("path-set", "rested", self.rested);
        counters.add("path-set", "retired", self.retired);
    }
}

#[cfg(test)]
mod tests {
    use packetloom_units::Purpose;

    use super::*;

    fn chooser() -> (Chooser, [u16; 4]) {
        let mut chooser =
            Chooser::new(4, 1.0, Uplinks::default(), Random::new(1, Purpose::Hashing, 0));
        let paths = take(&mut chooser);
        (chooser, paths)
    }

    fn take<const N: usize>(chooser: &mut Chooser) -> [u16; N] {
        std::array::from_fn(|_| chooser.next())
    }

    #[test]
    fn a_spare_stands_in_for_a_marked_path() {
        let (mut chooser, [a, b, c, d]) = chooser();
        chooser.on_ack(a, false);
        chooser.on_ack(b, true);
        let next: [u16; 8] = take(&mut chooser);
        assert_ne!(next[1], b);
        assert_eq!(next, [a, next[1], c, d, a, next[1], c, d]);
    }

    #[test]
    fn a_spare_sends_one_packet_until_that_is_acknowledged() {
        let (mut chooser, [a, b, c, d]) = chooser();
        chooser.on_vanished(a);
        let spare = chooser.next();
        assert_ne!(spare, a);
        chooser.on_vanished(a);
        assert_eq!(take(&mut chooser), [b, c, d, b, c, d]);
        chooser.on_ack(spare, false);
        assert_eq!((take(&mut chooser), chooser.retired), ([spare, b, c, d, spare], 1));
    }

    #[test]
    fn a_dead_plane_sends_little_and_is_used_again_once_it_answers() {
        let (mut chooser, _) = chooser();
        let mut sent = 0;
        for _ in 0..10_000 {
            if chooser.takes_turn() {
                let entropy = chooser.next();
                chooser.on_vanished(entropy);
                sent += 1;
            }
        }
        assert!(sent < 100, "{sent}");
        let trial = chooser.next();
        chooser.on_ack(trial, false);
        assert!((0..10).all(|_| chooser.takes_turn()));
    }
}
