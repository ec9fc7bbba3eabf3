//! Inspecting, importing and exporting fabrics.

use crate::sandbox::{Sandbox, assert_mentions, repository};

fn with_example(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(name, std::fs::read(repository().join("topologies").join(name)).unwrap());
    sandbox
}

#[test]
fn an_export_is_a_topology_and_never_replaces_an_input() {
    let sandbox = Sandbox::new();
    let generated = sandbox.json("inspect torus:shape=5x3 --ns3 edges.txt --svg a.svg --dot a.dot");
    let imported = sandbox.json("inspect edges.txt");
    for field in ["hosts", "switches", "cables", "diameter", "cost"] {
        assert_eq!(generated[field], imported[field], "{field}");
    }
    assert_eq!([&generated["deadlock_free"], &imported["deadlock_free"]], [true, false]);
    assert!(
        sandbox.read("a.svg").starts_with("<svg") && sandbox.read("a.dot").starts_with("graph")
    );
    sandbox.refuses("inspect edges.txt --ns3 ./edges.txt", &["would replace"]);
    sandbox.refuses("inspect star --svg absent/a.svg", &["cannot write"]);
}

#[test]
fn names_stay_text_in_drawings() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.csv", "host,pod,rack\n\"a\"\"<script>\\\",west,<script>\nb,west,r2\n");
    sandbox.json("inspect hosts.csv --svg a.svg --dot a.dot");
    assert!(sandbox.read("a.dot").contains(r#"[label="a\"<script>\\","#));
    assert!(!sandbox.read("a.svg").contains("<script"));
}

#[test]
fn impossible_parameters_are_refused_with_the_nearest_that_work() {
    let sandbox = with_example("two-pods.conf");
    sandbox.refuses("inspect zettafly:radix=8,regions=30", &["`regions` is 30", "works is 17"]);
    sandbox.refuses("inspect slimfly:q=10", &["9 and 11"]);
    sandbox.refuses("inspect torus:shape=4by4", &["4x4x8"]);
    sandbox.refuses("inspect two-pods.conf --set topology.uplinks=0", &["at least 1"]);
}

#[test]
fn an_allreduce_completes_on_every_kind_of_import_and_says_what_was_assumed() {
    let files = [
        ("infiniband.txt", 5),
        ("simai-rails.txt", 12),
        ("two-pods.conf", 28),
        ("host-locations.csv", 6),
    ];
    for (file, gpus) in files {
        let sandbox = with_example(file);
        sandbox.write_ideal_with(
            "job.toml",
            &format!("[[job]]\ngpus = {gpus}\ncollective = 'allreduce'\nsize = '64KiB'"),
        );
        let printed = sandbox.exits(0, &format!("run job.toml --topology {file}"));
        assert_eq!(printed.stderr.contains("The file has no"), file != "simai-rails.txt");
    }
}

#[test]
fn an_operators_hierarchy_steers_placement() {
    let sandbox = Sandbox::new();
    sandbox.write("site.conf", "SwitchName=a Nodes=host[0-4]\nSwitchName=b Nodes=host[5,9,12]\nSwitchName=top Switches=a,b");
    sandbox.write_ideal_with(
        "job.toml",
        "[placement]\npolicy = 'slurm-tree'\ndomains = 'site.conf'\n[[job]]\ngpus = 3\npattern = 'shift'\nsize = '1KiB'",
    );
    let printed = sandbox.exits(0, "run job.toml --json");
    assert_eq!(printed.json()["jobs"][0]["hosts"], serde_json::json!([5, 9, 12]));
    assert_mentions(&printed.stderr, &["8 of the topology's hosts are not listed"]);
    sandbox.write("site.conf", "SwitchName=a Nodes=gpu[0-4]");
    sandbox.refuses("run job.toml", &["site.conf", "gpu0", "host0"]);
}

#[test]
fn a_shift_sends_round_the_end() {
    let sandbox = Sandbox::new();
    sandbox.write_ideal_with(
        "job.toml",
        "[[job]]\ngpus = 3\npattern = 'shift'\noffset = 5\nsize = '1KiB'",
    );
    sandbox.exits(0, "run job.toml --out out");
    let pairs: Vec<_> =
        sandbox.rows("out/flows.csv").iter().map(|row| row["src"].clone() + &row["dst"]).collect();
    assert_eq!(pairs, ["02", "10", "21"]);
    sandbox.refuses("run job.toml --set job.offset=6", &["send to itself"]);
}
