//! What to propose in place of a name that is not known.

/// "did you mean `x`?" if one of `known` is close to `name`, and otherwise the list of them.
pub(crate) fn suggestion(name: &str, known: &[&str]) -> String {
    match (closest(name, known), known) {
        (Some(near), _) => format!("did you mean `{near}`?"),
        (None, []) => "nothing can be set here".to_owned(),
        (None, _) => format!("expected one of: {}", known.join(", ")),
    }
}

/// The one of `known` that `name` is most likely a slip for.
pub(crate) fn closest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    const LONGEST_NAME: usize = 100;
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "").replace('+', "plus");
    let name = plain(name);
    if name.len() > LONGEST_NAME {
        return None;
    }
    let distances = known.iter().map(|&k| (strsim::osa_distance(&name, &plain(k)), k));
    let (distance, nearest) = distances.min_by_key(|&(distance, _)| distance)?;
    if distance <= name.len() / 3 {
        return Some(nearest);
    }
    let mut containing = known.iter().filter(|k| name.len() > 2 && plain(k).contains(&name));
    containing.next().copied().filter(|_| containing.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_corrected_and_other_words_get_the_list() {
        let known = ["link_rate", "link_latency", "radix"];
        assert_eq!(closest("Link-Rate", &known), Some("link_rate"));
        assert_eq!(closest("raidx", &known), Some("radix"));
        assert_eq!(closest("latency", &known), Some("link_latency"));
        assert_eq!(suggestion("link", &known), "expected one of: link_rate, link_latency, radix");
    }
}
