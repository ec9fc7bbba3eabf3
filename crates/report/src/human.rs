//! Numbers as people read them: rounded, and with a unit that suits their size.

use packetloom_units::Time;

/// Four significant digits: `641.2 µs`.
pub fn time(time: Time) -> String {
    if time == Time::ZERO {
        return "0".to_owned();
    }
    scaled(time.as_ns_f64(), 1000.0, &[" ns", " µs", " ms", " s"])
}

/// In binary units: `16.00 MiB`.
pub fn bytes(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{bytes} B");
    }
    scaled(bytes as f64, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB"])
}

/// Exact below a million, as in `12,345`; then `12.35 M`.
pub fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..1_000_000 => format!("{},{:03}", count / 1000, count % 1000),
        _ => scaled(count as f64, 1000.0, &["", " k", " M", " G", " T"]),
    }
}

/// A count and its noun, which takes an `s` unless there is one: `3 jobs`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Four significant digits, or all that stand before the point.
pub fn number(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let decimals = (3 - value.abs().log10().floor() as i32).clamp(0, 9);
    format!("{value:.*}", decimals as usize)
}

/// The first few `names` in a sentence: `a, b, c and 4 more`.
pub fn list<S: AsRef<str>>(names: &[S]) -> String {
    const SHOWN: usize = 4;
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    match names[..] {
        [] => String::new(),
        [only] => only.to_owned(),
        [ref first @ .., last] if names.len() <= SHOWN => {
            format!("{} and {last}", first.join(", "))
        }
        _ => format!("{} and {} more", names[..SHOWN - 1].join(", "), names.len() - (SHOWN - 1)),
    }
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    number(value) + units[unit]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_suit_the_size() {
        assert_eq!(time(Time::from_ps(23_053_440)), "23.05 µs");
        assert_eq!(time(Time::from_secs(86_400)), "86400 s");
        assert_eq!(bytes(16 << 20), "16.00 MiB");
        assert_eq!([count(12_045), count(12_345_678)], ["12,045", "12.35 M"]);
        assert_eq!(list(&["a", "b", "c"]), "a, b and c");
        assert_eq!(list(&["a", "b", "c", "d", "e"]), "a, b, c and 2 more");
    }
}
