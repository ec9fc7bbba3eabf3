//! Damaged files are read or refused, and never crash a reader. `FUZZ_ROUNDS` makes a longer run.

use packetloom_formats::Source;
use packetloom_units::{Purpose, Random};

use crate::examples::{ALL, summary};

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "0", "1", "2", "-1", "255", "256", "4294967295", "4294967296", "18446744073709551615", "1e300",
    "1e-9", "0.5", "NaN", "inf", "", "\n", "\"", ",", ";", "#", "{", "}", "/*", "*/", "->", ":", "é",
    "1,000", "é,00",
];

/// `text` with one word or line replaced, moved or lost.
fn mutate(text: &str, random: &mut Random) -> String {
    let by_line = random.chance(0.3);
    let is_gap = |c: char| c == '\n' || (!by_line && matches!(c, ' ' | ',' | '>'));
    let mut parts: Vec<String> = text.split_inclusive(is_gap).map(String::from).collect();
    parts.push(String::new());
    let mut pick = |count: usize| random.below(count as u64) as usize;
    let (at, other) = (pick(parts.len()), pick(parts.len()));
    match pick(6) {
        0 => parts.swap(at, other),
        1 => parts.insert(at, parts[other].clone()),
        2 => parts[at].clear(),
        _ => {
            let word = parts[at].trim_end_matches(is_gap).len();
            parts[at].replace_range(..word, TOKENS[pick(TOKENS.len())]);
        }
    }
    parts.concat()
}

#[test]
fn no_damage_crashes_a_reader() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    for (format, clean) in ALL {
        let mut read = 0;
        for round in 0..rounds {
            let mut random = Random::new(round, Purpose::Faults, 0);
            let text = (0..=round % 3).fold(clean.to_owned(), |text, _| mutate(&text, &mut random));
            let outcome = std::panic::catch_unwind(|| summary(&Source::from_text("f", &text)));
            read += u64::from(
                outcome.unwrap_or_else(|_| panic!("on this {format} file:\n{text}")).is_ok(),
            );
        }
        assert!(0 < read && read < rounds, "{format}: {read} of {rounds} were read");
    }
}
