//! The `mrc` preset beside the findings of Araujo et al. (arXiv:2605.04333, section 5.2).
//!
//! Their testbeds are not described in enough detail to copy, so these fabrics are our own. A row
//! that allows any difference only sets the two figures side by side.

use std::path::Path;

use packetloom::Document;
use packetloom::fabric::Outcome;

use crate::simulate::complete;
use crate::{Result, Table};

const ANY: f64 = f64::INFINITY;
/// NICs of 400 Gb/s: one port for RoCE, and four planes for MRC.
const MRC: &str = "preset = 'mrc'\ntopology.planes = 4\ntopology.link_rate = '100Gbps'";
const ROCE: &str = "preset = 'roce'";

pub fn check(_: &Path, table: &mut Table) -> Result {
    table.case("two NICs of 800 Gb/s", line_rate);
    table.case("ring of 64 GPUs", ring);
    table.case("loss on every plane", loss);
    table.case("7-to-1 incast", incast);
    table.case("dead link", dead_link);
    Ok(())
}

/// Runs `keys` on a full leaf-spine of so many `leaves`, each with so many `hosts`.
fn run(transport: &str, (leaves, hosts): (u32, u32), keys: &str, seed: u64) -> Result<Outcome> {
    let text = format!(
        "{transport}\ntopology.kind = 'leaf-spine'\ntopology.leaves = {leaves}\n\
         topology.spines = {hosts}\ntopology.hosts_per_leaf = {hosts}\n{keys}"
    );
    complete(&Document::parse("mrc", &text)?, seed)
}

/// When the first job finished.
fn micros(outcome: &Outcome) -> f64 {
    outcome.jobs[0].finish.unwrap_or_default().as_us_f64()
}

/// One flow of 256 MiB from host 0 to the other leaf.
fn flow(transport: &str, faults: &str) -> Result<Outcome> {
    let job = "job = [{ hosts = [8, 0], pattern = 'incast', size = '256MiB' }]";
    run(transport, (2, 8), &format!("{job}\nfault = [{faults}]"), 1)
}

fn line_rate(table: &mut Table) -> Result {
    let time = micros(&flow(&MRC.replace("planes = 4", "planes = 8"), "")?);
    table.near("Gb/s", 770.0, 8.0 * f64::from(256u32 << 20) / time / 1000.0, 0.03);
    Ok(())
}

/// Every step of the ring crosses a spine.
fn ring(table: &mut Table) -> Result {
    let keys = "placement.policy = 'spread'\n\
        job = [{ collective = 'allreduce', algorithm = 'ring', channels = 1, size = '128MiB' }]";
    let at_line_rate = 2.0 * 63.0 / 64.0 * f64::from(128u32 << 20) / 50_000.0;
    let share = |transport: &str| -> Result<f64> {
        Ok(at_line_rate / micros(&run(transport, (4, 16), keys, 1)?))
    };
    let roce =
        |queue_pairs: u32| share(&format!("{ROCE}\nrouting.ecmp.queue_pairs = {queue_pairs}"));
    table.near("RoCE, 1 queue pair: share of line rate", 0.5, roce(1)?, ANY);
    let (sixteen, mrc) = (roce(16)?, share(MRC)?);
    table.between("RoCE, 16 queue pairs: share of line rate", 0.0..=mrc, sixteen);
    table.between("MRC, 1 queue pair: share of line rate", 0.85..=1.0, mrc);
    Ok(())
}

fn loss(table: &mut Table) -> Result {
    let clean = micros(&flow(MRC, "")?);
    for (loss, published, tolerance) in [(0.001, 1.0, 0.03), (0.01, 1.0 / 3.0, ANY)] {
        let on_plane = |leaf| format!("{{ link = ['host0', 'leaf{leaf}'], loss = {loss} }},");
        let time = micros(&flow(MRC, &String::from_iter((0..4).map(on_plane)))?);
        let measure = format!("{}% lost: share of the rate", 100.0 * loss);
        table.near(&measure, published, clean / time, tolerance);
    }
    Ok(())
}

/// The bystander goes between the same two leaves, and starts with the incast.
fn incast(table: &mut Table) -> Result {
    const SEEDS: u64 = 5;
    let bystander = "{ hosts = [7, 9], collective = 'sendrecv', size = '32MiB' }";
    let incast = "{ hosts = [8, 0, 1, 2, 3, 4, 5, 6], collective = 'gather', size = '128MiB' }";
    for (name, transport, published, tolerance) in
        [("DCQCN", ROCE, 0.75, ANY), ("MRC", MRC, 1.0, 0.01)]
    {
        let time = |jobs: String, seed| run(transport, (2, 8), &format!("job = [{jobs}]"), seed);
        let mut kept = 0.0;
        for seed in 1..=SEEDS {
            let alone = micros(&time(bystander.to_owned(), seed)?);
            kept += alone / micros(&time(format!("{bystander}, {incast}"), seed)?) / SEEDS as f64;
        }
        table.near(&format!("{name}: bystander's share of its rate"), published, kept, tolerance);
    }
    Ok(())
}

/// On one plane, so that an eighth of the flow's paths die.
fn dead_link(table: &mut Table) -> Result {
    let fault = "{ link = ['leaf1', 'spine3'], down = true, at = '1ms' }";
    let (healthy, struck) = (flow("preset = 'mrc'", "")?, flow("preset = 'mrc'", fault)?);
    table.between("packets lost", 1.0..=f64::INFINITY, struck.totals.drops as f64);
    table.between("µs added", 0.0..=100.0, micros(&struck) - micros(&healthy));
    table.equal("timeouts", 0, struck.totals.timeouts);
    Ok(())
}
