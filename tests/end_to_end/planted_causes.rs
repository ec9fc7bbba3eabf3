//! Plants one cause at a time in random scenarios. `--explain` must name it.
//!
//! `PLANTED_ROUNDS` asks for a larger sample, and `PLANTED_SEED` for another.

use std::collections::BTreeMap;

use packetloom::units::{Purpose, Random};
use serde_json::Value;

use crate::sandbox::{Printed, Sandbox, number};

const PRESETS: [&str; 3] = ["infiniband", "roce", "ultra-ethernet"];
/// A draw counts if the job takes this many times as long as without the cause.
const PLANTED: f64 = 1.2;
const MOST_DRAWS: usize = 200;

type Plant = fn(&mut Draw);

const PLANTS: [(&str, Plant); 21] = [
    ("fault", outage),
    ("slow-link", slow_link),
    ("loss", lossy_link),
    ("loss", short_queues),
    ("window", small_window),
    ("aggregation-slots", few_slots),
    ("aggregation-rate", slow_units),
    ("hash-collision", hashing),
    ("pauses", |draw| small_buffers(draw, "pfc")),
    ("credits", |draw| small_buffers(draw, "credit")),
    ("pauses", |draw| incast_next_door(draw, "pfc")),
    ("credits", |draw| incast_next_door(draw, "credit")),
    ("congestion-control", slow_recovery),
    ("congestion-control", timid_start),
    ("shared-link", neighbour),
    ("straggler", straggler),
    ("pipeline-bubble", pipeline),
    ("scale-up", slow_scale_up),
    ("latency", long_links),
    ("link", slow_fabric),
    ("compute", long_compute),
];

/// A scenario whose first job is the one to be explained.
struct Draw {
    random: Random,
    sandbox: Sandbox,
    has_compute: bool,
    /// The options of both runs, and then those that plant the cause.
    options: String,
    planted: String,
    /// The first job's keys, and the tables that plant the cause.
    job: String,
    tables: String,
    /// The first job's duration without the cause, in nanoseconds.
    usual: f64,
}

impl Draw {
    fn within(&mut self, least: u64, most: u64) -> u64 {
        least + self.random.below(most - least + 1)
    }

    fn between(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.random.unit())
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.below(items.len() as u64) as usize].clone()
    }

    fn set(&mut self, setting: &str) {
        self.options += &format!(" --set {setting}");
    }

    fn plant(&mut self, setting: &str) {
        self.planted += &format!(" --set {setting}");
    }

    /// Returns how many hosts it has.
    fn any_fabric(&mut self) -> u64 {
        let (leaves, spines, each) = (self.within(2, 4), self.within(2, 4), self.within(2, 4));
        match self.within(0, 4) {
            0 => self.options += &format!(" --topology star:hosts={}", leaves * each),
            1 => {
                self.options += " --topology fat-tree:radix=4";
                return 16;
            }
            _ => self.racks(leaves, spines.max(each), each),
        }
        leaves * each
    }

    fn racks(&mut self, leaves: u64, spines: u64, each: u64) {
        self.options += &format!(
            " --topology leaf-spine:leaves={leaves},spines={spines},hosts_per_leaf={each}"
        );
    }

    /// Some of the first `hosts`, in order, so that a ring leaves each rack once.
    fn some_of(&mut self, hosts: u64) -> Vec<u64> {
        let mut chosen = Vec::from_iter(0..hosts);
        self.random.shuffle(&mut chosen);
        chosen.truncate(self.within(2, hosts.min(6)) as usize);
        chosen.sort_unstable();
        chosen
    }

    fn collective_on(&mut self, hosts: &[u64], kinds: &[(&str, &str)]) {
        let (collective, algorithm) = self.pick(kinds);
        let (kib, iterations) = (self.within(1024, 3072), self.within(1, 2));
        let steps = self.pick(&["", "step_latency = '0us'", "step_latency = '1us'"]);
        self.job = format!(
            "hosts = {hosts:?}\ncollective = '{collective}'\nalgorithm = '{algorithm}'\n\
             size = '{kib}KiB'\niterations = {iterations}\n{steps}\n"
        );
    }

    fn any_job(&mut self) {
        let hosts = self.any_fabric();
        let hosts = self.some_of(hosts);
        let others = [("allreduce", "tree"), ("allreduce", "halving-doubling"), ALL_TO_ALL];
        self.collective_on(&hosts, &[&RINGS[..], &others].concat());
    }

    /// Gives the job its compute, and times it without the cause.
    fn settle(&mut self) {
        let usual = self.run("", "--out usual");
        self.usual = duration(&usual);
        if self.has_compute {
            let iterations = usual["iteration_ns"].as_array().unwrap().len();
            let each = (self.usual * self.between(0.5, 5.0) / iterations as f64).round();
            self.job += &format!("compute = '{each}ns'\n");
            self.usual += each * iterations as f64;
        }
    }

    /// The first job's results.
    fn run(&self, tables: &str, options: &str) -> Value {
        self.sandbox.write("s.toml", format!("[[job]]\nname = 'first'\n{}{tables}", self.job));
        let mut command =
            self.sandbox.command(&format!("run s.toml --json {} {options}", self.options));
        let printed = Printed::by(&mut command);
        assert!([0, 3].contains(&printed.status), "{}\n{}", self.describe(), printed.stderr);
        printed.json()["jobs"][0].take()
    }

    /// A fault on a random link that carries the job's data.
    fn fault(&mut self, keys: &str) {
        let mut links = self.sandbox.rows("usual/links.csv");
        links.retain(|link| link["payload_bytes"] != "0");
        let link = self.pick(&links);
        self.tables +=
            &format!("[[fault]]\nlink = ['{}', '{}']\n{keys}\n", link["from"], link["to"]);
    }

    /// A time in the run, or else its start.
    fn onset(&mut self) -> u64 {
        self.within(0, 1) * self.within(0, self.usual as u64)
    }

    fn describe(&self) -> String {
        format!("{}{}\n{}{}", self.options, self.planted, self.job, self.tables)
    }
}

const RINGS: [(&str, &str); 4] = [
    ("allreduce", "ring"),
    ("allgather", "ring"),
    ("reduce-scatter", "ring"),
    ("broadcast", "ring"),
];
const ALL_TO_ALL: (&str, &str) = ("alltoall", "direct");
const GATHER: (&str, &str) = ("gather", "direct");

fn duration(job: &Value) -> f64 {
    job["finish_ns"].as_f64().map_or(f64::INFINITY, |finish| finish - number(&job["start_ns"]))
}

fn outage(draw: &mut Draw) {
    draw.any_job();
    draw.settle();
    let at = draw.within(1, draw.usual as u64);
    let until = at + (draw.usual * draw.between(0.2, 5.0)) as u64;
    let end =
        draw.pick(&[String::new(), format!("until = '{until}ns'"), format!("until = '{until}ns'")]);
    draw.fault(&format!("down = true\nat = '{at}ns'\n{end}"));
}

fn slow_link(draw: &mut Draw) {
    draw.any_job();
    draw.settle();
    let (rate, at) = (draw.between(25.0, 250.0).round(), draw.onset());
    draw.fault(&format!("rate = '{rate}Gbps'\nat = '{at}ns'"));
}

fn lossy_link(draw: &mut Draw) {
    draw.any_job();
    draw.settle();
    let (loss, at) = (draw.between(0.005, 0.1), draw.onset());
    draw.fault(&format!("loss = {loss}\nat = '{at}ns'"));
}

/// A gather, whose senders meet in one queue.
fn converging_job(draw: &mut Draw) {
    let hosts = draw.any_fabric();
    let hosts = draw.some_of(hosts);
    draw.collective_on(&hosts, &[GATHER]);
}

fn short_queues(draw: &mut Draw) {
    converging_job(draw);
    draw.set("switch.flow_control=lossy");
    draw.settle();
    let kib = draw.within(9, 64);
    draw.plant(&format!("switch.lossy.queue={kib}KiB"));
}

fn small_window(draw: &mut Draw) {
    draw.any_job();
    draw.settle();
    let kib = draw.within(8, 128);
    draw.plant(&format!("nic.window={kib}KiB"));
}

fn summing_job(draw: &mut Draw) {
    let hosts = draw.any_fabric();
    let hosts = draw.some_of(hosts);
    draw.collective_on(&hosts, &[("allreduce", "in-network")]);
    let style = draw.pick(&["sharp", "switchml", "atp"]);
    draw.set(&format!("aggregation.style={style}"));
    draw.settle();
}

fn few_slots(draw: &mut Draw) {
    summing_job(draw);
    let (key, slots) = (draw.pick(&["slots", "slots_per_job"]), draw.within(2, 32));
    draw.plant(&format!("aggregation.{key}={slots}"));
}

fn slow_units(draw: &mut Draw) {
    summing_job(draw);
    let rate = draw.between(50.0, 600.0).round();
    draw.plant(&format!("aggregation.rate={rate}Gbps"));
}

/// A ring that changes racks at every step, on a fabric that has room for that.
fn hashing(draw: &mut Draw) {
    let (leaves, each) = (draw.within(2, 3), draw.within(2, 4));
    draw.racks(leaves, each, each);
    let hosts = Vec::from_iter((0..leaves * each).map(|rank| rank % leaves * each + rank / leaves));
    draw.collective_on(&hosts, &[RINGS[0], RINGS[1], ("sendrecv", "auto")]);
    draw.set("routing.balance=adaptive");
    draw.settle();
    draw.plant("routing.balance=ecmp");
}

fn small_buffers(draw: &mut Draw, flow_control: &str) {
    draw.set(&format!("switch.flow_control={flow_control}"));
    let kib = draw.within(9, 64);
    if flow_control == "credit" {
        draw.any_job();
        draw.settle();
        draw.plant(&format!("switch.credit.buffer={kib}KiB"));
    } else {
        // Only a queue sets off a pause, and only a long way back leaves the link idle after it.
        let (each, uplinks) = (draw.within(1, 4), draw.within(200, 350));
        draw.racks(2, each, each);
        let hosts = [draw.within(0, each - 1), each + draw.within(0, each - 1)];
        draw.collective_on(&hosts, &RINGS);
        draw.set(&format!("topology.uplink_rate={uplinks}Gbps"));
        draw.set("topology.link_latency=3us");
        draw.set("nic.congestion_control=none");
        draw.settle();
        draw.plant(&format!("switch.pfc={{pause_above={}KiB,resume_below=1KiB}}", kib / 4 + 4));
    }
}

/// The job shares an uplink with one sender of an incast, and has its receiver to itself.
fn incast_next_door(draw: &mut Draw, flow_control: &str) {
    let (each, kib) = (draw.within(5, 8), draw.within(50, 300));
    draw.racks(2, 1, each);
    draw.set(&format!("switch.flow_control={flow_control}"));
    draw.set(&format!("switch.pfc.pause_above={kib}KiB"));
    draw.set("nic.congestion_control=none");
    let mut far = Vec::from_iter(each..2 * each);
    draw.random.shuffle(&mut far);
    let (near, receiver) = (draw.within(1, each - 1), far.pop().unwrap());
    draw.collective_on(&[near, receiver], &[RINGS[3]]);
    draw.settle();
    far.push(0);
    // Each sender has enough to outlast the job's compute.
    let size = (draw.usual * 50.0) as u64 * 2;
    draw.tables += &format!("[[job]]\nhosts = {far:?}\ncollective = 'gather'\nsize = '{size}B'\n");
}

fn slow_recovery(draw: &mut Draw) {
    converging_job(draw);
    draw.set("switch.flow_control=pfc");
    draw.set("nic.congestion_control=none");
    draw.settle();
    let (cuts, rises) = (draw.within(1, 8), draw.within(200, 2000));
    draw.plant("nic.congestion_control=dcqcn");
    draw.plant("switch.ecn={min=10KB,max=50KB}");
    draw.plant(&format!("nic.dcqcn={{cnp_interval={cuts}us,increase_interval={rises}us}}"));
}

fn timid_start(draw: &mut Draw) {
    draw.any_job();
    draw.set("nic.congestion_control=nscc");
    draw.settle();
    let share = draw.between(0.05, 0.4);
    draw.plant(&format!("nic.nscc.max_window={share}"));
}

/// Every job has a host in each rack, and there is one spine.
fn neighbour(draw: &mut Draw) {
    let (leaves, each) = (draw.within(2, 3), draw.within(2, 4));
    draw.racks(leaves, 1, each);
    let seats = |seat| Vec::from_iter((0..leaves).map(|leaf| leaf * each + seat));
    let own = draw.within(0, each - 1);
    draw.collective_on(&seats(own), &RINGS);
    draw.settle();
    for seat in (0..each).filter(|&seat| seat != own) {
        let keys = draw.job.split_once('\n').unwrap().1;
        draw.tables += &format!("[[job]]\nhosts = {:?}\n{keys}", seats(seat));
    }
}

/// Each rank computes, and then sends to the next. Without compute, only the straggler has any.
fn straggler(draw: &mut Draw) {
    let hosts = draw.any_fabric();
    let hosts = draw.some_of(hosts);
    let (ranks, bytes) = (hosts.len() as u64, draw.within(200_000, 2_000_000));
    let usual = if draw.has_compute { draw.within(50_000, 500_000) } else { 0 };
    let (slow, more) =
        (draw.within(0, ranks - 1), draw.between(0.3, 3.0) * (usual + 40_000) as f64);
    for (file, more) in [("usual.goal", 0), ("slow.goal", more as u64)] {
        let rank = |rank| {
            let (work, next) = (usual + more * u64::from(rank == slow), (rank + 1) % ranks);
            let last = (rank + ranks - 1) % ranks;
            format!(
                "rank {rank} {{\nwork: calc {work}\nout: send {bytes}b to {next}\n\
                 out requires work\nrecv {bytes}b from {last}\n}}\n"
            )
        };
        let text = format!("num_ranks {ranks}\n{}", String::from_iter((0..ranks).map(rank)));
        draw.sandbox.write(file, text);
    }
    draw.job = format!("hosts = {hosts:?}\ntrace = 'usual.goal'\n");
    draw.usual = duration(&draw.run("", ""));
    draw.plant("job.first.trace=slow.goal");
}

/// Without the bubble, a stage would take only the time of its own microbatches.
fn pipeline(draw: &mut Draw) {
    let hosts = draw.any_fabric();
    let hosts = draw.some_of(hosts);
    let (stages, microbatches) = (hosts.len(), draw.within(1, 8));
    let forward = if draw.has_compute { draw.within(200, 2000) } else { draw.within(15, 50) };
    draw.job = format!(
        "hosts = {hosts:?}\ntraining = {{ pp = {stages}, microbatches = {microbatches}, \
         sequence = 32, forward = '{forward}us' }}\n"
    );
    draw.usual = (3000 * forward * microbatches) as f64;
}

fn slow_scale_up(draw: &mut Draw) {
    let (hosts, gpus) = (draw.within(1, 3), draw.pick(&[2, 4]));
    draw.options += &format!(" --topology star:hosts={hosts} --set server.gpus={gpus}");
    draw.collective_on(&Vec::from_iter(0..hosts), &[RINGS[0], RINGS[1], ALL_TO_ALL]);
    draw.settle();
    let rate = draw.between(20.0, 150.0).round();
    draw.plant(&format!("scale_up.rate={rate}Gbps"));
}

/// Messages so small that the buffers of any preset cover them.
fn long_links(draw: &mut Draw) {
    draw.any_job();
    let kib = draw.within(1, 128);
    draw.set(&format!("job.size={kib}KiB"));
    draw.settle();
    let latency = draw.within(3, 50);
    draw.plant(&format!("topology.link_latency={latency}us"));
}

fn ring(draw: &mut Draw) {
    let hosts = draw.any_fabric();
    let hosts = draw.some_of(hosts);
    draw.collective_on(&hosts, &RINGS);
    draw.settle();
}

fn slow_fabric(draw: &mut Draw) {
    ring(draw);
    let rate = draw.pick(&[10, 25, 40]);
    draw.plant(&format!("topology.link_rate={rate}Gbps"));
}

fn long_compute(draw: &mut Draw) {
    ring(draw);
    let compute = (draw.usual * draw.between(4.0, 40.0)).round();
    draw.plant(&format!("job.compute={compute}ns"));
}

/// The first draw in which the cause costs enough, and what `--explain` says of it.
fn planted(plant: Plant, preset: &str, has_compute: bool, seeds: &mut Random) -> (Draw, Value) {
    for _ in 0..MOST_DRAWS {
        let seed = seeds.below(1 << 32);
        let mut draw = Draw {
            random: Random::new(seed, Purpose::Faults, 0),
            sandbox: Sandbox::new(),
            has_compute,
            options: format!("--threads 1 --seed {seed} --set preset={preset}"),
            planted: String::new(),
            job: String::new(),
            tables: String::new(),
            usual: 0.0,
        };
        plant(&mut draw);
        if duration(&draw.run(&draw.tables, &draw.planted)) >= PLANTED * draw.usual {
            let job = draw.run(&draw.tables, &format!("{} --explain", draw.planted));
            return (draw, job);
        }
    }
    panic!("the cause costs too little in all of {MOST_DRAWS} draws");
}

#[test]
fn at_least_95_percent_are_named() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut seeds = Random::new(setting("PLANTED_SEED", 1), Purpose::Faults, 1);
    let mut counts: BTreeMap<&str, [u32; 2]> = BTreeMap::new();
    for _ in 0..setting("PLANTED_ROUNDS", 1) {
        for ((cause, plant), preset) in PLANTS.into_iter().flat_map(|it| PRESETS.map(|p| (it, p))) {
            for has_compute in [false, true] {
                let (draw, job) = planted(plant, preset, has_compute, &mut seeds);
                let (limit, [named, all]) = (&job["limited_by"], counts.entry(cause).or_default());
                (*named, *all) = (*named + u32::from(limit["cause"] == cause), *all + 1);
                if limit["cause"] != cause {
                    let times = format!("{} ns against {}", duration(&job), draw.usual);
                    println!("planted {cause} on {preset}: {times}, {limit}\n{}", draw.describe());
                }
            }
        }
    }
    let [named, all] = [0, 1].map(|column| counts.values().map(|row| row[column]).sum::<u32>());
    println!("named {named} of {all}: {counts:?}");
    assert!(100 * named >= 95 * all);
}
