//! Every congestion control, with every flow control and every switch model.

use std::sync::Arc;

use packetloom_collectives::Start;
use packetloom_fabric::config::FlowControl::{self, Credit, Lossy, Pfc, Trim};
use packetloom_fabric::congestion::*;
use packetloom_fabric::switch::{InputQueued, SharedBuffer, SwitchModel};
use packetloom_fabric::{Status, balance::Spray};
use packetloom_topology::Cable;
use packetloom_units::{Bytes, Rate, Time};

use crate::bench::*;

pub fn congestion_controls() -> [(&'static str, Arc<dyn CongestionModel>); 8] {
    [
        ("none", Arc::new(LineRate::default())),
        ("dcqcn", Arc::new(Dcqcn::default())),
        ("dcqcn-ns3", Arc::new(DcqcnNs3::default())),
        ("hpcc", Arc::new(Hpcc::default())),
        ("timely", Arc::new(Timely::default())),
        ("dctcp", Arc::new(Dctcp::default())),
        ("swift", Arc::new(Swift::default())),
        ("nscc", Arc::new(Nscc::default())),
    ]
}

/// Five hosts with default latencies, and queues that a 4-to-1 incast overflows.
fn fabric(rate: Rate, flow_control: FlowControl) -> Setup {
    let mut setup = Setup::new(star_of(&[Cable::new(rate, MICROSECOND); 5]).settings.topology);
    (setup.switch.flow_control, setup.switch.buffer) = (flow_control, Some(Bytes::from_mib(4)));
    setup
}

#[test]
fn every_pairing_finishes_an_incast_at_every_rate() {
    let switches: [Arc<dyn SwitchModel>; 2] =
        [Arc::new(SharedBuffer::default()), Arc::new(InputQueued::default())];
    for (name, congestion) in congestion_controls() {
        for (flow_control, switch) in
            [Pfc, Credit, Lossy, Trim].iter().flat_map(|f| switches.iter().map(move |s| (*f, s)))
        {
            for rate in [10, 25, 100, 400, 800].map(Rate::from_gbps) {
                let mut setup = fabric(rate, flow_control);
                (setup.models.congestion, setup.models.switch) =
                    (congestion.clone(), switch.clone());
                let outcome = run(&setup, (1..5).map(|src| flow(src, 0, 2 * MIB)));
                let case = format!("{name}, {flow_control:?}, {switch:?}, {rate}");
                assert_eq!(outcome.status, Status::Complete, "{case}");
                assert_eq!(outcome.totals.payload_bytes_delivered, 8 * MIB, "{case}");
                assert!(finish(&outcome) > rate.time_to_send(Bytes::from_mib(8)), "{case}");
                assert!(outcome.totals.drops == 0 || flow_control == Lossy, "{case}");
            }
        }
    }
}

#[test]
fn every_control_keeps_a_long_incast_busy_with_a_shorter_queue() {
    let rate = Rate::from_gbps(100);
    for (name, congestion) in congestion_controls() {
        let mut setup = fabric(rate, Pfc);
        (setup.models.congestion, setup.switch.buffer) = (congestion, Some(Bytes::from_mib(64)));
        let outcome = complete(&setup, (1..5).map(|src| flow(src, 0, 64 * MIB)));
        let slowdown = ratio(finish(&outcome), rate.time_to_send(Bytes::from_mib(256)));
        assert!(slowdown < 1.5, "{name}: {slowdown}");
        assert_eq!(outcome.totals.pfc_pauses > 100, name == "none", "{name}: {:?}", outcome.totals);
    }
}

#[test]
fn an_idle_flow_takes_as_long_whenever_it_starts_and_is_left_alone() {
    for (name, congestion) in congestion_controls() {
        let mut setup = Setup::new(star(2).settings.topology);
        setup.models.congestion = congestion;
        let durations =
            [Time::ZERO, Time::from_ps(1_234_567), Time::from_secs(1000)].map(|start| {
                let mut lone = flow(0, 1, 4 * MIB);
                lone.start = Start::At(start);
                let outcome = complete(&setup, [lone]);
                assert_eq!(outcome.totals.throttled_connections, 0, "{name}");
                finish(&outcome) - start
            });
        assert_eq!(durations, [durations[0]; 3], "{name}");
    }
}

#[test]
fn a_pairing_that_makes_no_sense_is_refused_by_name() {
    let refusal = |setup: &Setup| setup.clone().checked().err().map(|error| error.message);
    for (name, congestion) in congestion_controls() {
        let mut setup = star(2);
        (setup.models.congestion, setup.switch.ecn.enabled) = (congestion, Some(false));
        let needs_marks = ["dcqcn", "dcqcn-ns3", "dctcp", "nscc"].contains(&name);
        assert_eq!(
            refusal(&setup).is_some_and(|message| message.starts_with(name)),
            needs_marks,
            "{name}"
        );
        (setup.models.balancer, setup.switch.ecn.enabled) =
            (Arc::new(Spray::default()), Some(true));
        assert_eq!(
            refusal(&setup).is_some_and(|message| message.starts_with(name)),
            name == "hpcc",
            "{name}"
        );
    }
}

#[test]
fn a_window_that_trimming_shrinks_between_two_acks_needs_no_timeout() {
    let mut setup = leaf_spine(4, 4, 8);
    (setup.models.congestion, setup.models.balancer) =
        (Arc::new(Nscc::default()), Arc::new(Spray::default()));
    (setup.switch.flow_control, setup.switch.trim.round_trips) = (Trim, Some(0.1));
    (setup.nic.header, setup.nic.ack_every) = (Bytes::new(64), Some(4));
    for seed in 0..20 {
        setup.seed = seed;
        let totals = complete(&setup, (1..32).map(|src| flow(src, 0, MIB))).totals;
        assert_eq!((totals.timeouts, totals.retransmitted_packets), (0, totals.trims), "{seed}");
    }
}

/// DCQCN, but with each controller made as its queue pair opens.
#[derive(Debug, Default)]
struct EagerDcqcn(Dcqcn);

impl CongestionModel for EagerDcqcn {
    fn feedback(&self) -> Feedback {
        let mut feedback = self.0.feedback();
        assert!(std::mem::take(&mut feedback.waits_for_cnp));
        feedback
    }

    fn connect(&self, path: &Path) -> Option<Box<dyn Controller>> {
        self.0.connect(path)
    }
}

#[test]
fn making_a_controller_at_its_first_cnp_changes_nothing() {
    for (senders, flow_control, window) in
        [(1, Pfc, None), (4, Pfc, Some(MIB / 2)), (4, Lossy, None)]
    {
        let models: [Arc<dyn CongestionModel>; 2] =
            [Arc::new(Dcqcn::default()), Arc::new(EagerDcqcn::default())];
        let [lazy, eager] = models.map(|model| {
            let mut setup = fabric(Rate::from_gbps(100), flow_control);
            (setup.models.congestion, setup.nic.window) = (model, window.map(Bytes::new));
            complete(&setup, (1..=senders).map(|src| flow(src, 0, 4 * MIB)))
        });
        assert_eq!(lazy.counters.get("dcqcn", "rate_cuts") > 0, senders > 1);
        assert_eq!(lazy, eager);
    }
}
