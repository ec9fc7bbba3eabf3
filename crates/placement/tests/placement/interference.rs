use packetloom_collectives::Operation;
use packetloom_flow::{Demand, FlowModel, Footprint};
use packetloom_placement::interference::{Pace, Sender, cycles};
use packetloom_topology::GpuId;
use packetloom_units::{Purpose, Random};

use crate::{collective, leaf_spine};

fn footprint(model: &FlowModel, operation: Operation, gpus: &[GpuId]) -> Footprint {
    let demand = Demand::of(collective(operation, gpus.len() as u32));
    model.footprint(&model.traffic(&demand, gpus).unwrap())
}

/// The slowdowns of `count` rings on one uplink, each with the pace that its sending time gives.
fn on_one_uplink(count: u32, pace: impl Fn(f64) -> Pace) -> Vec<f64> {
    let model = FlowModel::with_ecmp(leaf_spine(2, 1, 8, 1), 1);
    let ring = |job| footprint(&model, Operation::Allreduce, &[GpuId(job), GpuId(8 + job)]);
    let rings = Vec::from_iter((0..count).map(ring));
    let jobs = Vec::from_iter(rings.iter().map(|it| Sender::new(it, pace(it.alone_s), 0.0)));
    cycles(&model, &jobs, 400).iter().map(|cycle| cycle.period_s / jobs[0].pace.ideal_s).collect()
}

#[test]
fn jobs_of_different_periods_meet_as_mean_value_analysis_says() {
    for share in [0.1, 0.3, 0.6] {
        let mut queue = 0.0;
        for count in 1..=8 {
            let response = share * (1.0 + queue);
            let expected = 1.0 - share + response;
            queue = f64::from(count) * response / expected;
            let found = on_one_uplink(count, |sending_s| Pace::of_fraction(share, sending_s));
            let mean = found.iter().sum::<f64>() / f64::from(count);
            assert!((mean / expected - 1.0).abs() < 0.03, "{share}: {found:?} for {expected}");
        }
    }
}

#[test]
fn jobs_of_one_stated_period_that_start_together_always_meet() {
    let stated = |sending_s| {
        let mut pace = Pace::of_fraction(0.3, sending_s);
        pace.is_stated = true;
        pace
    };
    on_one_uplink(4, stated).into_iter().for_each(|found| crate::assert_near(found, 1.9));
}

#[test]
fn jobs_that_never_compute_get_max_min_fair_rates() {
    let mut random = Random::new(5, Purpose::Traffic, 0);
    for seed in 0..50 {
        let model = FlowModel::with_ecmp(leaf_spine(4, 2, 4, 1), seed);
        let mut gpus = Vec::from_iter((0..16).map(GpuId));
        random.shuffle(&mut gpus);
        let operations = [Operation::Allreduce, Operation::Alltoall].into_iter().cycle();
        let jobs = gpus.chunks(4).zip(operations).map(|(gpus, it)| footprint(&model, it, gpus));
        let jobs = Vec::from_iter(jobs);
        let senders =
            jobs.iter().map(|it| Sender::new(it, Pace::of_fraction(1.0, it.alone_s), 0.0));
        let found = cycles(&model, &Vec::from_iter(senders), 6);
        for (cycle, fair_s) in found.iter().zip(model.contended_seconds(&Vec::from_iter(&jobs))) {
            crate::assert_near(cycle.period_s, fair_s);
        }
    }
}
