//! What a training job reports, and models that come from a `config.json`.

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const JOB: &str = "
[[job]]
gpus = 4
iterations = 2

[job.training]
layers = 2
hidden = 256
ffn = 512
heads = 8
vocabulary = 128
sequence = 64
pp = 2
global_batch = 8
";

const CONFIG: &str = r#"{
  "model_type": "mixtral",
  "hidden_size": 256,
  "intermediate_size": 512,
  "max_position_embeddings": 64,
  "num_attention_heads": 8,
  "num_experts_per_tok": 2,
  "num_hidden_layers": 2,
  "num_key_value_heads": 8,
  "num_local_experts": 8,
  "sliding_window": null,
  "tie_word_embeddings": false,
  "vocab_size": 128
}"#;

fn with_job() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_ideal_with("s.toml", JOB);
    sandbox
}

#[test]
fn throughput_follows_from_the_time_at_every_level_and_scale() {
    let sandbox = with_job();
    let tokens = 2.0 * 8.0 * 64.0;
    let weights = 2.0 * (4.0 * 256.0 * 256.0 + 3.0 * 256.0 * 512.0) + 128.0 * 256.0;
    let operations = tokens * (6.0 * weights + 12.0 * 2.0 * 256.0 * 64.0);
    for (command, time, scale, peak) in [
        ("run s.toml", "finish_ns", 1.0, 989e12),
        ("run s.toml --scale 0.5 --set server.gpu=a100", "finish_ns", 0.5, 312e12),
        ("run s.toml --fidelity hybrid --set sampled_above=0", "finish_ns", 1.0, 989e12),
        ("loads s.toml", "time_ns", 1.0, 989e12),
    ] {
        let job = sandbox.json(command)["jobs"][0].take();
        let seconds = number(&job[time]) / 1e9 / scale;
        assert_near(&job["tokens_per_s"], tokens / seconds, 1e-9);
        assert_near(&job["mfu"], operations / seconds / (4.0 * peak), 1e-5);
        assert_mentions(&sandbox.exits(0, command).stdout, &["tokens/s", "MFU"]);
    }
    let unfinished = sandbox.json("run s.toml --set stop_at=1us")["jobs"][0].take();
    assert!(unfinished["tokens_per_s"].is_null() && unfinished["fits_memory"] == true);
}

#[test]
fn a_layout_that_the_gpu_cannot_hold_gets_a_warning() {
    let sandbox = Sandbox::new();
    // 8 billion weights at 18 bytes each are 135 GiB.
    sandbox.write_ideal_with("s.toml", "[[job]]\nhosts = [0, 1]\ntraining = { sequence = 128 }");
    let printed = sandbox.exits(0, "loads s.toml --json");
    assert_mentions(&printed.stderr, &["does not fit in memory", "135.", "80.00 GiB"]);
    assert_eq!(printed.json()["jobs"][0]["fits_memory"], false);
    for remedy in ["server.gpu=h200", "job.training.zero=2"] {
        let result = sandbox.json(&format!("loads s.toml --set {remedy}"));
        assert_eq!(result["jobs"][0]["fits_memory"], true);
        assert!(!result["warnings"].to_string().contains("memory"));
    }
    let small = "--set job.training.zero=3 --set server.gpu_memory=40GiB";
    let warned = sandbox.exits(0, &format!("loads s.toml {small}")).stderr;
    assert_mentions(&warned, &["has 40.00 GiB", "`tp`, `pp`, `cp`, `recompute`"]);
}

#[test]
fn speeds_above_the_peak_and_keys_without_effect_get_warnings() {
    let sandbox = Sandbox::new();
    let warnings = |keys: &str| {
        let job = format!("[[job]]\nhosts = [0, 1]\ntraining = {{ layers = 2, {keys} }}");
        sandbox.write_ideal_with("s.toml", &job);
        sandbox.json("loads s.toml")["warnings"].to_string()
    };
    for (keys, phrase) in [
        ("gpu_flops = '1000TFLOPS'", "faster by its `gpu_flops` than `server.gpu` can, at 989"),
        ("forward = '1ms'", "faster by its `forward`"),
        ("kv_heads = 5", "its 5 `kv_heads`"),
        (
            "shared_experts = 1, expert_skew = 1",
            "`shared_experts`, `expert_skew`: its model has no",
        ),
        ("model = 'deepseek-v3', ep = 2", "`ep`: `dense_layers`"),
        ("model = 'mixtral-8x7b', node_limit = 1, dispatch = 'alltoall'", "use of `node_limit`"),
        ("tp_overlap = true, sequence_parallel = false", "needs `sequence_parallel`"),
    ] {
        assert_mentions(&warnings(keys), &[phrase]);
    }
    for keys in [
        "gpu_flops = '1000TFLOPS', precision = 'fp8'",
        "forward = '50ms', kv_heads = 4, tp_overlap = true",
        "model = 'mixtral-8x7b', ep = 2, node_limit = 1, shared_experts = 1",
    ] {
        assert_eq!(warnings(keys), "[]", "{keys}");
    }
}

#[test]
fn a_config_gives_what_its_keys_give_and_travels_with_the_results() {
    let sandbox = with_job();
    let by_keys = "--set job.training.model=mixtral-8x7b --set job.training.ep=2";
    let expected = sandbox.json(&format!("run s.toml {by_keys}"))["jobs"].take();
    for path in ["model/config.json", "model/"] {
        sandbox.write("model/config.json", format!("\u{feff}{}", CONFIG.replace('\n', "\r\n")));
        let keys = format!("training = {{ model = '{path}', pp = 2, ep = 2, global_batch = 8 }}");
        sandbox.write_ideal_with("c.toml", &format!("[[job]]\ngpus = 4\niterations = 2\n{keys}"));
        assert_eq!(sandbox.json("run c.toml --out out")["jobs"], expected);
        std::fs::remove_dir_all(sandbox.path("model")).unwrap();
        assert_eq!(sandbox.json("run out/scenario.toml")["jobs"], expected);
    }
}

#[test]
fn inspect_shows_the_keys_that_a_config_stands_for() {
    let sandbox = with_job();
    sandbox.write("any name", format!("\u{feff}{CONFIG}"));
    let facts = sandbox.json("inspect 'any name'");
    assert!(facts["training"]["hidden"] == 256 && facts["training"]["experts"] == 8, "{facts}");
    assert!(number(&facts["parameters"]) > 8.0 * 3.0 * 256.0 * 512.0);
    sandbox.refuses("run --trace 'any name'", &["hf-config"]);
}

#[test]
fn a_config_that_cannot_be_used_is_refused_at_its_line() {
    let sandbox = with_job();
    for (old, new, phrases) in [
        ("512", "\"wide\"", ["m.json:4", "a whole number for `intermediate_size`"]),
        ("256,", "256", ["m.json:4", "expected `,`"]),
        ("num_hidden_layers", "depth", ["m.json", "`num_hidden_layers`"]),
        ("\"sliding_window\": null", "\"mamba_d_state\": 16", ["m.json:11", "decoder-only"]),
    ] {
        sandbox.write("m.json", CONFIG.replace(old, new));
        sandbox.refuses("run s.toml --set job.training.model=m.json", &phrases);
    }
    sandbox.refuses("run s.toml --set job.training.model=absent.json", &["cannot read"]);
    sandbox.refuses("run s.toml --set job.training.model=deepseek3", &["deepseek-v3"]);
}
