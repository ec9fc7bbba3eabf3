//! Faults, found in the topology: what they do to each link, and to the routes, over time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use packetloom_topology::{Device, LinkId, Port as Cable, Routes, Topology};
use packetloom_units::{Rate, Time};

use crate::config::{Condition, Fault, SLOWEST_RATE, Setup, SetupError};
use crate::stats::LinkRecord;

/// For each link that has any, its faults in the scenario's order.
pub(crate) struct Faults(BTreeMap<LinkId, Vec<Fault>>);

impl Faults {
    pub(super) fn new(topology: &Topology, faults: &[Fault]) -> Result<Self, SetupError> {
        let mut by_link: BTreeMap<LinkId, Vec<Fault>> = BTreeMap::new();
        for (index, fault) in faults.iter().enumerate() {
            let at_fault =
                |(key, message)| SetupError::new(format!("fault.{index}.{key}"), message);
            check_effect(fault).map_err(at_fault)?;
            for cable in cables_of(topology, fault).map_err(at_fault)? {
                for link in [cable.link, topology.reverse(cable.link)] {
                    by_link.entry(link).or_default().push(fault.clone());
                }
            }
        }
        Ok(Self(by_link))
    }

    pub(super) fn links(&self) -> impl Iterator<Item = LinkId> {
        self.0.keys().copied()
    }

    pub(crate) fn on(&self, link: LinkId) -> &[Fault] {
        self.0.get(&link).map_or(&[], Vec::as_slice)
    }

    /// Each time that a link's condition changes, and to what.
    pub(crate) fn changes(&self, topology: &Topology) -> Vec<(LinkId, Time, Condition)> {
        let mut changes = Vec::new();
        for (&link, faults) in &self.0 {
            let Cable { rate, loss, .. } = topology.link(link);
            for time in faults.iter().flat_map(edges).collect::<BTreeSet<Time>>() {
                let mut condition = Condition { rate, loss };
                for fault in faults.iter().filter(|fault| is_active(fault, time)) {
                    let loss = fault.loss.unwrap_or(f64::from(u8::from(fault.down)));
                    condition.loss = 1.0 - (1.0 - condition.loss) * (1.0 - loss);
                    condition.rate =
                        fault.rate.map_or(condition.rate, |rate| rate.min(condition.rate));
                }
                changes.push((link, time, condition));
            }
        }
        changes
    }

    /// The record of a link that sent nothing in a run that ended at `end`.
    pub(crate) fn idle_record(&self, topology: &Topology, link: LinkId, end: Time) -> LinkRecord {
        let Cable { rate, loss, .. } = topology.link(link);
        let begun = self.0.get(&link).into_iter().flatten().filter(|fault| fault.at <= end);
        let rates =
            begun.clone().filter_map(|fault| fault.down.then_some(Rate::ZERO).or(fault.rate));
        let had_loss =
            loss > 0.0 || begun.clone().any(|fault| fault.down || fault.loss > Some(0.0));
        LinkRecord {
            link,
            lowest_rate: rates.fold(rate, Rate::min),
            had_loss,
            ..Default::default()
        }
    }

    /// The mean over `span` of the rate at which `link` sends.
    pub(crate) fn mean_rate(&self, topology: &Topology, link: LinkId, span: Range<Time>) -> Rate {
        let full = topology.link(link).rate;
        let Some(faults) = self.0.get(&link).filter(|_| !span.is_empty()) else { return full };
        let inside = faults.iter().flat_map(edges).filter(|time| span.contains(time));
        let cuts: BTreeSet<Time> = inside.chain([span.start, span.end]).collect();
        let part = |(&from, &to): (&Time, &Time)| {
            let rates = faults.iter().filter(|fault| is_active(fault, from)).flat_map(|f| f.rate);
            let share = (to - from).as_ns_f64() / (span.end - span.start).as_ns_f64();
            rates.fold(full, Rate::min).scaled(share)
        };
        cuts.iter().zip(cuts.iter().skip(1)).map(part).sum()
    }

    pub(super) fn links_down(&self, is_counted: impl Fn(&Fault) -> bool) -> Vec<LinkId> {
        let is_down = |faults: &[Fault]| faults.iter().any(|fault| fault.down && is_counted(fault));
        self.0.iter().filter(|(_, faults)| is_down(faults)).map(|(&link, _)| link).collect()
    }
}

impl Setup {
    /// The links that lasting faults slow or take down, each with its rate: zero if it is down.
    pub fn lasting_rates(&self) -> Result<Vec<(LinkId, Rate)>, SetupError> {
        let rate = |fault: &Fault| if fault.down { Some(Rate::ZERO) } else { fault.rate };
        let slowest = |(link, faults): (LinkId, Vec<Fault>)| {
            let lowest = faults.iter().filter(|fault| fault.is_lasting()).filter_map(rate).min()?;
            Some((link, lowest.min(self.topology.link(link).rate)))
        };
        Ok(Faults::new(&self.topology, &self.faults)?.0.into_iter().filter_map(slowest).collect())
    }
}

impl Faults {
    /// The links that are slower than usual at `time`. Those that `routes` avoid have rate zero.
    pub(crate) fn link_rates(&self, routes: &RouteHistory, time: Time) -> Vec<(LinkId, Rate)> {
        let avoided = routes.down_at(time).0;
        let rate_of = |(&link, faults): (&LinkId, &Vec<Fault>)| {
            let limits =
                faults.iter().filter(|fault| is_active(fault, time)).filter_map(|fault| fault.rate);
            let rate = limits.chain(avoided.binary_search(&link).map(|_| Rate::ZERO)).min()?;
            (rate < routes.topology.link(link).rate).then_some((link, rate))
        };
        self.0.iter().filter_map(rate_of).collect()
    }
}

pub(super) fn edges(fault: &Fault) -> impl Iterator<Item = Time> {
    std::iter::once(fault.at).chain(fault.until)
}

pub(super) fn is_active(fault: &Fault, time: Time) -> bool {
    fault.at <= time && fault.until.is_none_or(|until| time < until)
}

type FaultError = (&'static str, String);

fn check_effect(fault: &Fault) -> Result<(), FaultError> {
    let effects = [fault.down, fault.rate.is_some(), fault.loss.is_some()];
    if effects.into_iter().filter(|&is_given| is_given).count() != 1 {
        Err(("down", "a fault needs exactly one of `down = true`, `rate` and `loss`".into()))
    } else if fault.until.is_some_and(|until| until <= fault.at) {
        Err(("until", format!("a fault must end after it begins, at {}", fault.at)))
    } else if fault.rate.is_some_and(|rate| rate < SLOWEST_RATE) {
        Err(("rate", format!("expected at least {SLOWEST_RATE}; for none, write `down = true`")))
    } else if fault.loss.is_some_and(|loss| !(0.0..=1.0).contains(&loss)) {
        Err(("loss", "expected a probability from 0 to 1".into()))
    } else {
        Ok(())
    }
}

fn cables_of(topology: &Topology, fault: &Fault) -> Result<Vec<Cable>, FaultError> {
    let find = |key, name: &str| -> Result<Vec<Device>, FaultError> {
        let nics = |host| topology.nics_of(host).map(|nic| packetloom_topology::NicId(nic).into());
        let devices = topology.find(name).map(|device| vec![device]);
        let devices = devices.or_else(|| Some(nics(topology.find_host(name)?).collect()));
        devices.ok_or((key, format!("the topology has nothing named \"{name}\"")))
    };
    let ports_of = |devices: Vec<Device>| devices.into_iter().flat_map(|from| topology.ports(from));
    let cables: Vec<Cable> = match (&fault.link, &fault.switch) {
        (None, Some(name)) => ports_of(find("switch", name)?).collect(),
        (Some([a, b]), None) => {
            let (near, far) = (find("link", a)?, find("link", b)?);
            let cables: Vec<_> = ports_of(near).filter(|cable| far.contains(&cable.peer)).collect();
            if cables.is_empty() {
                return Err(("link", format!("no cable joins {a} and {b}")));
            }
            cables
        }
        _ => return Err(("link", "a fault needs either a `link` or a `switch`".into())),
    };
    let Some(index) = fault.cable else { return Ok(cables) };
    let one = cables.get(index as usize).map(|&cable| vec![cable]);
    one.ok_or(("cable", format!("expected a number below {}, the count of cables", cables.len())))
}

/// The routes at each time. Each set is worked out when a node first needs it.
pub(crate) struct RouteHistory {
    topology: Arc<Topology>,
    /// When each set of routes takes effect, and the links that it avoids.
    eras: Vec<(Time, Vec<LinkId>, OnceLock<Routes>)>,
    lasting: Routes,
    never_up: Vec<LinkId>,
}

impl RouteHistory {
    /// Unless they `reroute`, routes avoid only what is down from the start.
    pub(super) fn new(
        topology: &Arc<Topology>,
        faults: &Faults,
        convergence: Time,
        reroute: bool,
    ) -> Self {
        let is_heeded = |fault: &Fault| reroute || fault.at == Time::ZERO;
        let outages = faults.0.values().flatten().filter(|fault| fault.down && is_heeded(fault));
        let times: BTreeSet<Time> = outages.flat_map(edges).chain([Time::ZERO]).collect();
        let era = |time: Time| {
            let start = if time == Time::ZERO { time } else { time.saturating_add(convergence) };
            (
                start,
                faults.links_down(|fault| is_heeded(fault) && is_active(fault, time)),
                OnceLock::new(),
            )
        };
        let never_up = faults.links_down(Fault::is_lasting);
        let (eras, lasting) =
            (times.into_iter().map(era).collect(), Routes::new(topology, &never_up));
        Self { topology: topology.clone(), eras, lasting, never_up }
    }

    /// The routes in effect at `time`, and when they next change.
    pub(crate) fn at(&self, time: Time) -> (&Routes, Time) {
        let next = self.eras.partition_point(|era| era.0 <= time);
        let (_, down, routes) = &self.eras[next - 1];
        let routes = if *down == self.never_up {
            &self.lasting
        } else {
            routes.get_or_init(|| Routes::new(&self.topology, down))
        };
        (routes, self.eras.get(next).map_or(Time::MAX, |era| era.0))
    }

    /// When each set of routes takes effect.
    pub(crate) fn changes(&self) -> impl Iterator<Item = Time> {
        self.eras.iter().map(|era| era.0)
    }

    /// The links that the routes at `time` avoid, and when they next change.
    pub(crate) fn down_at(&self, time: Time) -> (&[LinkId], Option<Time>) {
        let next = self.eras.partition_point(|era| era.0 <= time);
        (&self.eras[next - 1].1, self.eras.get(next).map(|era| era.0))
    }

    /// The routes around only what is down for the whole run.
    pub(crate) fn lasting(&self) -> &Routes {
        &self.lasting
    }
}
