//! `packetloom report`.

use crate::sandbox::{Sandbox, assert_mentions};

fn page(sandbox: &Sandbox, command: &str) -> String {
    sandbox.exits(0, &format!("{command} --out out"));
    assert_eq!(sandbox.exits(0, "report out").stdout, "out/report.html\n");
    sandbox.read("out/report.html")
}

#[test]
fn a_run_shows_its_findings_first_and_needs_no_network() {
    let page = page(&Sandbox::new(), "run example:neighbours --set job.size=4MiB --explain");
    let parts = [
        "shared with speech",
        "Load",
        "Queues",
        "Where each job sits",
        "Queues over time",
        "Messages",
    ];
    assert_mentions(&page, &parts);
    assert!(parts.map(|part| page.find(part)).is_sorted());
    assert_eq!(page.matches("<svg").count(), page.matches("Save SVG").count());
    assert_eq!(page.matches("http").count(), page.matches("xmlns=\"http").count());
}

#[test]
fn a_comparison_shows_its_ranking() {
    let command = "compare example:placement --set job.size=64KiB --vary placement.policy=random,first-fit --seeds 2";
    assert_mentions(
        &page(&Sandbox::new(), command),
        &["first-fit ranks first", "<svg", "baseline"],
    );
}

#[test]
fn names_stay_text() {
    const NAME: &str = "=1+</svg><script>alert(\"x\")</script>";
    let sandbox = Sandbox::with_flows([(0, 1, 100_000)]);
    sandbox.write_ideal_with("s.toml", &format!("[[job]]\nname = '{NAME}'\ntrace = 'flows.csv'"));
    for command in ["run s.toml --explain", "compare s.toml --vary 'job.name==<script>,b'"] {
        let page = page(&sandbox, command);
        assert_eq!(page.matches("<script>").count(), 1, "only the page's own script");
        assert_mentions(&page, &["&#60;script&#62;"]);
    }
    assert_eq!(sandbox.rows("out/compare.csv")[0]["job.name"], "'=<script>");
    assert_mentions(&page(&sandbox, "run s.toml"), &["<h3>Flows"]);
    assert_eq!(sandbox.rows("out/flows.csv")[0]["job"], format!("'{NAME}"));
}

#[test]
fn a_page_does_not_outlive_its_results() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    page(&sandbox, "run ideal.toml --trace flows.csv");
    sandbox.json("run ideal.toml --trace flows.csv --seed 2 --out out");
    assert!(!sandbox.path("out/report.html").exists());
}

#[test]
fn a_damaged_folder_is_refused_by_file_and_line() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    sandbox.refuses("report out", &["out/summary.json"]);
    page(&sandbox, "run ideal.toml --trace flows.csv");
    sandbox.write("out/links.csv", sandbox.read("out/links.csv").replacen(",4096,", ",4096,x", 1));
    sandbox.refuses("report out", &["out/links.csv", "line: 2"]);
    sandbox.write("out/summary.json", "{\"schema_version\": 99}");
    sandbox.refuses("report out", &["newer"]);
}

#[test]
fn a_replay_names_its_jobs_and_what_it_assumed() {
    let sandbox = Sandbox::new();
    sandbox.write("j.csv", "name,arrival_s,gpus,duration_s\nsmall,0,2,10\nlarge,1,6,900\n");
    let page = page(&sandbox, "replay j.csv --scenario ideal.toml --fidelity flow");
    assert_mentions(&page, &["this was assumed", "<td>large</td>", "When they ran"]);
    sandbox.exits(0, "report out/summary.json");
}
