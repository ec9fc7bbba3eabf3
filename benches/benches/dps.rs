//! How long `dps` takes to place 1,024 workers among 16,384 hosts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use packetloom::placement::policies::Dps;
use packetloom::placement::{Cluster, Decision, JobId, Placer, Request};
use packetloom::topology::{Builder, Cable, HostId, Settings, SwitchId, Topology};
use packetloom::units::{Purpose, Random, Rate, Time};

const PODS: u32 = 16;
/// Of leaves in a pod, and of hosts under a leaf.
const WIDTH: u32 = 32;
const WORKERS: u32 = 1024;
const REPEATS: usize = 5;

fn main() {
    for (name, paths) in [("single-rooted tree", 1), ("three-tier Clos", WIDTH)] {
        let topology = Arc::new(three_tiers(paths));
        for jobs in [0, 64] {
            let mut placer = with_scattered_jobs(&topology, jobs);
            let mut times: Vec<Duration> = (0..REPEATS).map(|_| time(&mut placer)).collect();
            times.sort();
            println!("{name}, {jobs} jobs running: {:.1?}", times[REPEATS / 2]);
        }
    }
}

/// Each pod has `paths` spines, and each of those `paths` cores.
fn three_tiers(paths: u32) -> Topology {
    let cable = Cable::new(Rate::from_gbps(400), Time::from_us(1));
    let mut builder = Builder::new(&Settings::default());
    let leaves = builder.add_switches("leaf", PODS * WIDTH);
    let spines = builder.add_switches("spine", PODS * paths);
    let cores = builder.add_switches("core", paths * paths);
    for host in builder.add_hosts(PODS * WIDTH * WIDTH) {
        builder.connect(builder.nic(HostId(host), 0), SwitchId(leaves.start + host / WIDTH), cable);
    }
    for (index, spine) in (0..).zip(spines.map(SwitchId)) {
        let leaves = (0..WIDTH).map(|leaf| leaves.start + index / paths * WIDTH + leaf);
        let cores = (0..paths).map(|core| cores.start + index % paths * paths + core);
        leaves.chain(cores).for_each(|other| builder.connect(SwitchId(other), spine, cable));
    }
    builder.build().expect("the fabric to be valid")
}

/// Jobs of 128 random hosts each, whose trees leave few links free and no two roots alike.
fn with_scattered_jobs(topology: &Arc<Topology>, jobs: u32) -> Placer {
    let mut hosts: Vec<HostId> = (0..topology.host_count()).map(HostId).collect();
    Random::new(1, Purpose::Placement, 0).shuffle(&mut hosts);
    let mut placer = Placer::new(Cluster::new(topology.clone()), &Dps::default(), 1);
    for (id, hosts) in (0..jobs).zip(hosts.chunks(128)) {
        placer.pin(request(id, 128), hosts).expect("the hosts to be free");
    }
    placer
}

fn request(id: u32, gpus: u32) -> Request {
    let mut request = Request::new(JobId(id), "job", gpus);
    request.in_network = true;
    request
}

fn time(placer: &mut Placer) -> Duration {
    let started = Instant::now();
    assert!(matches!(placer.propose(&request(u32::MAX, WORKERS)), Decision::Place(_)));
    started.elapsed()
}
