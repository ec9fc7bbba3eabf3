//! Every host of a three-tier fat tree sends one flow, and receives one.

use std::fs;
use std::path::{Path, PathBuf};

use packetloom_units::{Purpose, Random};

use crate::contestant::{Contestant, Measurement};
use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench, rounds};

/// Each one's name, radix and size of flow.
pub const CASES: [(&str, u32, u64); 3] =
    [("perm_1024", 16, 2_000_000), ("perm_8192_200KB", 32, 200_000), ("perm_8192", 32, 2_000_000)];

/// What makes htsim run the set-up of `permutation.toml`.
const HTSIM_FLAGS: &str = "-linkspeed 100000 -hop_latency 1 -switch_latency 0 -mtu 4096 -q 2000 \
    -queue_type lossless_input -pfc_thresholds 12 15 -strat ecmp_host -paths 1 -end 3000";

pub fn measure(bench: &Bench) -> Result<()> {
    print_head(&["Case", "Run", "M hops/s", "M events/s", "MiB", "× baseline", "× one thread"]);
    for case in CASES.into_iter().filter(|case| bench.wants(case.0)) {
        let case = Permutation::new(bench, case)?;
        let mut contestants = case.ours();
        let baseline = contestants.len();
        contestants.extend(case.baselines());
        let all = rounds::run(bench, &contestants, bench.arguments.rounds)?;
        for (contestant, own) in contestants.iter().zip(&all) {
            let figures = [
                own.median(Measurement::hops_per_s),
                own.median(Measurement::events_per_s),
                own.median(|run| run.mebibytes),
                all.get(baseline).and_then(|other| own.ratio(other, Measurement::hops_per_s)),
                own.ratio(&all[0], Measurement::hops_per_s),
            ];
            print_row(&[case.name, &contestant.name], &figures);
        }
    }
    Ok(())
}

pub struct Permutation<'a> {
    bench: &'a Bench,
    name: &'static str,
    radix: u32,
    flow_bytes: u64,
    trace: PathBuf,
}

impl<'a> Permutation<'a> {
    /// Writes its trace, unless that is supplied.
    pub fn new(
        bench: &'a Bench,
        (name, radix, flow_bytes): (&'static str, u32, u64),
    ) -> Result<Self> {
        let supplied = bench.arguments.traces.as_deref();
        let folder = supplied.unwrap_or(bench.folder());
        let trace = std::path::absolute(folder.join(format!("{name}.cm")))?;
        let case = Self { bench, name, radix, flow_bytes, trace };
        if supplied.is_none() {
            fs::write(&case.trace, case.matrix())?;
        }
        Ok(case)
    }

    pub fn run_by(&self, name: &str, program: &Path, flags: &str) -> Contestant {
        let flags = format!("--set topology.radix={} {flags}", self.radix);
        Contestant::run_of(name, program, &self.bench.scenario("permutation"), &flags)
            .with("--trace", &self.trace)
    }

    /// The plain run on one thread comes first.
    fn ours(&self) -> Vec<Contestant> {
        let run = |name, flags| self.run_by(name, &self.bench.arguments.packetloom, flags);
        let mut all = vec![
            run("one thread", "--threads 1"),
            run("two threads", "--threads 2"),
            run("DCQCN, one thread", "--threads 1 --set nic.congestion_control=dcqcn"),
        ];
        if let [program, model] = &self.bench.arguments.custom_switch[..] {
            let flags = format!("--threads 1 --set switch.model={model}");
            all.push(self.run_by("custom switch, one thread", Path::new(program), &flags));
        }
        all
    }

    /// The yardstick runs on two threads as well, which shows what the machine's second core is worth.
    fn baselines(&self) -> Vec<Contestant> {
        let arguments = &self.bench.arguments;
        if let Some(program) = &arguments.yardstick {
            let on = |(name, threads)| {
                let words = format!("window {} {} 100 {threads}", self.radix, self.flow_bytes);
                Contestant::new(name, program, &words)
            };
            return [("yardstick", 1), ("yardstick, two threads", 2)].map(on).into();
        }
        let words = format!("-nodes {} {HTSIM_FLAGS}", self.hosts());
        let htsim = arguments.htsim.iter().map(|program| Contestant::new("htsim", program, &words));
        htsim.map(|htsim| htsim.with("-tm", &self.trace)).collect()
    }

    fn hosts(&self) -> u32 {
        self.radix.pow(3) / 4
    }

    fn matrix(&self) -> String {
        let mut hosts: Vec<u32> = (0..self.hosts()).collect();
        Random::new(1, Purpose::Traffic, 0).shuffle(&mut hosts);
        let pairs = hosts.iter().zip(hosts.iter().cycle().skip(1)).zip(1..);
        let line =
            |((src, dst), id)| format!("{src}->{dst} id {id} start 0 size {}\n", self.flow_bytes);
        format!("Nodes {0}\nConnections {0}\n", hosts.len()) + &pairs.map(line).collect::<String>()
    }
}
