//! Properties of random runs in which packets carry real values.

use std::sync::Arc;

use packetloom_aggregation::{Aggregation, Style, Usage};
use packetloom_collectives::Operation::{Allreduce, Reduce, ReduceScatter};
use packetloom_collectives::algorithms::Direct;
use packetloom_collectives::{Call, Op, Operation, Schedule, ScheduleBuilder, Script};
use packetloom_fabric::config::{Fault, FlowControl};
use packetloom_fabric::switch::InputQueued;
use packetloom_fabric::{Outcome, RunOptions, Status};
use packetloom_topology::SwitchId;
use packetloom_topology::kinds::{Dragonfly, FatTree, LeafSpine, Star, Torus};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::chaos;
use crate::rig::*;

const SLOT: u64 = 64;
const CASES: u64 = 40;

/// Two jobs with stragglers and little switch memory, and an all-to-all beside them.
struct Case {
    setup: Setup,
    units: Aggregation,
    /// The results that ranks must check, if there is one GPU in each server.
    packets: Option<u64>,
}

impl Case {
    fn new(style: Style, seed: u64) -> Self {
        let random = &mut Random::new(seed, Purpose::Traffic, style as u64);
        let gpus_per_server = 1 + u32::from(random.chance(0.25));
        let mut setup = match random.below(5) {
            0 => fabric(&Star::new(12), gpus_per_server),
            1 => fabric(&LeafSpine::new(4, 2, 3), gpus_per_server),
            2 => fabric(&FatTree::new(4), gpus_per_server),
            3 => fabric(&Dragonfly::new(2, 2, 1), gpus_per_server),
            _ => fabric(&Torus::new(&[4, 4], 1), gpus_per_server),
        };
        (setup.seed, setup.nic.mtu) = (seed, Bytes::new(4 * SLOT));
        setup.switch.credit.buffer = Some(Bytes::from_kib(1 + random.below(4)));
        setup.switch.pfc.pause_above = Some(Bytes::from_kib(2));
        setup.switch.ecn.enabled = Some(true);
        (setup.switch.ecn.min, setup.switch.ecn.max) =
            (Some(Bytes::new(500)), Some(Bytes::from_kib(2)));
        if random.chance(0.5) {
            setup.switch.flow_control = FlowControl::Pfc;
        }
        if random.chance(0.3) {
            setup.models.switch = Arc::new(InputQueued::default());
        }
        let mut hosts = Vec::from_iter(0..setup.topology.host_count());
        random.shuffle(&mut hosts);
        let gpus_of = |hosts: &[u32]| -> Vec<u32> {
            let gpus = |host| host * gpus_per_server..(host + 1) * gpus_per_server;
            hosts.iter().copied().flat_map(gpus).collect()
        };
        let mut packets = 0;
        for hosts in hosts.chunks(hosts.len() / 2).take(2) {
            let gpus = gpus_of(&hosts[..2 + random.below(hosts.len() as u64 - 1) as usize]);
            let schedule = straggling_calls(gpus.len() as u32, random, &mut packets);
            add_job(&mut setup, gpus, &schedule, in_network());
        }
        let everyone = gpus_of(&hosts);
        let noise = collective(Operation::Alltoall, everyone.len(), 16 << 10);
        add_job(&mut setup, everyone, &noise, Arc::new(Direct::default()));
        let units = scarce_units(style, &setup, random);
        Self { setup, units, packets: (gpus_per_server == 1).then_some(packets) }
    }

    fn with_loss(mut self) -> Self {
        match self.setup.seed % 3 {
            0 => self.setup.switch.flow_control = FlowControl::Lossy,
            1 => self.setup.switch.flow_control = FlowControl::Trim,
            _ => {}
        }
        self.setup.switch.lossy.queue = Some(Bytes::from_kib(2));
        self.setup.switch.trim.queue = Some(Bytes::from_kib(2));
        // The all-to-all must survive queues this short too.
        (self.setup.nic.retries, self.setup.nic.ack_every) = (100, Some(1));
        for switch in (0..self.setup.topology.switch_count()).map(SwitchId) {
            let mut fault = Fault::default();
            (fault.switch, fault.loss) =
                (Some(self.setup.topology.name(switch.into())), Some(0.02));
            self.setup.faults.push(fault);
        }
        self
    }

    fn stirred(&self) -> Setup {
        let mut setup = installed(&self.setup, &self.units);
        chaos::stir(&mut setup);
        setup
    }

    /// A wrong sum would have left the run stuck. Returns how many collisions there were.
    #[track_caller]
    fn check(&self, outcome: &Outcome) -> u64 {
        let (usage, case) = (Usage::of(outcome), (self.units.style, self.setup.seed));
        assert_eq!(outcome.status, Status::Complete, "{case:?}");
        assert!(usage.jobs.values().all(|job| job.fallbacks.is_empty()), "{case:?}");
        let checked: u64 = usage.jobs.values().map(|job| job.checked_packets).sum();
        assert!(checked > 0 && self.packets.is_none_or(|all| checked == all), "{case:?}");
        for switch in &usage.switches {
            assert_eq!(switch.abandoned, 0, "a slot leaked in {case:?}");
            assert!(switch.most_in_use.max(switch.most_reserved) <= switch.slots, "{case:?}");
        }
        usage.switches.iter().map(|switch| switch.collisions).sum()
    }
}

/// Four calls, which each rank starts after delays of its own, and so in any order.
fn straggling_calls(ranks: u32, random: &mut Random, packets: &mut u64) -> Schedule {
    let mut builder = ScheduleBuilder::new(ranks);
    let world = builder.communicator("world", vec![(0..ranks).collect()]).unwrap();
    let calls = [Allreduce, Reduce, ReduceScatter, Allreduce].map(|operation| {
        let mut call = Call::new(operation, Bytes::new(random.below(40 * SLOT)));
        call.root = random.below(ranks.into()) as u32;
        let receivers = if operation == Reduce { 1 } else { ranks.into() };
        let shards = if operation == ReduceScatter { ranks.into() } else { 1 };
        *packets += receivers * call.size.get().div_ceil(shards * SLOT).max(1);
        call
    });
    for rank in 0..ranks {
        let mut script = Script::default();
        for (stream, call) in (0..).zip(calls) {
            let longest = if random.chance(0.1) { 300_000 } else { 3_000 };
            let delay =
                script.add(Op::compute(Time::from_ns(random.below(longest))).on_stream(stream));
            let call = script.add(Op::collective(world, call).on_stream(stream));
            script.requires(call, delay);
        }
        builder.assign(&[rank], script).unwrap();
    }
    builder.build().unwrap()
}

fn scarce_units(style: Style, setup: &Setup, random: &mut Random) -> Aggregation {
    let mut units = units(style);
    (units.check, units.slot_size) = (true, Some(Bytes::new(SLOT)));
    (units.slots_per_job, units.trees) = (Some(1 + random.below(16) as u32), Some(4));
    units.slots = Some(if style == Style::Atp { random.below(12) as u32 } else { 64 });
    units.rate = random.chance(0.3).then_some(Rate::from_gbps(20));
    let switches = (0..setup.topology.switch_count()).filter(|&id| id == 0 || random.chance(0.7));
    units.switches = Some(switches.map(|id| setup.topology.name(SwitchId(id).into())).collect());
    units
}

fn cases() -> impl Iterator<Item = Case> {
    STYLES.into_iter().flat_map(|style| (0..CASES).map(move |seed| Case::new(style, seed)))
}

#[test]
fn lossless_fabrics_sum_exactly_with_no_deadlock_and_no_second_try() {
    let (mut collisions, mut stalls) = (0, 0);
    for case in cases() {
        let outcome = run_on(1, installed(&case.setup, &case.units));
        collisions += case.check(&outcome);
        stalls +=
            outcome.totals.credit_stalls.min(outcome.totals.ecn_marks) + outcome.totals.pfc_pauses;
        assert_eq!((outcome.totals.drops, outcome.totals.retransmitted_packets), (0, 0));
    }
    assert!(collisions > 1000 && stalls > 1000, "{collisions} collisions, {stalls} stalls");
}

#[test]
fn sums_are_exact_under_duplicates_and_reordering() {
    cases().for_each(|case| _ = case.check(&run_on(1, case.stirred())));
}

#[test]
fn sums_are_exact_under_loss_as_well() {
    for case in cases().map(Case::with_loss) {
        let outcome = run_on(1, case.stirred());
        case.check(&outcome);
        assert!(outcome.totals.drops > 0);
    }
}

#[test]
fn any_number_of_threads_gives_the_reference_outcome() {
    for mut case in cases().step_by(8).map(Case::with_loss) {
        // Too few trees for both jobs, so that they also compete through the manager.
        case.units.trees = Some(1 + case.setup.seed as u32 / 8 % 2);
        let simulation = case.stirred().checked().unwrap();
        let reference = simulation.run_reference(&RunOptions::default()).unwrap();
        assert_eq!(reference.status, Status::Complete);
        for threads in [1, 3] {
            let outcome = run_on(threads, case.stirred());
            assert!(outcome == reference, "seed {} on {threads} threads", case.setup.seed);
        }
    }
}
