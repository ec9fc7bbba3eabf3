//! A sender fills the slots of a receiver that is late, and then waits for it.

use packetloom_collectives::{
    Call, Layout, Library, Op, Operation, Schedule, ScheduleBuilder, Script,
};
use packetloom_units::{Bytes, Time};

use crate::network::{Network, Outcome, Record};

const LATE: Time = Time::from_ms(10);
/// Eight of 512 KiB, on each of NCCL's two channels.
const SLOTS: u64 = 8 << 20;

/// Two ranks call one collective, `late` of them only after computing.
fn one_late(operation: Operation, size: Bytes, late: u32) -> Schedule {
    let mut builder = ScheduleBuilder::new(2);
    let both = builder.communicator("both", vec![vec![0, 1]]).unwrap();
    for rank in 0..2 {
        let mut script = Script::default();
        let computed = (rank == late).then(|| script.add(Op::compute(LATE)));
        script.add_after(computed, Op::collective(both, Call::new(operation, size)));
        builder.assign(&[rank], script).unwrap();
    }
    builder.build().unwrap()
}

fn run(schedule: &Schedule, step_latency: Option<Time>) -> Outcome {
    let mut library = Library::default();
    library.tuning.step_latency = step_latency;
    Network::USUAL.run(&*schedule.workload(&Layout::one_per_host(2), &library).unwrap())
}

fn sent_early(outcome: &Outcome) -> u64 {
    let sizes = outcome.log.iter().map(|entry| match entry {
        (time, Record::Sent(message)) if *time < LATE => message.bytes.get(),
        _ => 0,
    });
    sizes.sum()
}

#[test]
fn a_collective_that_only_sends_gets_no_further_than_the_slots_of_a_late_receiver() {
    use Operation::*;
    for (operation, late, mib) in
        [(Broadcast, 1, 64), (Reduce, 0, 64), (Scatter, 1, 128), (Gather, 0, 128)]
    {
        let schedule = one_late(operation, Bytes::from_mib(mib), late);
        let outcome = run(&schedule, None);
        assert_eq!(sent_early(&outcome), SLOTS, "{operation:?}");
        let rest = Network::USUAL.rate.time_to_send(Bytes::new((64 << 20) - SLOTS));
        let beyond = outcome.completed() - LATE - rest;
        assert!(beyond < Time::from_us(60), "{operation:?}: {beyond}");

        assert_eq!(sent_early(&run(&schedule, Some(Time::ZERO))), 64 << 20, "{operation:?}");
    }
}

#[test]
fn what_fits_the_slots_waits_for_nobody() {
    let outcome = run(&one_late(Operation::Broadcast, Bytes::new(SLOTS), 1), None);
    assert_eq!(sent_early(&outcome), SLOTS);
    assert!(outcome.completed() < LATE + Time::from_us(50));
}

#[test]
fn a_send_that_does_not_fit_the_slots_waits_for_its_receive() {
    let transfer = |bytes: u64, receives: bool| {
        let (size, mut builder) = (Bytes::new(bytes), ScheduleBuilder::new(2));
        let [mut sender, mut receiver] = [(); 2].map(|()| Script::default());
        sender.add(Op::send(1, size, 7));
        let computed = receiver.add(Op::compute(LATE));
        if receives {
            receiver.add_after([computed], Op::receive(Some(0), size, Some(7)));
        }
        builder.assign(&[0], sender).unwrap();
        builder.assign(&[1], receiver).unwrap();
        run(&builder.build().unwrap(), None)
    };
    assert_eq!(transfer(SLOTS, true).completed(), LATE);
    let Network { rate, latency, .. } = Network::USUAL;
    let expected = LATE + latency * 2 + rate.time_to_send(Bytes::new(SLOTS + 1));
    assert_eq!(transfer(SLOTS + 1, true).completed(), expected);
    assert_eq!(transfer(SLOTS + 1, false).stuck, ["rank 0 waits in `send 8388609b` for rank 1"]);
}
