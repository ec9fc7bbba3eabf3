//! Mutated scenarios and settings must be accepted or refused, and never panic.
//!
//! `FUZZ_ROUNDS` makes a longer search.

use std::panic::{AssertUnwindSafe, catch_unwind};

use packetloom::units::{Purpose, Random};
use packetloom::{Document, Plan, Registry, Scenario};

const SCENARIO: &str = include_str!("../../scenarios/neighbours.toml");
const SETTINGS: [&str; 4] = [
    "job.vision.hosts=[0, host1,\"host[4-5]\"]",
    "fault.0={link=[leaf0,spine0],rate=1.5Gbps,at=1us}",
    "switch.ecn.by_rate=[{rate=1Gbps,min=1KB,max=2KB,probability=0.5}]",
    "job.*.iterations=3",
];
const TOPOLOGY: &str = "leaf-spine:leaves=3,link_rate=1Gbps";
const PIECES: [&str; 24] = [
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "=",
    ".",
    ",",
    ":",
    "\n",
    " ",
    "-",
    "#",
    "0",
    "é",
    "💥",
    "\u{0}",
    "1e999",
    "nan",
    "18446744073709551616",
    "1979-05-27",
    "job",
    "*",
];

fn mutated(text: &str, random: &mut Random) -> String {
    let mut text = text.to_owned();
    for _ in 0..=random.below(3) {
        let start = text.floor_char_boundary(random.below(text.len() as u64 + 1) as usize);
        let end = text.floor_char_boundary(start + random.below(4).pow(2) as usize);
        let piece = PIECES.get(random.below(30) as usize).unwrap_or(&"");
        text.replace_range(start..end, piece);
    }
    text
}

fn read(text: &str, setting: &str, topology: &str, registry: &Registry) -> packetloom::Result<()> {
    let mut document = Document::parse("fuzz.toml", text)?;
    document.set(setting)?;
    document.set_topology(topology)?;
    let scenario = Scenario::resolve(&document, registry)?;
    let again = Document::parse("resolved.toml", &scenario.to_toml()).unwrap();
    let again = Scenario::resolve(&again, registry).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(again.to_toml(), scenario.to_toml());
    Plan::new(&scenario).map(drop)
}

#[test]
fn mutated_input_never_panics_and_what_is_accepted_reads_back() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(900, |rounds| rounds.parse().unwrap());
    let (registry, mut accepted) = (Registry::default(), 0);
    for setting in SETTINGS {
        read(SCENARIO, setting, TOPOLOGY, &registry).unwrap_or_else(|error| panic!("{error}"));
    }
    for round in 0..rounds {
        let mut random = Random::new(1, Purpose::Traffic, round);
        let setting = SETTINGS[random.below(SETTINGS.len() as u64) as usize];
        let mut inputs = [SCENARIO, setting, TOPOLOGY].map(str::to_owned);
        inputs[round as usize % 3] = mutated(&inputs[round as usize % 3], &mut random);
        let [text, setting, topology] = &inputs;
        let attempt =
            || read(text, setting, topology, &registry).map_err(|error| error.to_string());
        let outcome =
            catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| panic!("{inputs:#?}"));
        accepted += u64::from(outcome.is_ok());
    }
    assert!((rounds / 50..rounds / 2).contains(&accepted), "{accepted} of {rounds} were accepted");
}
