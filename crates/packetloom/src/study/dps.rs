//! What placement gains for in-network aggregation as switch memory shrinks.

use packetloom_report::{JobSummary, Study};
use packetloom_units::{Purpose, Random};

use super::{Design, Runner, list};
use crate::{Result, command};

pub(super) const DESIGN: Design = Design {
    name: "dps",
    question: "What does placement gain for in-network aggregation as switch memory shrinks?",
    method: "Each cell is a run of example:aggregation, packet by packet: 34 jobs on 1,024 of 2,048 \
             hosts, each with one allreduce of 2 MiB. A row names the style and the slots of a \
             switch. On a fragmented cluster a third of the hosts are taken, at random. The rules \
             of `dps` and all figures are our own.",
    seeds: 1,
    takes_log: false,
    run,
};

const CLUSTERS: [(&str, bool); 4] =
    [("sharp", false), ("sharp", true), ("switchml", true), ("atp", true)];
const SLOTS: [u32; 4] = [1024, 256, 128, 32];
const POLICIES: [&str; 3] = ["dps", "first-fit", "random"];
const HOSTS: u32 = 2048;

fn run(runner: &Runner, study: &mut Study) -> Result<()> {
    let rows = CLUSTERS.iter().flat_map(|&(style, is_fragmented)| {
        let state = if is_fragmented { "fragmented" } else { "empty" };
        SLOTS.map(|slots| (format!("{state}, {style}, {slots}"), (style, is_fragmented, slots)))
    });
    let columns = POLICIES.map(|name| (name, name));
    let grid = runner.grid(
        &Vec::from_iter(rows),
        &columns,
        |&(style, is_fragmented, slots), policy, seed| {
            let mut random = Random::new(seed, Purpose::Placement, u64::MAX);
            let taken =
                Vec::from_iter((0..HOSTS).filter(|_| is_fragmented && random.chance(1.0 / 3.0)));
            let settings = [
                format!("aggregation.style={style}"),
                format!("aggregation.slots={slots}"),
                format!("placement.occupied={taken:?}"),
                format!("placement.policy={policy}"),
            ];
            let scenario = runner.scenario(
                command::open("example:aggregation")?,
                &settings.each_ref().map(String::as_str),
                seed,
            )?;
            let jobs = runner.run(&scenario)?.jobs;
            let sum =
                |value: fn(&JobSummary) -> Option<f64>| jobs.iter().filter_map(value).sum::<f64>();
            let summed = sum(|job| {
                Some(job.aggregation.as_ref()?.as_ref()?.aggregated_share * f64::from(job.gpus))
            });
            let time_us = sum(|job| Some(job.duration()?.as_us_f64())) / jobs.len() as f64;
            Ok(vec![time_us, 100.0 * summed / sum(|job| Some(job.gpus.into()))])
        },
    )?;
    let times = grid.table("The mean time of a job, µs", 0, 0);
    for (sign, word) in [(-1.0, "less"), (1.0, "more")] {
        let rows = times.rows.iter().filter_map(|row| {
            let change = sign * (row.cells[0].mean? / row.cells[1].mean? - 1.0);
            (change > 0.1).then(|| format!("{} ({:.0}%)", row.label, 100.0 * change))
        });
        study.findings.push(format!(
            "`dps` takes over a tenth {word} time than `first-fit` in: {}.",
            list(rows)
        ));
    }
    study.tables = vec![times, grid.table("The bytes that the switches summed, %", 0, 1)];
    Ok(())
}
