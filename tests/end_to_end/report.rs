//! `packetloom report`.

use crate::sandbox::{SAMPLED, Sandbox, assert_mentions};

fn page(sandbox: &Sandbox, command: &str) -> String {
    sandbox.exits(0, &format!("{command} --out out"));
    assert_eq!(sandbox.exits(0, "report out").stdout, "out/report.html\n");
    sandbox.read("out/report.html")
}

#[test]
fn a_run_shows_its_findings_before_its_plots_and_needs_no_network() {
    let page = page(&Sandbox::new(), "run example:neighbours --set job.size=4MiB --explain");
    let parts = [
        "The fabric and its jobs",
        "shared with speech",
        "Load",
        "Queues",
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
        assert_mentions(&page, &["&lt;script&gt;"]);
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

#[test]
fn a_scaled_result_says_so_in_its_table_its_json_and_its_page() {
    let sandbox = Sandbox::new();
    sandbox
        .write_ideal_with("s.toml", "[[job]]\ngpus = 4\ncollective = 'allreduce'\nsize = '1MiB'");
    sandbox.write("j.csv", "name,arrival_s,gpus,duration_s\nonly,0,2,10\n");
    for (command, is_exact, has_page) in [
        ("run s.toml", true, true),
        ("run s.toml --dry-run", true, false),
        ("loads s.toml", false, true),
        ("collective allreduce s.toml -b 1M -e 1M", true, true),
        ("compare s.toml --vary nic.mtu=1KiB,4KiB", true, true),
        ("compare s.toml --command loads", false, true),
        ("replay j.csv --scenario ideal.toml --fidelity packet", true, true),
    ] {
        for (option, scale) in [("", 1.0), ("--scale 0.25", 0.25), ("--set scale=2.0", 2.0)] {
            let (command, is_scaled) = (format!("{command} {option}"), scale != 1.0);
            let result = sandbox.json(&command);
            assert_eq!(result["scale"], scale, "{command}");
            assert_eq!(result["approximate"], is_scaled || !is_exact, "{command}");
            let table = sandbox.exits(0, &command).stdout;
            for text in [table].into_iter().chain(has_page.then(|| page(&sandbox, &command))) {
                assert_eq!(text.contains(&format!("scaled by {scale}")), is_scaled, "{command}");
            }
        }
    }
}

#[test]
fn a_comparison_of_different_scales_says_that_the_work_differs() {
    let (sandbox, command) = (Sandbox::new(), "compare example:neighbours --vary scale=0.01,0.02");
    assert_mentions(&page(&sandbox, command), &["not the same work", "by 0.02 for scale=0.02"]);
    let result = sandbox.json(command);
    assert!(result["scale"].is_null());
    assert_eq!([0, 1].map(|row| &result["rows"][row]["scale"]), [0.01, 0.02]);
}

#[test]
fn a_summary_without_a_scale_or_a_gain_is_read_as_unscaled() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    page(&sandbox, "run ideal.toml --trace flows.csv --explain");
    let summary = sandbox.read("out/summary.json");
    let is_kept = |line: &&str| !["\"scale\"", "\"gain_ns\""].iter().any(|it| line.contains(it));
    sandbox.write("out/summary.json", String::from_iter(summary.lines().filter(is_kept)));
    sandbox.exits(0, "report out");
    assert!(!sandbox.read("out/report.html").contains("scaled"));
}

#[test]
fn a_page_opens_with_what_was_simulated_and_what_that_costs() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "topology = { kind = 'leaf-spine', leaves = 3, spines = 2, hosts_per_leaf = 4 }
        nic.congestion_control = 'dcqcn'
        job = [{ name = 'a', count = 2, gpus = 5, collective = 'allgather', size = '64KiB' }]
        fault = [{ link = ['leaf0', 'spine1'], rate = '100Gbps' }]",
    );
    for (command, level) in [("run s.toml", "<p>packet:"), ("loads s.toml", "<p>flow,")] {
        let page = page(&sandbox, command);
        let cost = sandbox.json(command)["cost"].as_f64().unwrap() as u64;
        let cost = format!("costs {},{:03} USD", cost / 1000, cost % 1000);
        let parts = [
            "leaf-spine: leaves 3, spines 2, hosts per leaf 4",
            "12 hosts, 12 NICs, 5 switches and 18 cables",
            "dcqcn congestion control",
            "a × 2: allgather of 64KiB, on 5 GPUs",
            "link leaf0 – spine1: rate 100Gbps, from the start",
            level,
            env!("CARGO_PKG_VERSION"),
            "3 × leaf",
            "2 × spine",
            "host4: a-0,",
            "host5: a-1,",
            "host10: free",
            "<h2>Findings",
            &cost,
        ];
        assert_mentions(&page, &parts);
        assert!(parts.map(|part| page.find(part)).is_sorted(), "{command}");
    }
}

#[test]
fn pages_of_many_runs_say_what_the_command_line_changed() {
    let sandbox = Sandbox::new();
    let varied = "example:placement --scale 0.02 --set topology.link_rate=123Gbps --vary seed=1,2";
    for command in ["compare", "search --minimize makespan_ns"] {
        assert_mentions(&page(&sandbox, &format!("{command} {varied}")), &["123Gbps", "allreduce"]);
    }
    let placed =
        "collective allreduce example:placement -e 4K --set placement.policy=random --seed 7";
    assert_mentions(&page(&sandbox, placed), &["random", "seed 7"]);
}

#[test]
fn pages_say_what_is_approximate_and_what_was_tried_in_vain() {
    let replays = "compare example:replay --command replay --set replay.fidelity=flow \
                   --set replay.acme.jobs=5 --vary placement.policy=first-fit,random";
    let search = "search example:placement --vary seed=1,2 --minimize cost --subject-to cost<=2";
    assert_mentions(&page(&Sandbox::new(), replays), &["Approximate:", "flow, which is", "queue"]);
    assert_mentions(&page(&Sandbox::new(), search), &["first combination", "allreduce", " GPUs"]);

    let sandbox = Sandbox::new();
    let cut = "--topology leaf-spine:leaves=2,spines=1,hosts_per_leaf=4 \
               --set fault.0={link=[leaf0,spine0],down=true,at=1us}";
    let stuck = sandbox.exits(3, &format!("collective allreduce {cut} --out stuck --json")).json();
    assert!(stuck["stuck"].is_string(), "{stuck}");
    sandbox.exits(0, "report stuck");
    assert_mentions(&sandbox.read("stuck/report.html"), &["The cause: "]);
}

#[test]
fn sums_a_placement_and_a_collective_have_their_sections() {
    let sandbox = Sandbox::new();
    let sums = "run ideal.toml --set job.collective=allreduce --set job.algorithm=in-network --set job.size=64KiB";
    assert_mentions(&page(&sandbox, sums), &["In-network aggregation", "<td>100.0%", "<h3>Slots"]);
    assert_mentions(
        &page(&sandbox, "place example:replay --gpus 16"),
        &["Its hosts are host[0-1]."],
    );
    assert_mentions(
        &page(&sandbox, "collective alltoall ideal.toml -b 4K -e 8K"),
        &["<td>8.000 KiB", "at 2 sizes", "Fabric", "Transport", "every packet is simulated"],
    );
}

#[test]
fn a_pipelines_timeline_adds_up_to_its_breakdown() {
    const TRAINING: &str = "run example:training --scale 0.001 --set job.training.layers=8 \
        --set job.training.tp=1 --set job.training.dp=1 --set job.iterations=2";
    let sandbox = Sandbox::new();
    for level in ["packet", "hybrid"] {
        let page = page(&sandbox, &format!("{TRAINING} {SAMPLED} --fidelity {level}"));
        assert_mentions(
            &page,
            &["tokens/s", "MFU", "Where the time went", "The pipeline of llama", "stage 3"],
        );
        let job = &sandbox.json(&format!("{TRAINING} {SAMPLED} --fidelity {level}"))["jobs"][0];
        let rows = sandbox.rows("out/stages.csv");
        let spans = |stage: &str, activities: &[&str]| -> Vec<[f64; 2]> {
            let own = rows.iter().filter(|row| {
                row["stage"].starts_with(stage) && activities.contains(&&*row["activity"])
            });
            own.map(|row| ["start_ns", "end_ns"].map(|column| row[column].parse().unwrap()))
                .collect()
        };
        let compute: f64 =
            spans("", &["forward", "backward", "compute"]).iter().map(|[from, to]| to - from).sum();
        assert!(
            (compute / 4.0 - job["breakdown_ns"]["compute"].as_f64().unwrap()).abs() < 1.0,
            "{level}"
        );
        // The last stage takes its eight microbatches forward and back by turns.
        assert_eq!([spans("3", &["forward"]).len(), spans("3", &["backward"]).len()], [8, 8]);
        let first = |activity| ["0", "1", "2", "3"].map(|stage| spans(stage, &[activity])[0][0]);
        assert!(first("forward").is_sorted() && first("backward").iter().rev().is_sorted());
    }
}
