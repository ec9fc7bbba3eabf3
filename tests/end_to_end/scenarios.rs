//! Reading scenarios: what is accepted, and how a mistake is shown.

use packetloom::topology::{Settings, Topology, TopologyError, TopologyModel, kinds};
use packetloom::{Document, Registry, Scenario};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_mentions, number, repository};

const TWO_JOBS: &str = "
[[job]]
name = 'a'
collective = 'allreduce'
gpus = 2

[[job]]
name = 'b'
collective = 'alltoall'
gpus = 2
";

fn resolved(text: &str, options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", text);
    sandbox.json(&format!("inspect s.toml {options}"))["scenario"].take()
}

#[test]
fn a_mistake_is_shown_with_its_line_and_a_fix() {
    let cases: [(&str, &[&str]); 16] = [
        ("[nic]\n\nmtu = 4096", &["s.toml:3:7", "mtu = 4096", "\"4096B\""]),
        ("[topology]\nlink_rate = 400Gbps", &["s.toml:2", "link_rate = \"400Gbps\""]),
        ("[topology]\nlink_rat = '1Gbps'", &["s.toml:2:1", "did you mean `link_rate`?"]),
        ("[topolgy]\nradix = 4", &["s.toml:1", "did you mean `topology`?"]),
        ("[topology]\nleaves = 4", &["s.toml:2", "topology.kind = \"leaf-spine\""]),
        ("[topology]\nkind = 'fattree'", &["s.toml:2", "did you mean `fat-tree`?"]),
        ("[topology]\nradix = 7", &["s.toml:2", "radix"]),
        ("[switch]\nmtu = '1KiB'", &["s.toml:2", "`mtu` goes in [nic]"]),
        ("[switch]\nflow_control = 'credits'", &["s.toml:2", "did you mean `credit`?"]),
        ("[switch.pfc]\npause_abov = '1KB'", &["s.toml:2", "did you mean `pause_above`?"]),
        ("[nic]\ncongestion_control = 'none'\n[nic.dcqcn]\nbogus = 1", &["s.toml:4", "`bogus`"]),
        ("[job]\ncollective = 'allreduce'", &["s.toml:1", "[[job]]"]),
        ("[[job]]\ncolective = 'allreduce'", &["s.toml:2", "did you mean `collective`?"]),
        ("[[job]]\ncollective = 'allreduce'\ngpus = -4", &["s.toml:3", "a whole number"]),
        (
            "topology.radix = 4\n[[job]]\ncollective = 'reduce'\nhosts = [0, 16]",
            &["s.toml:4", "no host 16"],
        ),
        ("format_version = 2", &["s.toml:1", "newer"]),
    ];
    let sandbox = Sandbox::new();
    for (text, phrases) in cases {
        sandbox.write("s.toml", text);
        sandbox.refuses("run s.toml", phrases);
    }
}

#[test]
fn mistakes_on_the_command_line_are_shown_too() {
    let sandbox = Sandbox::with_flows([(0, 1, 1)]);
    sandbox.refuses(
        "run example:placement --set job.trian.size=1MB",
        &["--set", "did you mean `train`?"],
    );
    sandbox.refuses("run example:placement --set seed", &["KEY=VALUE"]);
    sandbox.refuses("run example:placement --set job.gpus=9", &["needs 9 GPUs"]);
    sandbox.refuses("run example:placement --topology star:hots=4", &["--topology", "`hosts`"]);
    sandbox.refuses("run example:placment", &["did you mean `placement`?"]);
    sandbox.refuses("run example:neighbours --set job.0.hosts=[0,0]", &["host0 is listed 2 times"]);
    sandbox.refuses(
        "run --trace flows.csv --set job.iterations=3",
        &["goes with another kind of job\n"],
    );
    sandbox.refuses("run ideal.toml", &["no job"]);
    sandbox.refuses("run flows.csv", &["--trace"]);
    sandbox.refuses("run --trace flows.csv --format goal", &["flows.csv:1"]);
}

#[test]
fn input_past_a_limit_is_refused_at_once() {
    let sandbox = Sandbox::new();
    let run = "run example:placement --set";
    for excess in ["job.count=4000000000", "job.size=16000000TiB", "scale=1e300"] {
        sandbox.refuses(&format!("{run} {excess}"), &["at most"]);
    }
    sandbox.refuses(&format!("{run} placement.occupied=host[0-9999999][0-9999999]"), &["error"]);
    sandbox.refuses(&format!("{run} seed={}{}", "[".repeat(5000), "]".repeat(5000)), &["nest"]);
    sandbox.refuses("compare example:placement --seeds 2000000", &["at most"]);
    sandbox.write("deep.toml", format!("seed = {}{}", "[".repeat(100_000), "]".repeat(100_000)));
    sandbox.refuses("run deep.toml", &["deep.toml:1"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_cannot_fit_in_memory_says_so() {
    let crowd =
        "--topology star:hosts=1000 --set server={gpus=1000,nics=1} --set job.collective=reduce";
    let printed = Sandbox::new().limited("ulimit -v 500000", &format!("run {crowd}"));
    assert_eq!(printed.status, 2);
    assert_mentions(&printed.stderr, &["1.000 M ranks need at least", "of memory"]);
}

#[test]
#[cfg(target_os = "linux")]
fn ranks_that_stay_idle_do_not_get_a_run_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("one.csv", "src,dst,bytes\n0,999999,1000\n");
    let crowd = "--topology star:hosts=1000 --set server={gpus=1000,nics=1} --trace one.csv";
    let printed = sandbox.limited("ulimit -v 1000000", &format!("run {crowd} --threads 1"));
    assert_eq!(printed.status, 0, "{}", printed.stderr);
}

#[test]
fn a_file_beats_its_preset_and_the_command_line_beats_both() {
    let text = "preset = 'roce'\nseed = 2\nnic.congestion_control = 'none'";
    let scenario = resolved(text, "--set seed=3");
    assert_eq!(scenario["switch"]["flow_control"], "pfc");
    assert_eq!(scenario["nic"]["congestion_control"], "none");
    assert_eq!(scenario["seed"], 3);
    assert_eq!(resolved(text, "--set preset=infiniband")["switch"]["flow_control"], "credit");
}

#[test]
fn set_reaches_one_job_or_all_and_needs_no_quotes() {
    let options =
        "--set job.size=1MB --set job.b.size=2MB --set job.0.hosts=[3,host5] --set job.a.name=007";
    let jobs = resolved(TWO_JOBS, options)["job"].take();
    assert_eq!([&jobs[0]["size"], &jobs[1]["size"], &jobs[0]["name"]], ["1MB", "2MB", "007"]);
    assert_eq!(jobs[0]["hosts"], json!([3, "host5"]));
}

#[test]
fn set_adds_or_replaces_a_whole_item_of_a_list() {
    let options = "--set fault.0={switch=core0,down=true} --set job.1={collective=reduce,gpus=3}";
    let scenario = resolved(TWO_JOBS, options);
    assert_eq!([&scenario["fault"][0]["switch"], &scenario["job"][1]["name"]], ["core0", "job1"]);
}

#[test]
fn inspect_knows_a_scenario_by_its_content() {
    let sandbox = Sandbox::new();
    sandbox.write("saved.txt", TWO_JOBS);
    assert_eq!(sandbox.json("inspect saved.txt")["job_count"], 2);
}

#[test]
fn a_path_is_relative_to_the_file_that_holds_it() {
    let sandbox = Sandbox::new();
    sandbox.write("study/flows.csv", "src,dst,bytes\n0,1,5\n");
    sandbox.write("study/s.toml", "[[job]]\ntrace = 'flows.csv'");
    assert_eq!(sandbox.json("run study/s.toml")["network"]["payload_bytes_delivered"], 5);
}

#[test]
fn a_scenario_saved_on_windows_reads_the_same() {
    let windows = format!("\u{feff}{}", TWO_JOBS.replace('\n', "\r\n"));
    assert_eq!(resolved(&windows, ""), resolved(TWO_JOBS, ""));
}

#[test]
fn scattered_jobs_are_much_slower_than_packed_ones() {
    let run = |policy| {
        Sandbox::new().json(&format!("run example:placement --set placement.policy={policy}"))
    };
    let (packed, scattered) = (run("first-fit"), run("spread"));
    assert_eq!(packed["jobs"][1]["hosts"], json!([8, 9, 10, 11, 12, 13, 14, 15]));
    assert_eq!([&packed["jobs"][0]["racks"], &scattered["jobs"][0]["racks"]], [1, 8]);
    assert_eq!(packed["jobs"][0]["iteration_ns"].as_array().unwrap().len(), 2);
    assert!(number(&scattered["makespan_ns"]) > 3.0 * number(&packed["makespan_ns"]));
}

/// Every key of `value` is one that `schema` describes.
fn assert_described(value: &Value, schema: &Value, path: &str) {
    match value {
        Value::Object(fields) if schema["properties"].is_object() => {
            for (key, field) in fields {
                assert!(!schema["properties"][key].is_null(), "the schema lacks {path}.{key}");
                assert_described(field, &schema["properties"][key], &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|item| assert_described(item, &schema["items"], path))
        }
        _ => {}
    }
}

#[test]
fn every_shipped_scenario_resolves_to_keys_that_the_schema_has() {
    let schema = Sandbox::new().exits(0, "schema").json();
    for file in std::fs::read_dir(repository().join("scenarios")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            let scenario = Scenario::resolve(&Document::open(&path).unwrap(), &Registry::default());
            let text = scenario.unwrap_or_else(|error| panic!("{error}")).to_toml();
            assert_described(&toml::from_str(&text).unwrap(), &schema, &path.display().to_string());
        }
    }
}

#[test]
fn models_lists_parameters_and_completions_list_commands() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.exits(0, "models").stdout, &["dcqcn", "shared-buffer", "radix = 8"]);
    assert_eq!(sandbox.json("models star")["models"][0]["parameters"]["hosts"]["default"], 16);
    assert_mentions(&sandbox.exits(0, "completions bash").stdout, &["compare", "--explain"]);
}

#[test]
fn a_users_model_is_read_like_a_built_in_one() {
    /// Two servers on a switch.
    #[derive(Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    #[serde(default)]
    struct Pairs {
        pairs: u32,
    }

    impl TopologyModel for Pairs {
        fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
            kinds::LeafSpine::new(self.pairs, 1, 2).build(settings)
        }
    }

    let mut document = Document::default();
    document.set_topology("pairs:pairs=3").unwrap();
    let registry = Registry::default().with_topology::<Pairs>("pairs");
    assert_eq!(Scenario::resolve(&document, &registry).unwrap().topology().host_count(), 6);
}
