//! How long TorBinPack takes to place a job among 131,072 GPUs, and how a replay's cost grows with
//! its log.

use std::sync::Arc;
use std::time::Instant;

use packetloom::placement::policies::TorBinPack;
use packetloom::placement::{Cluster, JobId, Placer, Request};
use packetloom::units::{Purpose, Random};
use packetloom::{Document, Registry, ReplayControl, ReplayPlan, Result, Scenario};

const FABRICS: [&str; 2] =
    ["rail:servers=16384,radix=128", "leaf-spine:leaves=2048,spines=32,hosts_per_leaf=8"];
const PLACEMENTS: u32 = 3000;
const LOG_LENGTHS: [u32; 3] = [25_000, 50_000, 100_000];

fn main() -> Result<()> {
    FABRICS.into_iter().try_for_each(time_placement)?;
    LOG_LENGTHS.into_iter().try_for_each(time_replay)
}

/// Jobs of 1 to 1,024 GPUs come and go at random, and keep the cluster 90% full.
fn time_placement(fabric: &str) -> Result<()> {
    let scenario = scenario(fabric, &[])?;
    let topology = scenario.topology();
    let mut placer = Placer::new(Cluster::new(Arc::clone(topology)), &TorBinPack::default(), 1);
    let mut random = Random::new(1, Purpose::Traffic, 0);
    let (mut running, mut micros) = (Vec::new(), Vec::new());
    for id in (0..PLACEMENTS).map(JobId) {
        while placer.cluster().all_idle_gpus() < topology.gpu_count() / 10 {
            placer.release(running.swap_remove(random.below(running.len() as u64) as usize));
        }
        let request = Request::new(id, "job", 1 << random.below(11));
        let attempt = |_| {
            placer.release(id);
            let started = Instant::now();
            placer.place(request.clone()).expect("a tenth of the cluster is idle");
            started.elapsed().as_secs_f64() * 1e6
        };
        // The best of three leaves out the times that the process was not running.
        micros.push((0..3).map(attempt).fold(f64::INFINITY, f64::min));
        running.push(id);
    }
    micros.sort_by(f64::total_cmp);
    let (median, tail) = (micros[micros.len() / 2], micros[micros.len() * 99 / 100]);
    println!("torbinpack on {fabric}: median {median:.0} µs, p99 {tail:.0} µs");
    Ok(())
}

fn time_replay(jobs: u32) -> Result<()> {
    let length = format!("replay.acme.jobs={jobs}");
    let settings = ["replay.log=acme", &length, "replay.load=0.8", "replay.fidelity=flow"];
    let scenario = scenario("leaf-spine:leaves=128,spines=32,hosts_per_leaf=8", &settings)?;
    let seconds = ReplayPlan::new(&scenario)?.run(&ReplayControl::default())?.summary.engine.wall_s;
    let each = seconds * 1e6 / f64::from(jobs);
    println!("replay of {jobs} jobs on 8,192 GPUs: {seconds:.1} s, {each:.0} µs a job");
    Ok(())
}

fn scenario(fabric: &str, settings: &[&str]) -> Result<Scenario> {
    let mut document =
        Document::parse("benchmark", "server.gpus = 8\nplacement.policy = 'torbinpack'")?;
    document.set_topology(fabric)?;
    settings.iter().try_for_each(|setting| document.set(setting))?;
    Scenario::resolve(&document, &Registry::default())
}
