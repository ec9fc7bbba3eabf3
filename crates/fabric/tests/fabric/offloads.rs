//! What an offload can do: send datagrams in turn, signal, and complete sums.

use std::sync::Arc;

use packetloom_collectives::algorithms::InNetwork;
use packetloom_collectives::{Call, CollectiveJob, Layout, Library, Operation, Tuning};
use packetloom_fabric::config::FlowControl::{Credit, Pfc};
use packetloom_fabric::offload::{Offload, OffloadContext, OffloadModel, Posted};
use packetloom_fabric::switch::{Frame, Stage, StageContext, StageModel};
use packetloom_fabric::{Counters, Header, Job, Note, Packet};
use packetloom_topology::{GpuId, NicId, PortId, SwitchId};
use packetloom_units::{Bytes, Time};
use serde::{Deserialize, Serialize};

use crate::bench::*;

const PACKETS: u64 = 512;

/// Sends its part to the next rank, and takes what the previous one sends for the sum.
#[derive(Debug, Default)]
struct Swap {
    posted: Option<Posted>,
    sent: u64,
    received: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Count(u64);

impl Header for Count {
    const NAME: &'static str = "count";
}

impl OffloadModel for Swap {
    fn at_domain(&self, _: u32) -> Box<dyn Offload> {
        Box::<Self>::default()
    }
}

impl Offload for Swap {
    fn on_posted(&mut self, posted: Posted, host: &mut OffloadContext<'_>) {
        let (src, dst) = (posted.message().src, posted.message().dst);
        host.ask_for_turn(src << 8 | dst, NicId(src), PortId(0), 0);
        self.posted = Some(posted);
    }

    fn on_turn(&mut self, stream: u32, host: &mut OffloadContext<'_>) -> Option<Packet> {
        self.sent += 1;
        if self.sent < PACKETS {
            host.ask_for_turn(stream, NicId(stream >> 8), PortId(0), 0);
        }
        Some(host.datagram(NicId(stream & 0xff), Bytes::new(MTU)))
    }

    fn on_datagram(&mut self, _: Packet, host: &mut OffloadContext<'_>) {
        self.received += 1;
        if let Some(posted) = self.posted.take_if(|_| self.received == PACKETS) {
            host.complete(posted, Bytes::new(PACKETS * MTU));
            host.signal(SwitchId(0).into(), &Count(self.received));
        }
    }
}

/// Sends each datagram on as its own, and counts the receipts and what it is told.
#[derive(Debug, Default)]
struct Post {
    departed: u64,
    told: u64,
}

impl StageModel for Post {
    fn at_switch(&self, _: &Frame) -> Option<Box<dyn Stage>> {
        Some(Box::<Self>::default())
    }
}

impl Stage for Post {
    fn on_packet(&mut self, packet: Packet, switch: &mut StageContext<'_>) {
        switch.consume(&packet);
        let copy = switch.datagram(packet.destination(), Bytes::new(MTU), 0);
        switch.inject_with_receipt(copy, PortId(packet.destination().0 as u16), 1);
    }

    fn on_departed(&mut self, receipt: u32, _: &mut StageContext<'_>) {
        self.departed += u64::from(receipt);
    }

    fn on_note(&mut self, note: &Note, _: &mut StageContext<'_>) {
        self.told += note.read::<Count>().unwrap().0;
    }

    fn report(&self, counters: &mut Counters) {
        counters.record(&Count(self.departed));
        counters.record(&Count(self.told));
    }
}

/// Hosts 0 and 1 of four swap their parts.
fn swapping() -> Setup {
    let mut tuning = Tuning::default();
    tuning.step_latency = Some(Time::ZERO);
    let call = Call::new(Operation::Allreduce, Bytes::new(PACKETS * MTU));
    let library = Library::new(Arc::new(InNetwork::default()), tuning);
    let schedule = CollectiveJob::new(call).schedule(2).unwrap();
    let workload = schedule.workload(&Layout::one_per_host(2), &library).unwrap();
    let mut setup = star(4);
    setup.jobs.push(Job::new("swap", vec![GpuId(0), GpuId(1)], workload));
    setup.models.offload = Some(Arc::<Swap>::default());
    setup
}

#[test]
fn datagrams_go_at_line_rate() {
    assert_eq!(finish(&complete(&swapping(), [])), closed_form(PACKETS, 2));
}

#[test]
fn datagrams_take_turns_with_a_queue_pair() {
    let outcome = complete(&swapping(), [flow(0, 2, PACKETS * MTU)]);
    for job in &outcome.jobs {
        let slowdown = ratio(job.finish.unwrap(), closed_form(2 * PACKETS, 2));
        assert!((0.99..=1.0).contains(&slowdown), "{slowdown}");
    }
}

#[test]
fn datagrams_obey_flow_control() {
    for flow_control in [Credit, Pfc] {
        let mut setup = swapping();
        setup.switch.flow_control = flow_control;
        setup.switch.pfc.pause_above = Some(Bytes::from_kib(128));
        let outcome = complete(&setup, [2, 3].map(|src| flow(src, 1, PACKETS * MTU)));
        assert_eq!(outcome.totals.drops, 0);
        let link = setup.topology.port(NicId(0).into(), PortId(0)).link;
        assert!(outcome.links[link.index()].paused > PACKET * PACKETS);
    }
}

#[test]
fn a_stage_hears_of_departures_and_signals() {
    let mut setup = swapping();
    setup.models.stage = Some(Arc::<Post>::default());
    let counts: Vec<Count> = complete(&setup, []).counters.records().collect();
    assert_eq!(counts, [Count(2 * PACKETS), Count(2 * PACKETS)]);
}

#[test]
fn sums_with_no_offload_are_refused() {
    let mut setup = swapping();
    setup.models.offload = None;
    assert_eq!(setup.checked().err().unwrap().key, "job.0.algorithm");
}
