//! What a search costs, against running everything.

use serde_json::Value;

use crate::contestant::Contestant;
use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench};

const SPACE: &str = "victim.toml --json --threads 1 --vary nic.congestion_control=none,dcqcn,hpcc \
    --vary switch.flow_control=pfc,credit --vary topology.link_rate=100Gbps,400Gbps \
    --vary topology.uplink_rate=100Gbps,200Gbps,400Gbps,800Gbps";
const FIELD: &str = "jobs.victim.finish_ns";

/// A space that is small enough to run whole as packets, in which the flow level is far out.
pub fn against_packets(bench: &Bench) -> Result<()> {
    let run = |words: String| {
        Contestant::new("", &bench.arguments.packetloom, &words).summary(bench.folder())
    };
    let (all_s, all) = run(format!("compare {SPACE} --metric {FIELD}"))?;
    let (search_s, search) = run(format!("search {SPACE} --minimize {FIELD}"))?;
    let rows = |result: &Value| result["rows"].as_array().cloned().unwrap_or_default();
    let (all, time) = (rows(&all), |row: &Value| row["metrics"][FIELD]["mean"].as_f64());
    let truth = |row: &Value| all.iter().find(|it| it["values"] == row["values"]).and_then(time);
    let best = all.iter().filter_map(time).fold(f64::MAX, f64::min);
    let hopes =
        rows(&search).into_iter().filter_map(|it| Some(truth(&it)? / it["screened"].as_f64()?));
    let confirmed = ["hybrid", "packet"].map(|level| search["evaluated"][level].as_f64());
    print_head(&[
        "Candidates",
        "Confirmed",
        "The screen's worst, ×",
        "The winner over the best, %",
        "All as packets, s",
        "Search, s",
        "Share, %",
    ]);
    let figures = [
        Some(confirmed.into_iter().flatten().sum()),
        hopes.reduce(f64::max),
        truth(&search["best"]).map(|winner| 100.0 * (winner / best - 1.0)),
        Some(all_s),
        Some(search_s),
        Some(100.0 * search_s / all_s),
    ];
    print_row(&[&all.len().to_string()], &figures);
    Ok(())
}
