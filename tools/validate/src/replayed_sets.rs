//! The slowdowns of `replay` and `place` against those of `run --explain`, on seeded sets of jobs that share links.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use packetloom::command::{self, Environment, PlaceOptions};
use packetloom::units::{Purpose, Random};
use packetloom::{Document, Registry, ReplayControl, ReplayPlan, Scenario};
use tempfile::NamedTempFile;

use crate::simulate::finishes;
use crate::{Result, Table};

const SETS: u64 = 50;
/// Of the slowest job of a set. The others have as many as take the same time alone.
const ITERATIONS: f64 = 25.0;
const HOSTS_PER_LEAF: usize = 12;

/// A fidelity, and the median and the 90th percentile of its errors that are allowed.
type Bound = (&'static str, f64, f64);
const FLOW: Bound = ("flow", 0.05, 0.12);
const HYBRID: Bound = ("hybrid", 0.03, 0.08);

const FABRICS: [(&str, &str, &[Bound]); 4] = [
    ("infiniband", "preset = 'infiniband'", &[FLOW, HYBRID]),
    ("roce", "preset = 'roce'", &[HYBRID]),
    ("ultra-ethernet", "preset = 'ultra-ethernet'", &[HYBRID]),
    ("adaptive", "preset = 'infiniband'\nrouting.balance = 'adaptive'", &[FLOW]),
];

/// A job's traffic keys, with those of `[job.training]` dotted.
type Keys = BTreeMap<&'static str, String>;

/// A job's arrival in seconds, its index and its duration.
type Row = (usize, usize, f64);

struct Job {
    hosts: Vec<usize>,
    keys: Keys,
}

struct Set {
    fabric: String,
    hosts: usize,
    jobs: Vec<Job>,
}

pub fn check(_: &Path, table: &mut Table) -> Result {
    for (name, fabric, bounds) in FABRICS {
        table.case(name, |table| {
            let mut errors = vec![[Vec::new(), Vec::new()]; bounds.len()];
            for seed in 1..=SETS {
                let set = Set::generate(fabric, seed)?;
                let (solos_s, slowdowns) = set.run()?;
                for ((fidelity, ..), errors) in bounds.iter().zip(&mut errors) {
                    let alone = set.alone(fidelity)?;
                    let mut together = vec![set.replay(&solos_s, &alone, fidelity)?];
                    // The run has jobs of one period in step, and `place` averages over their offsets.
                    if !has_one_period(seed) {
                        together.push(set.place(fidelity)?);
                    }
                    for (together, errors) in together.iter().zip(errors) {
                        let predicted =
                            together.iter().zip(&alone).map(|(it, alone)| Some((*it)? / alone));
                        errors.extend(
                            predicted
                                .zip(&slowdowns)
                                .filter_map(|(it, run)| Some((it? / run - 1.0).abs())),
                        );
                    }
                }
            }
            for (&bound, errors) in bounds.iter().zip(errors) {
                for (command, errors) in ["replay", "place"].into_iter().zip(errors) {
                    add_rows(table, command, bound, errors);
                }
            }
            Ok(())
        });
    }
    Ok(())
}

fn add_rows(
    table: &mut Table,
    command: &str,
    (fidelity, median, tail): Bound,
    mut errors: Vec<f64>,
) {
    errors.sort_by(f64::total_cmp);
    for (name, percent, most) in [("median", 50, median), ("90th percentile", 90, tail)] {
        let (row, error) = (
            format!("{command} at {fidelity}: {name} error, %"),
            errors[errors.len() * percent / 100],
        );
        table.between(&row, 0.0..=100.0 * most, 100.0 * error);
    }
}

fn has_one_period(seed: u64) -> bool {
    seed.is_multiple_of(3)
}

impl Set {
    /// Two to six jobs on two or three leaves. Of every six sets, one has copies of one job, and
    /// one has different collectives with one period.
    fn generate(fabric: &str, seed: u64) -> Result<Self> {
        let random = &mut Random::new(seed, Purpose::Traffic, 0);
        let (leaves, spines, rate) =
            (pick(random, &[2, 3]), pick(random, &[1, 2]), pick(random, &[100, 200]));
        let fabric = format!(
            "seed = {seed}\n{fabric}\ntopology = {{ kind = 'leaf-spine', leaves = {leaves}, \
             spines = {spines}, hosts_per_leaf = {HOSTS_PER_LEAF}, link_rate = '{rate}Gbps' }}\n"
        );
        let (mut set, mut taken) =
            (Self { fabric, hosts: leaves * HOSTS_PER_LEAF, jobs: Vec::new() }, vec![0; leaves]);
        let (are_copies, have_one_period) = (seed.is_multiple_of(6), seed % 6 == 3);
        let mut period_s = None;
        for _ in 0..2 + random.below(5) {
            let model = set.jobs.first().filter(|_| are_copies);
            let ranks = model.map_or(pick(random, &[2, 2, 3, 4]), |job| job.hosts.len());
            let first_leaf = random.below(leaves as u64) as usize;
            let hosts = (0..ranks).map(|rank| {
                let leaf = (first_leaf + rank * leaves.min(ranks) / ranks) % leaves;
                taken[leaf] += 1;
                leaf * HOSTS_PER_LEAF + taken[leaf] - 1
            });
            let mut job = Job { hosts: hosts.collect(), keys: Keys::new() };
            match (model, random.below(if have_one_period { 2 } else { 3 })) {
                (Some(model), _) => job.keys = model.keys.clone(),
                (None, 2) => job.keys = training(random, ranks, rate),
                (None, kind) => {
                    let (collective, algorithm) =
                        [("allreduce", "ring"), ("alltoall", "direct")][kind as usize];
                    job.keys.extend([
                        ("collective", collective.into()),
                        ("algorithm", algorithm.into()),
                    ]);
                    job.keys.insert("size", format!("{}KiB", 2048 + random.below(3072)));
                    let sending_s = set.time(&[(&job, 1)])?[0];
                    let own_s = sending_s / (0.15 + 0.45 * random.unit());
                    let period_s =
                        if have_one_period { *period_s.get_or_insert(own_s) } else { own_s };
                    job.keys.insert(
                        "compute",
                        format!("{:.0}ns", 1e9 * (period_s - sending_s).max(1e-6)),
                    );
                }
            }
            set.jobs.push(job);
        }
        Ok(set)
    }

    fn scenario(&self, jobs: &[(&Job, u32)]) -> Result<Document> {
        let mut text = self.fabric.clone();
        for (job, iterations) in jobs {
            writeln!(text, "[[job]]\nhosts = {:?}\niterations = {iterations}", job.hosts)?;
        }
        let mut document = Document::parse("a generated set", &text)?;
        for (index, (job, _)) in jobs.iter().enumerate() {
            job.keys.iter().try_for_each(|(key, value)| {
                document.set(&format!("job.job{index}.{key}={value}"))
            })?;
        }
        Ok(document)
    }

    /// The seconds that `jobs` take together, each for its iterations.
    fn time(&self, jobs: &[(&Job, u32)]) -> Result<Vec<f64>> {
        let document = self.scenario(jobs)?;
        finishes(&document, Scenario::resolve(&document, &Registry::default())?.seed())
    }

    /// Each job's time alone and its slowdown, at packet level.
    fn run(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        let alone = |job, iterations| Ok(self.time(&[(job, iterations)])?[0]);
        let periods_s = self.jobs.iter().map(|job| alone(job, 1)).collect::<Result<Vec<_>>>()?;
        let length_s = ITERATIONS * periods_s.iter().copied().fold(0.0, f64::max);
        let counts = periods_s.iter().map(|period_s| (length_s / period_s).round() as u32);
        let jobs = Vec::from_iter(self.jobs.iter().zip(counts));
        let solos_s =
            jobs.iter().map(|&(job, count)| alone(job, count)).collect::<Result<Vec<_>>>()?;
        let slowdowns =
            self.time(&jobs)?.iter().zip(&solos_s).map(|(all, solo)| all / solo).collect();
        Ok((solos_s, slowdowns))
    }

    /// A replay's slowdown includes what a job's place costs it, and `run`'s does not. This is
    /// each job's with no neighbours, to be divided out.
    fn alone(&self, fidelity: &str) -> Result<Vec<f64>> {
        let rows = (0..self.jobs.len()).map(|job| (100 * job, job, 1.0));
        Ok(self.replay_rows(&Vec::from_iter(rows), fidelity)?.into_iter().flatten().collect())
    }

    fn replay(&self, solos_s: &[f64], alone: &[f64], fidelity: &str) -> Result<Vec<Option<f64>>> {
        let rows = (0..self.jobs.len()).map(|job| (0, job, solos_s[job] / alone[job]));
        self.replay_rows(&Vec::from_iter(rows), fidelity)
    }

    fn replay_rows(&self, rows: &[Row], fidelity: &str) -> Result<Vec<Option<f64>>> {
        let (log, mut document) = (self.log(rows)?, self.cluster(fidelity)?);
        document.set("placement.policy=as-logged")?;
        document.set(&format!("replay.log={}", log.path().display()))?;
        let scenario = Scenario::resolve(&document, &Registry::default())?;
        let jobs = ReplayPlan::new(&scenario)?.run(&ReplayControl::default())?.summary.jobs;
        Ok(jobs.iter().map(|job| job.network_slowdown).collect())
    }

    /// What `place` predicts for one job, on the only hosts that are free, and for its neighbours.
    /// It gives hosts in ascending order, so the job is one that has them so.
    fn place(&self, fidelity: &str) -> Result<Vec<Option<f64>>> {
        let Some(placed) = self.jobs.iter().rposition(|job| job.hosts.is_sorted()) else {
            return Ok(Vec::new());
        };
        let (new, jobs) = (&self.jobs[placed], 0..self.jobs.len());
        let running = jobs.clone().filter(|&job| job != placed).map(|job| (0, job, 1.0));
        let log = self.log(&Vec::from_iter(running))?;
        let mut document = self.cluster(fidelity)?;
        for (key, value) in &new.keys {
            document.set(&format!("replay.traffic.0.{key}={value}"))?;
        }
        let others = (0..self.hosts).filter(|host| !new.hosts.contains(host));
        document.set(&format!("placement.occupied={:?}", Vec::from_iter(others)))?;
        let mut options = PlaceOptions::default();
        (options.gpus, options.running) =
            ((new.hosts.len() as u32).try_into().ok(), Some(log.path().into()));
        options.fidelity = Some(fidelity.into());
        let best = command::place(document, options, &Environment::default())?.best;
        let of_job = |job: usize| {
            let neighbour = best.neighbours.iter().find(|it| it.name == format!("job{job}"));
            if job == placed { Some(best.slowdown) } else { neighbour.map(|it| it.slowdown_after) }
        };
        Ok(jobs.map(of_job).collect())
    }

    fn cluster(&self, fidelity: &str) -> Result<Document> {
        let mut document = Document::parse("a generated set", &self.fabric)?;
        document.set(&format!("replay.fidelity={fidelity}"))?;
        Ok(document)
    }

    fn log(&self, rows: &[Row]) -> Result<NamedTempFile> {
        let columns =
            BTreeSet::from_iter(self.jobs.iter().flat_map(|job| job.keys.keys().copied()));
        let names = Vec::from_iter(columns.iter().map(|key| key.trim_start_matches("training.")));
        let mut log = format!("name,arrival_s,gpus,duration_s,hosts,{}\n", names.join(","));
        for &(arrival_s, index, duration_s) in rows {
            let Job { hosts, keys } = &self.jobs[index];
            let names = Vec::from_iter(hosts.iter().map(|host| format!("host{host}"))).join(" ");
            let cells = columns.iter().map(|key| keys.get(key).map_or("", String::as_str));
            let (gpus, cells) = (hosts.len(), Vec::from_iter(cells).join(","));
            writeln!(log, "job{index},{arrival_s},{gpus},{duration_s},{names},{cells}")?;
        }
        let file = NamedTempFile::new()?;
        std::fs::write(&file, log)?;
        Ok(file)
    }
}

/// A transformer of a few megabytes, whose gradients are reduced during the backward pass.
fn training(random: &mut Random, ranks: usize, gbps: u64) -> Keys {
    let forward_us = (200 + random.below(600)) * 100 / gbps;
    let keys = [
        ("training.layers", 4),
        ("training.hidden", 128),
        ("training.ffn", pick(random, &[256, 512])),
        ("training.heads", 4),
        ("training.kv_heads", 4),
        ("training.vocabulary", 1024),
        ("training.pp", if ranks == 4 { pick(random, &[1, 2]) } else { 1 }),
        ("training.zero", pick(random, &[0, 0, 1, 3])),
    ];
    let mut keys = Keys::from_iter(keys.map(|(key, value)| (key, value.to_string())));
    keys.extend([
        ("training.forward", format!("{forward_us}us")),
        ("training.bucket", "1MiB".into()),
    ]);
    keys
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.below(choices.len() as u64) as usize]
}
