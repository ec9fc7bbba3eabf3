//! What the ranks of one measurement note, and the timings that follow from it.

use std::sync::Arc;

use packetloom_collectives::{Message, Rank};
use packetloom_units::Time;
use rustc_hash::FxHashMap;

use crate::catalog::Load;
use crate::network::Resource;
use crate::rates::Timing;

/// A connection's rate is taken from no fewer messages than this.
const FEWEST_MESSAGES: usize = 4;
/// An estimate that moves by less than this, between half of a measurement and its end, has settled.
const SETTLED: f64 = 0.005;
/// So have a channel's connections, once their rates are this close.
const IN_STEP: f64 = 0.95;
/// Rates that differ by this share show nothing of what the connections will settle at.
const OUT_OF_STEP: f64 = 0.4;
/// How far the logarithm of a transfer's time usually is from that of its fair time.
const USUAL_DEPARTURE: f64 = 0.2;
/// The uncertainty of one repeat among others or under congestion control, with none to compare it to.
const OF_ONE_REPEAT: f64 = 0.02;
/// A resource that is this busy is what holds its connections back.
const SATURATED: f64 = 0.8;
/// When members finish is kept in so many parts of the whole.
const END_STEPS: f64 = 32.0;
/// A connection that has delivered so many messages since an outage began is no longer draining.
const MESSAGES_TO_RECOVER: usize = 32;

/// One transfer of a measurement. It is carried again and again, so that the others stay in company.
pub(super) struct Track {
    /// The share of it that a repeat runs.
    pub scale: f64,
    /// Its seconds at fair rates.
    pub fair: f64,
    /// The seconds for which its links idle at its start and end, and those of a repeat.
    pub fill: f64,
    pub shrunken_fill: f64,
    /// The part of what is timed that is no part of its seconds.
    pub latency: f64,
    /// So many repeats are all that there is to see.
    pub most_repeats: usize,
    /// When the last member began the present repeat, and when each has finished it.
    last_start: Time,
    ends: Vec<Time>,
    unfinished: usize,
    /// The seconds of each repeat.
    repeats: Vec<f64>,
    /// By member: the sum over the repeats of the share after which it finished.
    end_shares: Vec<f64>,
    /// Its first repeat's connections, if they have enough messages to show a rate.
    connections: Vec<Connection>,
    places: FxHashMap<(Rank, Rank, u32), usize>,
}

pub(super) struct Connection {
    channel: u32,
    bytes: f64,
    loads: Vec<Load>,
    /// When each message arrived, and the bytes by then.
    arrivals: Vec<(Time, f64)>,
}

/// A connection's progress at some time, as shares of its bytes.
#[derive(Clone, Copy)]
struct Pace {
    left: f64,
    per_second: f64,
}

impl Track {
    pub fn new(members: usize, connections: Vec<(Message, Vec<Load>)>) -> Self {
        let identities = connections.iter().map(|(it, _)| (it.src, it.dst, it.connection));
        let places = identities.zip(0..).collect();
        let connection = |(total, loads): (Message, _)| Connection {
            channel: total.connection,
            bytes: total.bytes.get() as f64,
            loads,
            arrivals: Vec::new(),
        };
        Self {
            scale: 1.0,
            fair: 0.0,
            fill: 0.0,
            shrunken_fill: 0.0,
            latency: 0.0,
            most_repeats: usize::MAX,
            last_start: Time::ZERO,
            ends: vec![Time::ZERO; members],
            unfinished: members,
            repeats: Vec::new(),
            end_shares: vec![0.0; members],
            connections: connections.into_iter().map(connection).collect(),
            places,
        }
    }

    pub fn note_start(&mut self, now: Time) {
        self.last_start = self.last_start.max(now);
    }

    pub fn note_arrival(&mut self, message: &Message, now: Time) {
        if let Some(&place) = self.places.get(&(message.src, message.dst, message.connection)) {
            let arrivals = &mut self.connections[place].arrivals;
            arrivals.push((
                now,
                arrivals.last().map_or(0.0, |last| last.1) + message.bytes.get() as f64,
            ));
        }
    }

    pub fn note_end(&mut self, member: usize, now: Time) {
        (self.ends[member], self.unfinished) = (now, self.unfinished - 1);
        if self.unfinished == 0 && self.repeats.len() >= self.most_repeats {
            self.unfinished = self.ends.len();
        } else if self.unfinished == 0 {
            let since_start = |end: &Time| end.saturating_sub(self.last_start).as_secs_f64();
            let seconds = self.ends.iter().map(since_start).fold(f64::MIN_POSITIVE, f64::max);
            self.end_shares
                .iter_mut()
                .zip(&self.ends)
                .for_each(|(sum, end)| *sum += since_start(end) / seconds);
            self.repeats.push(seconds);
            self.unfinished = self.ends.len();
        }
    }

    /// From the repeats that have ended. Shrunken ones stand for successive parts of the whole.
    fn timing_by_repeats(&self) -> Option<(Timing, bool)> {
        let mean = |repeats: &[f64]| repeats.iter().sum::<f64>() / repeats.len() as f64;
        let (count, seen) =
            (self.repeats.len() as f64, (!self.repeats.is_empty()).then(|| mean(&self.repeats))?);
        let (share_seen, later) =
            ((count * self.scale).min(1.0), mean(&self.repeats[self.repeats.len() / 2..]));
        let repeat = share_seen * seen + (1.0 - share_seen) * later;
        let whole = (repeat - self.shrunken_fill).max(repeat / 2.0) / self.scale + self.fill;
        let seconds = if self.scale < 1.0 { whole } else { repeat };
        let variance = self.repeats.iter().map(|it| (it / seen - 1.0).powi(2)).sum::<f64>()
            / (count - 1.0).max(1.0);
        let uncertainty = match self.repeats.len() {
            count if count >= self.most_repeats => 0.0,
            1 => OF_ONE_REPEAT,
            _ => (variance / count).sqrt(),
        };
        let share = |sum: &f64| {
            ((sum / count * END_STEPS + 0.25).ceil() / END_STEPS).clamp(1.0 / END_STEPS, 1.0) as f32
        };
        let mut ends = Vec::from_iter(self.end_shares.iter().map(share));
        // Whoever is last on average ends the transfer.
        let last = ends.iter().copied().fold(0.0, f32::max);
        ends.iter_mut().for_each(|end| *end = if *end == last { 1.0 } else { *end });
        let ends = ends.iter().any(|&end| end < 1.0).then(|| Arc::from(ends));
        Some((
            Timing { seconds: (seconds - self.latency).max(0.0), uncertainty, ends },
            uncertainty < SETTLED,
        ))
    }

    /// From its first repeat so far, with the connections going on at their rates of its second half.
    fn timing_by_rates(
        &self,
        now: Time,
        busy: &FxHashMap<Resource, f64>,
    ) -> Option<(Timing, bool)> {
        let elapsed = now.saturating_sub(self.last_start);
        let seconds_at = |share: f64| {
            let paces = self.paces(elapsed.scaled(share))?;
            Some(share * elapsed.as_secs_f64() + self.seconds_left(&paces, busy) + self.fill)
        };
        let seconds = seconds_at(1.0)?;
        let moved = |share| {
            seconds_at(share).map_or(2.0 * OF_ONE_REPEAT, |earlier| (earlier / seconds - 1.0).abs())
        };
        let uncertainty = moved(0.5).max(moved(0.75));
        // In a ring, connections that are still ahead of the slowest have yet to be held back by it.
        let mut rates: FxHashMap<u32, (f64, f64)> = FxHashMap::default();
        for (connection, pace) in self.connections.iter().zip(self.paces(elapsed)?) {
            let (least, most) = rates.entry(connection.channel).or_insert((f64::MAX, 0.0));
            (*least, *most) = (least.min(pace.per_second), most.max(pace.per_second));
        }
        let in_step = rates.values().map(|(least, most)| least / most).fold(1.0, f64::min);
        // Until then they crowd links that they will later leave, and a slump looks lasting. So the
        // part that was not seen is drawn toward the fair time, the more the further it departs.
        let unseen = (1.0 - elapsed.as_secs_f64() / seconds).max(0.0);
        let departure = libm::log(seconds / self.fair);
        let doubt = unseen
            * ((1.0 - in_step) / OUT_OF_STEP).min(1.0)
            * (departure.abs() + USUAL_DEPARTURE / 2.0);
        let trust = 1.0 / (1.0 + (doubt / USUAL_DEPARTURE).powi(2));
        let timing = Timing {
            seconds: (self.fair * libm::exp(trust * departure)).max(elapsed.as_secs_f64()),
            uncertainty: libm::hypot(uncertainty, (1.0 - trust) * departure).min(0.3) / 2.0,
            ends: None,
        };
        Some((timing, uncertainty < SETTLED && in_step >= IN_STEP))
    }

    fn paces(&self, elapsed: Time) -> Option<Vec<Pace>> {
        let (middle, end) = (self.last_start + elapsed / 2, self.last_start + elapsed);
        let paces = self.connections.iter().map(|connection| connection.pace(middle, end));
        paces.collect::<Option<Vec<_>>>().filter(|paces| !paces.is_empty())
    }

    /// Until the last connection ends. One that shares its bottleneck gains what the others leave.
    fn seconds_left(&self, paces: &[Pace], busy: &FxHashMap<Resource, f64>) -> f64 {
        let unaided = |pace: &Pace| pace.left / pace.per_second;
        let mut slowest_first = Vec::from_iter(self.connections.iter().zip(paces));
        slowest_first.sort_by(|a, b| unaided(b.1).total_cmp(&unaided(a.1)));
        let mut longest = 0.0;
        for (connection, pace) in slowest_first {
            if unaided(pace) <= longest * (1.0 + SETTLED) {
                break;
            }
            let busy_share = |load: &Load| busy.get(&load.resource).copied().unwrap_or(0.0);
            let busiest =
                connection.loads.iter().max_by(|a, b| busy_share(a).total_cmp(&busy_share(b)));
            let Some(bottleneck) = busiest.filter(|load| busy_share(load) > SATURATED) else {
                return unaided(pace);
            };
            let (mut work, mut share) = (0.0, 0.0);
            for (other, others_pace) in self.connections.iter().zip(paces) {
                let on_it = other.loads.iter().filter(|load| load.resource == bottleneck.resource);
                let taken = on_it.map(|load| load.seconds).sum::<f64>() * others_pace.per_second;
                (work, share) =
                    (work + taken * unaided(others_pace).min(unaided(pace)), share + taken);
            }
            longest = f64::max(longest, work / share);
        }
        longest
    }

    /// The longest that an outage from `began` has stopped it, once it has gone on again.
    pub fn stall(&self, began: Time, usual_seconds: f64) -> Option<Time> {
        if let Some(seconds) = self.repeats.first() {
            return Some(Time::from_secs_f64(
                (seconds - usual_seconds * self.scale - self.latency).max(0.0),
            ));
        }
        let stall = |connection: &Connection| {
            let since =
                &connection.arrivals[connection.arrivals.partition_point(|it| it.0 < began)..];
            let times =
                || std::iter::once(began.max(self.last_start)).chain(since.iter().map(|it| it.0));
            let gaps =
                times().zip(times().skip(1)).map(|(before, after)| after.saturating_sub(before));
            gaps.max().filter(|_| since.len() >= MESSAGES_TO_RECOVER)
        };
        self.connections.iter().map(stall).collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}

/// Each track's timing, if it has one by `now`, and whether that has settled.
pub(super) fn timings(tracks: &[Track], now: Time) -> Vec<Option<(Timing, bool)>> {
    let mut busy = FxHashMap::default();
    for track in tracks {
        let paces =
            track.paces(now.saturating_sub(track.last_start)).filter(|_| track.repeats.is_empty());
        for (connection, pace) in track.connections.iter().zip(paces.unwrap_or_default()) {
            for load in &connection.loads {
                *busy.entry(load.resource).or_default() += load.seconds * pace.per_second;
            }
        }
    }
    tracks
        .iter()
        .map(|track| track.timing_by_repeats().or_else(|| track.timing_by_rates(now, &busy)))
        .collect()
}

impl Connection {
    fn pace(&self, from: Time, to: Time) -> Option<Pace> {
        let [first, end] = [from, to].map(|time| self.arrivals.partition_point(|it| it.0 <= time));
        let &(last_time, last_bytes) = self.arrivals[..end].last()?;
        if last_bytes >= self.bytes {
            return Some(Pace { left: 0.0, per_second: 1.0 / last_time.as_secs_f64() });
        }
        let &(first_time, first_bytes) =
            self.arrivals.get(first).filter(|_| end >= first + FEWEST_MESSAGES)?;
        // A silence longer than the usual gap counts, or a connection that has stopped would seem fast.
        let gap = (last_time - first_time) / (end - first - 1) as u64;
        let seconds = (last_time.max(to.saturating_sub(gap * 2)) - first_time).as_secs_f64();
        let per_second = (last_bytes - first_bytes) / self.bytes / seconds;
        (seconds > 0.0 && per_second > 0.0)
            .then_some(Pace { left: 1.0 - last_bytes / self.bytes, per_second })
    }
}
