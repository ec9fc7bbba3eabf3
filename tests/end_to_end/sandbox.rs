//! An empty folder in which to run the command.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

/// Makes the hybrid level sample a small run, which it would simulate whole.
pub const SAMPLED: &str = "--set sampled_above=0";

/// No overheads, so that `n` packets cross `H` links in `(n + H − 1) × 81.92 + H × 1000` ns.
const IDEAL: &str = r#"
topology = { kind = "star", hosts = 16, link_rate = "400Gbps", link_latency = "1us" }
switch = { flow_control = "pfc", latency = "0ns" }
nic = { congestion_control = "none", mtu = "4096B", header = "0B", latency = "0ns" }
"#;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A folder that starts with only `ideal.toml` in it.
pub struct Sandbox(TempDir);

/// What a command printed.
#[derive(Debug)]
pub struct Printed {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("ideal.toml", IDEAL);
        sandbox
    }

    /// With `flows.csv` as well, whose rows are `src,dst,bytes,start_ns`.
    pub fn with_flows(rows: impl IntoIterator<Item = (u32, u32, u64)>) -> Self {
        let rows: String =
            rows.into_iter().map(|(src, dst, bytes)| format!("{src},{dst},{bytes},0\n")).collect();
        let sandbox = Self::new();
        sandbox.write("flows.csv", format!("src,dst,bytes,start_ns\n{rows}"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes `ideal.toml` followed by more `tables`.
    pub fn write_ideal_with(&self, name: &str, tables: &str) {
        self.write(name, format!("{IDEAL}{tables}"));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The rows of a CSV file, by column.
    pub fn rows(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// Every file in or below `folder` by name, with `engine` cut from the summary.
    pub fn results(&self, folder: &str) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path(folder)).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let path = format!("{folder}/{name}");
            if self.path(&path).is_dir() {
                let inner = self.results(&path).into_iter();
                files.extend(inner.map(|(inner, text)| (format!("{name}/{inner}"), text)));
            } else {
                let bytes = fs::read(self.path(&path)).unwrap();
                let text = String::from_utf8_lossy(&bytes);
                files.insert(name, text.split("\"engine\"").next().unwrap().to_owned());
            }
        }
        files
    }

    /// `packetloom` with `arguments`, split as a shell would, not yet started.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_packetloom-under-test"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        command
    }

    /// Runs a command after a shell has run `limits`, such as `ulimit -f 8`.
    pub fn limited(&self, limits: &str, arguments: &str) -> Printed {
        let (run, mut shell) = (self.command(arguments), Command::new("sh"));
        shell.args(["-c", &format!("{limits}; exec \"$@\""), "sh"]).arg(run.get_program());
        Printed::by(shell.args(run.get_args()).current_dir(self.0.path()))
    }

    /// Runs a command, which must end with `status`.
    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &str) -> Printed {
        let printed = Printed::by(&mut self.command(arguments));
        assert_eq!(printed.status, status, "{arguments}\n{}{}", printed.stdout, printed.stderr);
        printed
    }

    /// What a command that succeeds prints with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.exits(0, &format!("{arguments} --json")).json()
    }

    /// Runs a command on bad input. Its message must have each of `phrases`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, phrases: &[&str]) {
        let printed = self.exits(2, arguments);
        assert_eq!(printed.stdout, "", "{arguments}");
        assert_mentions(&printed.stderr, phrases);
    }
}

impl Printed {
    pub fn by(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Sends `signal` to a `run` that was given no topology, and returns its exit status. The warning
/// about that is the last thing before it simulates.
pub fn interrupt_once_started(mut run: Child, signal: &str) -> Option<i32> {
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().starts_with("warning")).unwrap().unwrap();
    let kill = format!("kill {signal} {}", run.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    lines.for_each(drop);
    run.wait().unwrap().code()
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// `found` is a number within `share` of `expected`.
#[track_caller]
pub fn assert_near(found: &Value, expected: f64, share: f64) {
    let found = number(found);
    assert!((found - expected).abs() <= share * expected, "{found} is not near {expected}");
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
