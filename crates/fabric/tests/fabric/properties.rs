//! Random fabrics under random traffic.

use std::sync::Arc;

use packetloom_collectives::{Flow, Start};
use packetloom_fabric::balance::{Adaptive, Ecmp, Flowlet, Spray};
use packetloom_fabric::config::FlowControl::{self, Credit, Lossy, Pfc, Trim};
use packetloom_fabric::config::{Fault, Recovery};
use packetloom_fabric::congestion::Dcqcn;
use packetloom_fabric::{Simulation, Status};
use packetloom_topology::{Builder, Cable, Settings, Topology};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::bench::*;
use crate::faults::on_link;

pub struct Dice(pub Random);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Random::new(seed, Purpose::Traffic, 0))
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        self.0.below(bound.into()) as u32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    fn cable(&mut self) -> Cable {
        let rate = Rate::from_mbps(self.pick(&[54_500, 100_000, 400_000, 400_000]));
        Cable::new(rate, Time::from_ns(self.pick(&[0, 20, 700, 1000, 1000, 1000, 1000, 15_000])))
    }

    /// A tree of switches with some cables doubled, which cannot deadlock, and `chords` more.
    fn topology(&mut self, chords: u32) -> Topology {
        let mut builder = Builder::new(&Settings::default());
        let count = 1 + self.below(6);
        let switches: Vec<_> = (0..count).map(|n| builder.add_switch(format!("s{n}"))).collect();
        for child in 1..switches.len() {
            let parent = self.pick(&switches[..child]);
            (0..=self.below(3))
                .for_each(|_| builder.connect(switches[child], parent, self.cable()));
        }
        for _ in 0..chords {
            let (a, b) = (self.pick(&switches), self.pick(&switches));
            if a != b {
                builder.connect(a, b, self.cable());
            }
        }
        for index in 0..2 + self.below(14) {
            let (gpus, nics) = self.pick(&[(1, 1), (1, 1), (2, 1), (2, 2)]);
            let host = builder.add_host(format!("host{index}"), gpus, nics);
            for nic in 0..nics {
                let switch = if index == 0 { switches[0] } else { self.pick(&switches) };
                builder.connect(builder.nic(host, nic), switch, self.cable());
            }
        }
        builder.build().unwrap()
    }

    fn setup(&mut self, topology: Topology, flow_control: FlowControl) -> Setup {
        let mut setup = ideal(topology);
        let Setup { settings: packetloom_fabric::Setup { switch, nic, .. }, models } = &mut setup;
        (switch.flow_control, switch.classes) = (flow_control, Some(self.pick(&[1, 1, 3])));
        (switch.latency, switch.cut_through) =
            (Time::from_ns(self.pick(&[0, 300])), self.0.chance(0.3));
        switch.ack_priority = flow_control == Credit || self.0.chance(0.7);
        switch.pfc.pause_above = self.pick(&[None, Some(Bytes::new(1)), Some(Bytes::new(20_000))]);
        switch.credit.buffer = self.pick(&[None, Some(Bytes::new(4200)), Some(Bytes::new(50_000))]);
        (switch.lossy.queue, switch.trim.queue) =
            (Some(Bytes::new(60_000)), Some(Bytes::new(60_000)));
        (switch.ecn.min, switch.ecn.max) = (Some(Bytes::new(5000)), Some(Bytes::new(50_000)));
        switch.buffer = Some(Bytes::from_mib(256));
        (nic.mtu, nic.header) =
            (Bytes::new(self.pick(&[1000, 4096])), Bytes::new(self.pick(&[0, 64])));
        nic.ack_every = Some(self.pick(&[1, 1, 5]));
        nic.window = self.pick(&[None, None, Some(Bytes::new(30_000))]);
        nic.recovery = self.pick(&[None, None, Some(Recovery::Selective)]);
        if self.0.chance(0.5) {
            models.congestion = Arc::new(Dcqcn::default());
        }
        let mut striped = Ecmp::default();
        striped.queue_pairs = 3;
        match self.below(7) {
            0 => models.balancer = Arc::new(Spray::default()),
            1 => models.balancer = Arc::new(Adaptive::default()),
            2 => models.balancer = Arc::new(Flowlet::default()),
            3 => models.balancer = Arc::new(striped),
            _ => {}
        }
        setup
    }

    /// Half of the flows go to one GPU.
    fn flows(&mut self, gpus: u32) -> Vec<Flow> {
        let flow = |_| {
            let (src, dst) = (self.below(gpus), self.below(gpus) * self.below(2));
            let bytes = Bytes::new(self.pick(&[0, 1, 4097, 50_000, 300_000]));
            let mut flow =
                Flow::new(src, dst, bytes, Start::At(Time::from_us(self.pick(&[0, 0, 7, 400]))));
            flow.class = self.below(3) as u8;
            flow
        };
        (0..40).map(flow).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        cases: ProptestConfig::default().cases / 4,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_parallel_kernel_equals_one_queue(seed: u64) {
        let mut dice = Dice::new(seed);
        let (topology, flow_control) = (dice.topology(3), dice.pick(&[Pfc, Credit, Lossy, Trim]));
        let mut setup = dice.setup(topology, flow_control);
        setup.faults.extend(dice.0.chance(0.3).then(|| on_link("host0", "s0", |fault| fault.loss = Some(0.02))));
        let simulation = simulation(&setup, dice.flows(setup.topology.gpu_count()));
        let mut options = on_threads(1 + dice.below(4) as usize);
        options.stop_at = dice.pick(&[None, None, Some(Time::from_us(30))]);
        let reference = simulation.run_reference(&options).unwrap();
        prop_assert_eq!(&simulation.run(&options).unwrap(), &reference);
        let parts = packetloom_kernel::imitate_processes(2 + dice.below(3) as usize, |processes| {
            simulation.run_across(processes, &options, &mut |_| std::ops::ControlFlow::Continue(())).unwrap()
        });
        prop_assert_eq!(&parts[0], &reference);
        prop_assert!(parts.iter().all(|part| (&part.status, &part.jobs) == (&reference.status, &reference.jobs)));
    }

    /// A fault that may lose packets gives its nodes the general loop, though it loses none.
    #[test]
    fn the_loops_for_common_links_equal_the_general_one(seed: u64) {
        let mut dice = Dice::new(seed);
        let (topology, flow_control) = ((*leaf_spine(2, 2, 4).topology).clone(), dice.pick(&[Pfc, Credit, Trim]));
        let mut setup = dice.setup(topology, flow_control);
        (setup.switch.classes, setup.switch.cut_through) = (Some(1), flow_control == Credit && dice.0.chance(0.7));
        setup.faults.push(on_link("leaf1", "spine0", |fault| {
            (fault.rate, fault.at, fault.until) = (Some(Rate::from_gbps(100)), MICROSECOND * 9, Some(MICROSECOND * 30));
        }));
        let flows = dice.flows(8);
        let common = run(&setup, flows.clone());
        for leaf in ["leaf0", "leaf1"] {
            let mut fault = Fault::default();
            (fault.switch, fault.loss) = (Some(leaf.into()), Some(0.0));
            setup.faults.push(fault);
        }
        let mut general = run(&setup, flows);
        general.events = common.events;
        prop_assert_eq!(general, common);
    }

    #[test]
    fn a_lossless_fabric_drops_nothing(seed: u64) {
        let mut dice = Dice::new(seed);
        let (topology, flow_control) = (dice.topology(0), dice.pick(&[Pfc, Credit]));
        let setup = dice.setup(topology, flow_control);
        let simulation: Simulation = simulation(&setup, dice.flows(setup.topology.gpu_count()));
        let outcome = simulation.run(&on_threads(1)).unwrap();
        prop_assert_eq!(&outcome.status, &Status::Complete);
        prop_assert_eq!((outcome.totals.drops, outcome.totals.retransmitted_packets), (0, 0));
        prop_assert!(finish(&outcome) >= simulation.bounds()[0]);
    }

    #[test]
    fn a_lossy_fabric_delivers_each_byte_once(seed: u64) {
        let mut dice = Dice::new(seed);
        let (topology, flow_control) = (dice.topology(0), dice.pick(&[Pfc, Credit, Lossy, Trim]));
        let mut setup = dice.setup(topology, flow_control);
        setup.nic.retries = 20;
        setup.faults.push(on_link("host0", "s0", |fault| fault.loss = Some(0.03)));
        let flows = dice.flows(setup.topology.gpu_count());
        let bytes: u64 = flows.iter().map(|flow| flow.bytes.get()).sum();
        let outcome = complete(&setup, flows);
        prop_assert_eq!(outcome.totals.payload_bytes_delivered, bytes);
        prop_assert!(outcome.flows.to_vec().unwrap().iter().all(|flow| flow.delivered <= flow.acked));
    }
}
