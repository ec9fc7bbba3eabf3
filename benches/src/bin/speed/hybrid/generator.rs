//! Seeded scenarios in which jobs contend, each of some tens of millions of packet-hops.

use std::fmt::Write;

use packetloom_units::{Purpose, Random};

/// About so many MiB leave the NICs of one job, over all its iterations.
const MIB_OF_A_JOB: u64 = 24_000;

struct Dice(Random);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.below(choices.len() as u64) as usize]
    }
}

/// The scenario for `seed`. The presets take turns.
pub fn scenario(seed: u64) -> String {
    let dice = &mut Dice(Random::new(seed, Purpose::Traffic, 0));
    let preset = ["infiniband", "roce", "ultra-ethernet"][seed as usize % 3];
    let gpus_per_host = dice.pick(&[1, 1, 4]);
    let (topology, hosts) = match (gpus_per_host, dice.0.below(3)) {
        (1, 0) => ("kind = 'fat-tree', radix = 6".to_owned(), 54),
        _ => {
            let (leaves, spines) = (dice.pick(&[2, 3, 4]), dice.pick(&[1, 2, 4]));
            let per_leaf = if gpus_per_host > 1 { 3 } else { dice.pick(&[6, 8]) };
            let keys = format!("leaves = {leaves}, spines = {spines}, hosts_per_leaf = {per_leaf}");
            (format!("kind = 'leaf-spine', {keys}"), leaves * per_leaf)
        }
    };
    let policy = dice.pick(&["random", "spread"]);
    let mut text = format!(
        "seed = {seed}\npreset = '{preset}'\ntopology = {{ {topology} }}\n\
         server.gpus = {gpus_per_host}\nplacement.policy = '{policy}'\n"
    );
    if topology.contains("leaf-spine") && dice.0.chance(0.3) {
        let at = 5 + dice.0.below(40);
        let span = format!("at = '{at}ms', until = '{}ms'", at + 20 + dice.0.below(60));
        _ = writeln!(text, "fault = [{{ link = ['leaf1', 'spine0'], rate = '100Gbps', {span} }}]");
    }
    let jobs = dice.pick(&[1, 2, 2, 3]);
    for number in 0..jobs {
        let most: u64 = (hosts / jobs * gpus_per_host).min(16);
        let gpus = (1 << most.ilog2()) / if most >= 16 { dice.pick(&[1, 2]) } else { 1 };
        _ = write!(text, "\n[[job]]\nname = 'job{number}'\ngpus = {gpus}\n");
        text += &match dice.0.below(4) {
            0 => training(dice, gpus, gpus_per_host),
            _ => collective(dice, gpus, preset == "infiniband"),
        };
    }
    text
}

fn collective(dice: &mut Dice, gpus: u64, can_sum: bool) -> String {
    // Each with what all ranks together send, in quarters of the size.
    let choices = [
        ("allreduce", "ring", 8 * gpus),
        ("allreduce", "ring", 8 * gpus),
        ("allgather", "ring", 4 * gpus),
        ("allreduce", "tree", 8 * gpus),
        ("alltoall", "direct", 4 * gpus),
        ("gather", "direct", 4),
        ("allreduce", if can_sum { "in-network" } else { "hierarchical" }, 6 * gpus),
    ];
    let (collective, algorithm, quarters) = dice.pick(&choices);
    let iterations = 6 + dice.0.below(20);
    let mib = (4 * MIB_OF_A_JOB / quarters / iterations).min(1024);
    // At 400 Gb/s a MiB takes 21 µs. The compute is from half of the least transfer time to four times.
    let compute = 21 * mib * (2 + dice.0.below(15)) / 4;
    let skew = if collective == "alltoall" { dice.pick(&["", "skew = 0.5\n"]) } else { "" };
    format!(
        "collective = '{collective}'\nalgorithm = '{algorithm}'\nsize = '{mib}MiB'\n{skew}\
         compute = '{compute}us'\niterations = {iterations}\nstart = '{}us'\n",
        dice.0.below(3000)
    )
}

fn training(dice: &mut Dice, gpus: u64, gpus_per_host: u64) -> String {
    let layout = match dice.0.below(3) {
        0 => format!(
            "model = 'mixtral-8x7b', ffn = 2048, experts = 16, ep = {gpus}, zero = 1, microbatches = 2"
        ),
        1 => format!(
            "model = 'llama3-8b', tp = {}, pp = 2, zero = 1, microbatches = 4",
            gpus_per_host.min(gpus / 4)
        ),
        _ => format!(
            "model = 'llama3-8b', tp = {}, zero = 3, microbatches = 1",
            gpus_per_host.min(gpus / 2)
        ),
    };
    let model = "layers = 2, hidden = 2048, heads = 16, vocabulary = 8000, sequence = 4096";
    format!("iterations = {}\ntraining = {{ {layout}, {model} }}\n", 3 + dice.0.below(3))
}
