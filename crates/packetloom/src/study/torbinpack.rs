//! Where TorBinPack gains over Slurm's placement, and where `least-slowdown` gains over both.

use packetloom_replay::log::{JobLog, LoggedJob, Resource};
use packetloom_report::Study;
use packetloom_units::{Purpose, Random};

use super::grid::significant;
use super::{Design, Runner};
use crate::compare::JITTER;
use crate::{Document, Result};

pub(super) const DESIGN: Design = Design {
    name: "torbinpack",
    question: "Where does keeping jobs off each other's uplinks gain time?",
    method: "Each cell replays 200 jobs at the flow level, in FIFO order, on 16 racks of 8 servers \
             of 8 GPUs. Arrivals are Poisson, durations exponential with a mean of an hour, and \
             each seed draws its own. The base case has jobs of 1 to 16 servers, 2:1 at each ToR, \
             80% load, ECMP, and a hierarchical allreduce for 30% of an ideal iteration; each row \
             changes what it names. A given log gets four times the GPUs of its largest job, and \
             seeds delay its arrivals by up to 30 s. The rules of `torbinpack` and all figures are our own.",
    seeds: 8,
    takes_log: true,
    run,
};

const BASE: &str = "
topology = { kind = 'leaf-spine', leaves = 16, spines = 32, hosts_per_leaf = 8 }
server.gpus = 8
replay = { load = 0.8, fidelity = 'flow' }
";
const RING: &str = "replay.traffic=[{collective=allreduce,algorithm=hierarchical}]";
const SPRAY: &str = "routing.balance=spray";
const JOBS: u32 = 200;
const GPUS_PER_RACK: u32 = 64;

const POLICIES: [&str; 5] =
    ["slurm-tree", "torbinpack", "slurm-block", "first-fit", "least-slowdown"];

/// How many servers the jobs have.
#[derive(Clone, Copy)]
enum Sizes {
    UpTo(u64),
    PowersOfTwo,
    Logged,
}

#[rustfmt::skip]
const CASES: &[(&str, Sizes, &[&str])] = &[
    ("base", Sizes::UpTo(16), &[]),
    ("jobs up to half a rack", Sizes::UpTo(4), &[]),
    ("jobs up to 4 racks", Sizes::UpTo(32), &[]),
    ("powers of two", Sizes::PowersOfTwo, &[]),
    ("1:1", Sizes::UpTo(16), &["topology.spines=64"]),
    ("8:1", Sizes::UpTo(16), &["topology.spines=8"]),
    ("50% load", Sizes::UpTo(16), &["replay.load=0.5"]),
    ("95% load", Sizes::UpTo(16), &["replay.load=0.95"]),
    ("spraying", Sizes::UpTo(16), &[SPRAY]),
    ("spraying, 8:1", Sizes::UpTo(16), &[SPRAY, "topology.spines=8"]),
    ("spraying, 8:1, racks of 6, powers of two", Sizes::PowersOfTwo, &[SPRAY, "topology.spines=6", "topology.hosts_per_leaf=6", "topology.leaves=21"]),
    ("spraying, all-to-all", Sizes::UpTo(16), &[SPRAY, "replay.traffic=[{collective=alltoall,algorithm=direct}]"]),
    ("the log", Sizes::Logged, &[]),
    ("the log, spraying, 8:1", Sizes::Logged, &[SPRAY, "topology.spines=8"]),
];

fn run(runner: &Runner, study: &mut Study) -> Result<()> {
    let cases =
        CASES.iter().filter(|case| runner.log.is_some() || !matches!(case.1, Sizes::Logged));
    let cases =
        Vec::from_iter(cases.map(|&(name, sizes, settings)| (name.to_owned(), (sizes, settings))));
    let grid = runner.grid(
        &cases,
        &POLICIES.map(|name| (name, name)),
        |&(sizes, settings), policy, seed| {
            let mut document = Document::parse(DESIGN.name, BASE)?;
            let log = match (sizes, runner.log) {
                (Sizes::Logged, Some(log)) => {
                    let per_unit = if log.resource == Resource::Node { 8 } else { 1 };
                    let largest =
                        log.jobs.iter().map(|job| job.size.saturating_mul(per_unit)).max();
                    let racks = largest.unwrap_or(0).div_ceil(GPUS_PER_RACK / 4).max(4);
                    document.set(&format!("topology.leaves={racks}"))?;
                    document.set(JITTER)?;
                    log.clone()
                }
                _ => generated(sizes, seed),
            };
            let policy = format!("placement.policy={policy}");
            let scenario =
                runner.scenario(document, &[&[RING, &policy], settings].concat(), seed)?;
            let summary = runner.replay(&scenario, log)?;
            Ok(vec![
                100.0 * (summary.gpu_weighted_network_slowdown - 1.0),
                summary.mean_jct_s / 3600.0,
            ])
        },
    )?;

    let last = POLICIES.len() - 1;
    let best_others = Vec::from_iter((0..cases.len()).map(|row| grid.least(row, 0..last, 0)));
    let columns = ["torbinpack − slurm-tree", "least-slowdown − the best other"];
    let title = "Differences in GPU-hours lost, paired by seed, % of the ideal GPU-hours";
    let differences = grid.derived(title, 2, &columns, |row, column, runs| {
        let [own, other] = [[1, 0], [last, best_others[row]]][column];
        Some(runs.figure(own, 0)? - runs.figure(other, 0)?)
    });
    for (column, (policy, rival)) in
        [("torbinpack", "`slurm-tree`"), ("least-slowdown", "the best other policy")]
            .iter()
            .enumerate()
    {
        for (sign, verb) in [(-1.0, "fewer"), (1.0, "more")] {
            let rows = significant(&differences, column, sign);
            study.findings.push(format!(
                "`{policy}` loses significantly {verb} GPU-hours than {rival} in: {rows}."
            ));
        }
    }
    let delays =
        grid.derived("", 2, &[""], |_, _, runs| Some(runs.figure(last, 1)? - runs.figure(0, 1)?));
    for (sign, word) in [(-1.0, "sooner"), (1.0, "later")] {
        let rows = significant(&delays, 0, sign);
        study.findings.push(format!("Under `least-slowdown` jobs finish significantly {word} than under `slurm-tree`, in hours, in: {rows}."));
    }
    let lost = grid.table("GPU-hours lost to the network, % of the ideal GPU-hours", 1, 0);
    study.tables =
        vec![lost, differences, grid.table("Mean time from arrival to finish, hours", 2, 1)];
    Ok(())
}

/// Its arrivals are stretched to the load that the scenario asks for.
fn generated(sizes: Sizes, seed: u64) -> JobLog {
    let (mut random, mut arrival_s) = (Random::new(seed, Purpose::Traffic, u64::MAX), 0.0);
    let jobs = (0..JOBS).map(|index| {
        arrival_s += random.exponential(1.0);
        let servers = match sizes {
            Sizes::UpTo(most) => 1 + random.below(most),
            _ => 1 << random.below(6),
        };
        LoggedJob::new(
            format!("job{index}"),
            arrival_s,
            8 * servers as u32,
            1.0 + random.exponential(3599.0),
        )
    });
    JobLog::new(jobs.collect(), Resource::Gpu)
}
