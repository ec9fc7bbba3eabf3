//! Placement crossed with routing and topology, by link loads.

use packetloom_report::Study;

use super::grid::significant;
use super::{Design, Runner, list};
use crate::{Plan, Result, command};

pub(super) const DESIGN: Design = Design {
    name: "placement-routing",
    question: "Does placement matter under optimal routing, and does the best placement depend on the routing?",
    method: "The jobs of example:crossing take 192 hosts of 250 or 256: eight all-to-alls and four \
             ring allreduces. At a load of 1 or below, only the NICs limit them. The fabrics are \
             not of equal cost, so compare within one. The questions are those of Van Poucke et al. \
             (NAIC 2025); the model, the jobs and all figures are our own.",
    seeds: 3,
    takes_log: false,
    run,
};

const TOPOLOGIES: [(&str, &str); 4] = [
    ("fat tree, 2.5:1", "fat-tree:radix=10,oversubscription=2.5"),
    ("Dragonfly+", "dragonfly-plus:radix=8,groups=16"),
    ("Slim Fly", "slimfly:q=5,hosts_per_router=5"),
    ("Zettafly", "zettafly:radix=8,regions=4"),
];
const ROUTINGS: [(&str, &[&str]); 4] = [
    ("ECMP", &["routing.balance=ecmp"]),
    ("even split", &["routing.balance=spray"]),
    ("Valiant", &["routing.balance=spray", "routing.paths=valiant"]),
    ("optimal", &["routing.balance=optimal"]),
];
const POLICIES: [(&str, &str); 4] = [
    ("random", "random"),
    ("first-fit", "first-fit"),
    ("torbinpack", "torbinpack"),
    ("best found", "optimal"),
];

fn run(runner: &Runner, study: &mut Study) -> Result<()> {
    let rows = TOPOLOGIES.iter().flat_map(|&(fabric, topology)| {
        ROUTINGS.map(|(routing, settings)| (format!("{fabric}, {routing}"), (topology, settings)))
    });
    let grid =
        runner.grid(&Vec::from_iter(rows), &POLICIES, |&(topology, settings), policy, seed| {
            let (mut document, policy) =
                (command::open("example:crossing")?, format!("placement.policy={policy}"));
            document.set_topology(topology)?;
            let scenario = runner.scenario(document, &[settings, &[&policy]].concat(), seed)?;
            Ok(vec![Plan::new(&scenario)?.loads()?.summary.uplinks.max])
        })?;
    let loads = grid.table("The highest load on a link between switches", 2, 0);
    let optimal = loads.rows.iter().skip(ROUTINGS.len() - 1).step_by(ROUTINGS.len());
    let ratios = optimal.zip(TOPOLOGIES).filter_map(|(row, (fabric, _))| {
        Some(format!("{fabric} {:.2}", row.cells[0].mean? / row.cells[3].mean?))
    });
    study.findings.push(format!(
        "Under optimal routing, `random`'s load over the best found is: {}.",
        list(ratios)
    ));
    let differences =
        grid.derived("", 2, &[""], |_, _, runs| Some(runs.figure(2, 0)? - runs.figure(0, 0)?));
    for (sign, word) in [(-1.0, "lower"), (1.0, "higher")] {
        let rows = significant(&differences, 0, sign);
        study.findings.push(format!(
            "Packing with `torbinpack` gives a significantly {word} load than `random` on: {rows}."
        ));
    }
    study.tables = vec![loads];
    Ok(())
}
