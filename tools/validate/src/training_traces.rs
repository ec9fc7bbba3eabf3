//! Public Chakra traces and SimAI workloads hold what `SOURCES.md` says that they hold, and run.

use std::collections::BTreeMap;
use std::path::Path;

use packetloom::Document;
use packetloom_formats::{TraceOptions, read_trace};

use crate::simulate::complete;
use crate::{Result, Table};

const MOST_GPUS: u32 = 128;

type Counts = BTreeMap<String, u64>;

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let data = folder.join("data");
    let sources = std::fs::read_to_string(data.join("SOURCES.md"))?;
    for entry in sources.split("\n- **").skip(1) {
        let name = entry.split("**").next().unwrap_or_default();
        let parse = match name.split('/').next() {
            Some("chakra") => chakra_counts,
            Some("simai-workload") => simai_counts,
            _ => continue,
        };
        table.case(name, |table| {
            let facts = entry.lines().find_map(|line| line.split_once("Facts: "));
            let stated =
                facts.and_then(|(_, facts)| parse(facts)).ok_or("its facts are unreadable")?;
            let trace = read_trace(&data.join(name), &TraceOptions::default())?.value;
            let agrees =
                |(key, count): &(&String, &u64)| trace.facts.get(*key).unwrap_or(&0) == *count;
            table.equal("counts that agree", stated.len(), stated.iter().filter(agrees).count());
            if trace.workload.ranks() <= MOST_GPUS {
                let outcome = complete(&shrunk(&data.join(name), trace.workload.ranks())?, 1)?;
                table.equal(
                    "flows unfinished, at 1/1,000 scale",
                    0,
                    outcome.totals.flows_unfinished,
                );
            }
            Ok(())
        });
    }
    Ok(())
}

/// A run of the trace on servers of 8 GPUs. One that leaves its size open fills two of them.
fn shrunk(trace: &Path, ranks: u32) -> Result<Document> {
    let mut document = Document::default();
    document.set_topology(&format!("star:hosts={}", ranks.div_ceil(8).max(2)))?;
    document.set_trace(&trace.to_string_lossy())?;
    document.set("server.gpus=8")?;
    document.set("scale=0.001")?;
    Ok(document)
}

fn number_before(text: &str, marker: &str) -> Option<u64> {
    text.split_once(marker)?.0.split_whitespace().next_back()?.parse().ok()
}

/// The comma-separated items between `opening` and `closing`.
fn list<'a>(text: &'a str, opening: &str, closing: char) -> Option<impl Iterator<Item = &'a str>> {
    Some(text.split_once(opening)?.1.split_once(closing)?.0.split(", "))
}

fn chakra_counts(facts: &str) -> Option<Counts> {
    // The older variant keeps its dependencies in the control field.
    let is_headerless = facts.contains("metadata ['']");
    let dependencies = if is_headerless { " ctrl deps" } else { " data deps" };
    let markers = [
        ("rank_files", " rank files"),
        ("nodes", " nodes ("),
        ("compute_us", " us;"),
        ("dependencies", dependencies),
    ];
    let mut counts = Counts::new();
    for (key, marker) in markers {
        counts.insert(key.into(), number_before(facts, marker)?);
    }
    for (opening, unit) in [(" nodes (", "nodes"), ("comm_size (", "bytes")] {
        for item in list(facts, opening, ')')? {
            let (kind, count) = item.split_once(": ")?;
            let kind = match kind.trim_start_matches("COLL/") {
                "COMP" => "compute".into(),
                "RECV" => "receive".into(),
                "no comm_type" => "launch".into(),
                other => other.to_lowercase().replace("all_", "all").replace("_all", "all"),
            };
            counts.insert(format!("{kind}_{unit}"), count.parse().ok()?);
        }
    }
    Some(counts)
}

fn simai_counts(facts: &str) -> Option<Counts> {
    let mut counts = Counts::new();
    counts.insert("rows".into(), number_before(facts, " rows (")?);
    counts.insert("compute_ns".into(), number_before(facts, " ns;")?);
    for item in list(facts, "count/bytes: ", ';')? {
        let (kind, amounts) = item.rsplit_once(' ')?;
        let (kind, (calls, bytes)) =
            (kind.to_lowercase().replace(' ', "_"), amounts.split_once('/')?);
        counts.insert(format!("{kind}_calls"), calls.parse().ok()?);
        counts.insert(format!("{kind}_bytes"), bytes.parse().ok()?);
    }
    Some(counts)
}
