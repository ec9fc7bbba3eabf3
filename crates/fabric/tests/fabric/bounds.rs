//! A schedule's bound against closed forms, and against runs of random schedules.

use std::sync::Arc;

use packetloom_collectives::Operation::*;
use packetloom_collectives::algorithms::{Auto, Direct, HalvingDoubling, Hierarchical, Ring, Tree};
use packetloom_collectives::training::Training;
use packetloom_collectives::{
    Algorithm, Call, Layout, Library, Op, OpId, Schedule, ScheduleBuilder, Script,
};
use packetloom_fabric::{Job, Simulation, Status};
use packetloom_topology::{Builder, GpuId, Settings};
use packetloom_units::{Bytes, Time};

use crate::bench::*;
use crate::properties::Dice;

/// On a star of servers with so many GPUs and NICs.
fn simulation_of(schedule: &Schedule, gpus: u16, library: &Library) -> Simulation {
    let mut builder = Builder::new(&Settings::default());
    let switch = builder.add_switch("leaf0");
    for index in 0..schedule.ranks().div_ceil(gpus.into()).max(2) {
        let host = builder.add_host(format!("host{index}"), gpus.into(), gpus.into());
        (0..gpus).for_each(|nic| {
            builder.connect(builder.nic(host, nic.into()), switch, cable(Time::from_ns(100)))
        });
    }
    let mut setup = ideal(builder.build().unwrap());
    let workload = schedule.workload(&Layout::packed(schedule.ranks(), gpus), library).unwrap();
    setup.jobs.push(Job::new("job", (0..schedule.ranks()).map(GpuId).collect(), workload));
    setup.checked().unwrap()
}

fn small_model() -> Training {
    let mut training = Training::default();
    (training.layers, training.hidden, training.ffn) = (Some(4), Some(256), Some(256));
    (training.vocabulary, training.sequence) = (Some(128), Some(512));
    (training.forward, training.backward) = (Some(Time::from_us(100)), Some(Time::from_us(200)));
    training
}

#[test]
fn a_pipeline_is_bounded_by_its_bubble_and_its_transfers_for_any_number_of_iterations() {
    let mut training = small_model();
    (training.pp, training.microbatches) = (4, Some(1));
    // One microbatch passes four stages each way, and its 256 KiB cross three links each way.
    let once = Time::from_us(4 * 300) + PACKET * (6 * 64);
    for iterations in [1, 3, 1_000_000] {
        let schedule = training.schedule(None).unwrap().repeated(iterations);
        let bound = simulation_of(&schedule, 1, &Library::default()).bounds()[0];
        assert!((ratio(bound, once * u64::from(iterations)) - 1.0).abs() < 1e-6, "{bound}");
    }
    training.microbatches = Some(8);
    let simulation = simulation_of(&training.schedule(None).unwrap(), 1, &Library::default());
    assert!(simulation.bounds()[0] > Time::from_us((8 + 4 - 1) * 300));
    assert!(ratio(finish(&simulation.run(&on_threads(1)).unwrap()), simulation.bounds()[0]) < 1.02);
}

#[test]
fn messages_of_one_tag_that_go_back_and_forth_add_up() {
    let mut builder = ScheduleBuilder::new(2);
    for rank in 0..2 {
        let (mut script, mut last, bytes) = (Script::default(), None, Bytes::new(10 * MTU));
        for turn in 0..20 {
            let op = match turn % 2 == rank {
                true => Op::send(1 - rank, bytes, 0),
                false => Op::receive(Some(1 - rank), bytes, Some(0)),
            };
            last = Some(script.add_after(last, op));
        }
        builder.assign(&[rank], script).unwrap();
    }
    let bound = simulation_of(&builder.build().unwrap(), 1, &Library::default()).bounds()[0];
    assert!((ratio(bound, PACKET * 200) - 1.0).abs() < 1e-5, "{bound}");
}

#[test]
fn no_run_beats_its_bound() {
    let (mut complete, mut close) = (0, 0);
    for seed in 0..600 {
        let dice = &mut Dice::new(seed);
        let schedule = if seed % 6 == 0 { training(dice) } else { schedule(dice) };
        let schedule = schedule.repeated(dice.pick(&[1, 1, 2, 7])).scaled(dice.pick(&[1.0, 0.3]));
        let simulation = simulation_of(&schedule, dice.pick(&[1, 2, 4]), &library(dice));
        let outcome = simulation.run(&on_threads(1)).unwrap();
        // A wildcard may take the message that another receive needs.
        if outcome.status == Status::Complete {
            let (took, bound) = (finish(&outcome), simulation.bounds()[0]);
            assert!(took >= bound, "seed {seed} took {took}, and its bound is {bound}");
            complete += 1;
            close += u32::from(ratio(took, bound) < 1.1);
        }
    }
    assert!(complete > 500 && close > 150, "{complete} complete, {close} close to their bound");
}

/// Mostly without overheads, which would hide a bound that is too high.
fn library(dice: &mut Dice) -> Library {
    let algorithms: [Arc<dyn Algorithm>; 6] = [
        Arc::new(Auto::default()),
        Arc::new(Ring::default()),
        Arc::new(Tree::default()),
        Arc::new(Direct::default()),
        Arc::new(HalvingDoubling::default()),
        Arc::new(Hierarchical::default()),
    ];
    let mut library = Library::default();
    library.algorithm = algorithms[dice.below(6) as usize].clone();
    library.tuning.step_latency = Some(Time::from_ns(dice.pick(&[0, 0, 1])));
    library.tuning.launch_latency = Some(Time::ZERO);
    library.tuning.chunk = Bytes::from_kib(dice.pick(&[8, 512]));
    library
}

fn training(dice: &mut Dice) -> Schedule {
    let mut training = small_model();
    (training.tp, training.pp, training.ep) =
        (dice.pick(&[1, 2]), 1 + dice.below(4), dice.pick(&[1, 2]));
    (training.dp, training.microbatches) =
        (Some(training.ep * dice.pick(&[1, 2])), Some(1 + dice.below(4)));
    (training.experts, training.top_k) = (Some(training.ep), Some(1));
    (training.zero, training.expert_skew) = (dice.below(4) as u8, dice.pick(&[0.0, 2.0]));
    (training.overlap, training.tied) = (dice.0.chance(0.5), Some(dice.0.chance(0.5)));
    training.forward = Some(Time::from_us(dice.pick(&[1, 100])));
    training.schedule(None).unwrap()
}

/// A few scripts, each shared by `width` ranks. Their operations are drawn in one order for all,
/// so only a wildcard can make them stuck.
fn schedule(dice: &mut Dice) -> Schedule {
    let (count, width) = (2 + dice.below(3), dice.pick(&[1, 1, 2]));
    let mut builder = ScheduleBuilder::new(count * width);
    if dice.0.chance(0.3) {
        builder.rendezvous_above(Bytes::new(65_535));
    }
    let all = Vec::from_iter(0..count * width);
    let columns =
        (0..width).map(|first| Vec::from_iter((first..count * width).step_by(width as usize)));
    let groups = [vec![all.clone()], columns.collect(), all.chunks(3).map(Vec::from).collect()];
    let communicators = groups.map(|groups| builder.communicator("group", groups).unwrap());
    let mut scripts = vec![(Script::default(), Vec::<OpId>::new()); count as usize];
    let mut add = |dice: &mut Dice, index: u32, op: Op| {
        let (script, ops) = &mut scripts[index as usize];
        let later = script.add(if dice.0.chance(0.3) { op.on_stream(0) } else { op });
        match (ops.last(), dice.below(10)) {
            (None, _) | (_, 0) => {}
            (Some(&last), 1) => script.irequires(later, last),
            (_, 2) => script.requires(later, dice.pick(ops)),
            (Some(&last), _) => script.requires(later, last),
        }
        ops.push(later);
    };
    for _ in 0..1 + dice.below(16) {
        let (a, b) = (dice.below(count), dice.below(count));
        let bytes = Bytes::new(dice.pick(&[0, 1, 13, 60_000, 300_000]));
        match dice.below(5) {
            0 | 1 => {
                let time = Time::from_us(dice.pick(&[0, 3, 40]));
                add(dice, a, Op::compute(time));
            }
            2 | 3 => {
                let tag = dice.below(2).into();
                let from = (!dice.0.chance(0.05)).then_some(a * width);
                let wanted = (!dice.0.chance(0.05)).then_some(tag);
                add(dice, a, Op::send(b * width, bytes, tag));
                add(dice, b, Op::receive(from, bytes, wanted));
            }
            _ => {
                let operations = [
                    Allreduce,
                    Allgather,
                    ReduceScatter,
                    Alltoall,
                    Broadcast,
                    Reduce,
                    Gather,
                    Scatter,
                    Sendrecv,
                ];
                let (id, call) =
                    (dice.pick(&communicators), Call::new(dice.pick(&operations), bytes));
                (0..count).for_each(|index| add(dice, index, Op::collective(id, call)));
            }
        }
    }
    for (ranks, (script, _)) in all.chunks(width as usize).zip(scripts) {
        builder.assign(ranks, script).unwrap();
    }
    builder.build().unwrap()
}
