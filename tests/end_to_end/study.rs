//! `packetloom study`. The longer studies are left to the manual's pages.

use crate::sandbox::{Sandbox, assert_mentions, number};

#[test]
fn a_study_needs_no_file_and_stores_its_tables_and_a_report() {
    let sandbox = Sandbox::new();
    let study = sandbox.json("study mccs --seeds 1 --out out");
    let gains = study["tables"][0]["rows"].as_array().unwrap();
    assert!(gains.iter().all(|row| number(&row["cells"][2]["mean"]) > 1.0), "{study}");
    assert_eq!(sandbox.rows("out/study.csv").len(), gains.len() * (3 + 4));
    assert_mentions(&sandbox.read("out/report.html"), &["<svg", "The gain over one random ring"]);
}

#[test]
fn studies_are_listed_and_bad_ones_refused() {
    let sandbox = Sandbox::new();
    let names = ["torbinpack", "placement-routing", "dps", "mccs", "zettafly"];
    assert_mentions(&sandbox.exits(0, "study").stdout, &names);
    sandbox.refuses("study torbinpak", &["`torbinpack`"]);
    sandbox.refuses("study dps --log jobs.csv", &["takes no log"]);
    sandbox.refuses("study torbinpack --log jobs.csv", &["jobs.csv"]);
}
