//! MCCS's study of 768 GPUs, as its authors' simulator sets it up.

use std::fmt::Write;

use packetloom_replay::log::{JobLog, LoggedJob, Resource};
use packetloom_report::Study;
use packetloom_units::{Purpose, Random};

use super::{Design, Runner, list};
use crate::{Document, Result};

pub(super) const DESIGN: Design = Design {
    name: "mccs",
    question: "What do locality rings and pinned paths gain over random rings on 768 GPUs?",
    method: "Each cell replays 50 jobs of 16 or 32 GPUs at the flow level. They arrive 200 ms apart \
             on average, and each does 100 allreduces of 100 MB with no compute. There are 24 racks \
             of 32 GPUs and 16 spines at 200 Gb/s, and no scale-up links. Background traffic takes \
             1% to 50% of each link that a row names. That is the set-up of Wu et al. (SIGCOMM \
             2024), whose baseline has one random ring; it is drawn once a job here, and in each \
             iteration there. The figures are our own.",
    seeds: 5,
    takes_log: false,
    run,
};

const BASE: &str = "
topology = { kind = 'leaf-spine', leaves = 24, spines = 16, hosts_per_leaf = 32, link_rate = '200Gbps' }
placement.policy = 'as-logged'
replay.fidelity = 'flow'
replay.traffic = [{ comm_fraction = 1.0, collective = 'allreduce', algorithm = 'ring', size = '100MB' }]
";
const RACKS: u32 = 24;
const SPINES: u32 = 16;
const HOSTS_PER_RACK: u32 = 32;
const GPUS_PER_SERVER: u32 = 8;
const GBPS: f64 = 200.0;
/// The bytes of all a job's allreduces.
const WORK: f64 = 100.0 * 100e6;

const ONE_RING: &str = "replay.traffic.channels=1";
const RINGS: &str = "replay.traffic.channels=16";
const LOCALITY: &str = "mccs.rings=locality";
const COLUMNS: [(&str, &[&str]); 4] = [
    ("one random ring", &[ONE_RING]),
    ("16 random rings", &[RINGS]),
    ("16 locality rings", &[RINGS, LOCALITY]),
    ("and pinned paths", &[RINGS, LOCALITY, "mccs.flow_assignment=fair"]),
];

/// The links that background traffic takes a part of.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Background {
    None,
    Uplinks,
    All,
}

fn run(runner: &Runner, study: &mut Study) -> Result<()> {
    let backgrounds = [
        ("no background", Background::None),
        ("on uplinks", Background::Uplinks),
        ("on all links", Background::All),
    ];
    let rows =
        [("random", true), ("compact", false)].into_iter().flat_map(|(servers, is_random)| {
            backgrounds
                .map(|(name, background)| (format!("{servers}, {name}"), (is_random, background)))
        });
    let grid = runner.grid(
        &Vec::from_iter(rows),
        &COLUMNS,
        |&(is_random, background), settings, seed| {
            let document =
                Document::parse(DESIGN.name, &format!("{BASE}{}", faults(background, seed)))?;
            let summary = runner
                .replay(&runner.scenario(document, settings, seed)?, jobs(is_random, seed))?;
            Ok(vec![summary.mean_network_slowdown])
        },
    )?;
    let columns = COLUMNS.map(|column| column.0);
    let mut gains =
        grid.derived("The gain over one random ring", 2, &columns[1..], |_, column, runs| {
            Some(runs.figure(0, 0)? / runs.figure(column + 1, 0)?)
        });
    gains.is_one_measure = true;
    let whole =
        gains.rows.iter().map(|row| format!("{} ({})", row.label, gains.text(&row.cells[2])));
    study.findings.push(format!(
        "About 3.4 is reported of the authors' study. The whole gain here is: {}.",
        list(whole)
    ));
    study.tables =
        vec![gains, grid.table("The mean job's time, over that alone in one rack", 2, 0)];
    Ok(())
}

/// A job has whole servers of eight hosts, in a random rank order. Servers are taken in turn, so
/// that each is long free again when its turn comes.
fn jobs(is_random: bool, seed: u64) -> JobLog {
    let (mut random, mut arrival_s) = (Random::new(seed, Purpose::Traffic, u64::MAX), 0.0);
    let mut servers = Vec::from_iter(0..RACKS * HOSTS_PER_RACK / GPUS_PER_SERVER);
    if is_random {
        random.shuffle(&mut servers);
    }
    let mut servers = servers.into_iter().cycle();
    let jobs = (0..50).map(|index| {
        let gpus: u32 = 16 << random.below(2);
        arrival_s += random.exponential(0.2);
        let duration_s = 2.0 * WORK * f64::from(gpus - 1) / f64::from(gpus) / (GBPS * 1e9 / 8.0);
        let mut job = LoggedJob::new(format!("job{index}"), arrival_s, gpus, duration_s);
        let own = servers.by_ref().take((gpus / GPUS_PER_SERVER) as usize);
        let hosts = own.flat_map(|server| server * GPUS_PER_SERVER..(server + 1) * GPUS_PER_SERVER);
        job.hosts = hosts.map(|host| format!("host{host}")).collect();
        random.shuffle(&mut job.hosts);
        job
    });
    JobLog::new(jobs.collect(), Resource::Gpu)
}

/// Background traffic, as links that are slower by its share.
fn faults(background: Background, seed: u64) -> String {
    let (mut random, mut text) = (Random::new(seed, Purpose::Traffic, u64::MAX - 2), String::new());
    for rack in 0..RACKS {
        let spines = (0..SPINES).map(|spine| (Background::Uplinks, format!("spine{spine}")));
        let hosts = (0..HOSTS_PER_RACK)
            .map(|host| (Background::All, format!("host{}", rack * HOSTS_PER_RACK + host)));
        for (from, peer) in spines.chain(hosts) {
            let gbps = GBPS * (0.5 + 0.49 * random.unit());
            if background >= from {
                _ = writeln!(
                    text,
                    "[[fault]]\nlink = ['leaf{rack}', '{peer}']\nrate = '{gbps:.0}Gbps'"
                );
            }
        }
    }
    text
}
