//! Nothing that the user wrote is ignored in silence.

use packetloom::topology::{Settings, Topology, TopologyError, TopologyModel, kinds};
use packetloom::{Document, Registry, Scenario};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sandbox::{Sandbox, assert_mentions};

#[test]
fn a_table_without_effect_is_named_and_changes_no_result() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    let run = "run ideal.toml --trace flows.csv";
    sandbox.json(&format!("{run} --out plain"));
    for (setting, phrase) in [
        (
            "nic.dcqcn.min_rate=1Gbps",
            "[nic.dcqcn] has no effect, because `nic.congestion_control` is \"none\"",
        ),
        ("placement.torbinpack.max_shared_tors=1", "`placement.policy` is not set"),
        ("routing.spray.recycle=true", "[routing.spray] has no effect"),
    ] {
        let printed = sandbox.exits(0, &format!("{run} --set {setting} --out out"));
        assert_mentions(&printed.stderr, &[phrase]);
        assert_eq!(sandbox.results("out"), sandbox.results("plain"));
    }
    for (options, phrase) in [
        ("--set switch.lossy.alpha=3", "[switch.lossy] has no effect"),
        ("--set routing.ugal.weight=7", "`routing.paths` is \"minimal\""),
        ("--set replay.load=0.5", "[replay] has no effect"),
        ("--set replay.acme.jobs=5", "[replay.acme] has no effect"),
        ("--set watch.ranks=1", "[watch] has no effect"),
        ("--format htsim-topo", "`topology.format` has no effect"),
        ("--set mccs.rings=locality", "[mccs] has no effect"),
        ("--set replay.scheduler=fifo --set replay.backfill_depth=3", "backfill_depth` has no"),
    ] {
        assert_mentions(&sandbox.exits(0, &format!("{run} {options}")).stderr, &[phrase]);
    }
}

#[test]
fn a_jobs_key_is_named_unless_something_reads_it() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", "job = [{ collective = 'allreduce', size = '4KiB' }]");
    for (key, reader) in
        [("job.root", "job.collective=reduce"), ("job.priority", "mccs.flow_assignment=priority")]
    {
        let run = format!("run s.toml --topology star:hosts=4 --set {key}=1");
        assert_mentions(&sandbox.exits(0, &run).stderr, &[&format!("`{key}` has no effect")]);
        assert!(!sandbox.exits(0, &format!("{run} --set {reader}")).stderr.contains("no effect"));
    }
}

#[test]
fn a_table_that_the_user_did_not_write_or_that_some_row_uses_is_not_named() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    let job = "--topology star:hosts=2 --trace flows.csv";
    let dcqcn = "--set nic.dcqcn.min_rate=1Gbps --vary nic.congestion_control=none";
    for command in [
        format!("run {job} --set preset=ultra-ethernet --set routing.balance=ecmp --out out"),
        "run out/scenario.toml".to_owned(),
        format!("compare {job} {dcqcn},dcqcn"),
    ] {
        assert!(!sandbox.exits(0, &command).stderr.contains("no effect"), "{command}");
    }
    assert_mentions(
        &sandbox.exits(0, &format!("compare {job} {dcqcn},hpcc")).stderr,
        &["[nic.dcqcn]"],
    );
}

#[test]
fn an_unused_column_is_named_in_every_kind_of_table() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.csv", "src,dst,bytes,weight\n0,1,5,1\n");
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s,partition\na,0,1,5,batch\n");
    sandbox.write("racks.csv", "host,rack,gpu_count\nn0,a,8\nn1,a,8\n");
    sandbox.write("map.csv", "adapter,host,rail\nn0,left,0\n");
    for (input, column) in [
        ("flows.csv", "weight"),
        ("log.csv", "partition"),
        ("racks.csv", "gpu_count"),
        ("racks.csv --set topology.host_map=map.csv", "rail"),
    ] {
        let printed = sandbox.exits(0, &format!("inspect {input}"));
        assert_mentions(&printed.stderr, &[&format!("the column {column} is not used")]);
    }
}

/// A plug-in that denies no unknown field, and has each kind of place for one to hide in.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Lax {
    #[serde(flatten)]
    common: Part,
    inner: Part,
    stages: Vec<Part>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Part {
    #[serde(alias = "breadth")]
    width: u32,
}

impl TopologyModel for Lax {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        kinds::Star::default().build(settings)
    }
}

#[test]
fn a_plug_ins_unknown_key_is_an_error_at_any_depth() {
    let registry = Registry::default().with_topology::<Lax>("lax");
    let resolve = |keys: &str| {
        let document = Document::parse("s.toml", &format!("[topology]\nkind = 'lax'\n{keys}"));
        Scenario::resolve(&document.unwrap(), &registry).map(|scenario| scenario.to_toml())
    };
    let good = "breadth = 3\ninner.breadth = 4\nstages = [{ width = 5 }]\nlink_rate = '7Gbps'";
    assert_mentions(&resolve(good).unwrap(), &["width = 3", "width = 4", "width = 5", "7Gbps"]);
    for keys in ["widht = 3", "inner.widht = 3", "stages = [{}, { widht = 3 }]"] {
        let error = resolve(keys).unwrap_err().to_string();
        assert_mentions(&error, &["unknown key `widht`", "s.toml:3", "did you mean `width`?"]);
    }
}
