//! Slurm's hostlists, such as `gpu[08-10,7],login1`.

use crate::input::quoted;
use crate::limits;

/// Every name in `list`, in the order written. Of several brackets in an item, the last varies
/// fastest. The error says what was expected; the caller knows the file and the line.
///
/// ```
/// let names = packetloom_formats::hostlist::expand("g[08-10,7],login")?;
/// assert_eq!(names, ["g08", "g09", "g10", "g7", "login"]);
/// # Ok::<(), String>(())
/// ```
pub fn expand(list: &str) -> Result<Vec<String>, String> {
    let items = items(list).map(Item::parse).collect::<Result<Vec<_>, _>>()?;
    if items.iter().map(Item::count).fold(0, u64::saturating_add) > limits::NODES {
        let limit = limits::NODES;
        return Err(format!("the hostlist {} names more than {limit} hosts", quoted(list)));
    }
    Ok(items.iter().flat_map(Item::names).collect())
}

/// The hostlist that expands to `names`, with rising runs of final numbers in brackets.
pub fn compress(names: &[String]) -> String {
    let split = |name| {
        let stem = str::trim_end_matches(name, |c: char| c.is_ascii_digit());
        let digits = &name[stem.len()..];
        (stem, digits, digits.parse::<u32>().ok().map(u64::from))
    };
    let names: Vec<_> = names.iter().map(String::as_str).map(split).collect();
    let items = names.chunk_by(|a, b| a.0 == b.0 && a.2.is_some() && b.2.is_some()).map(|item| {
        let follows = |a: &(_, &str, Option<u64>), b: &(_, &str, _)| {
            a.2.is_some_and(|number| format!("{:01$}", number + 1, a.1.len()) == b.1)
        };
        let ranges = item.chunk_by(follows).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.1, last.1),
            _ => run[0].1.to_owned(),
        });
        let (stem, ranges) = (item[0].0, ranges.collect::<Vec<_>>().join(","));
        if item.len() == 1 { format!("{stem}{ranges}") } else { format!("{stem}[{ranges}]") }
    });
    items.collect::<Vec<_>>().join(",")
}

/// The parts of `list` between the commas and blanks that are outside brackets.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let parts = list.split(move |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    parts.filter(|item| !item.is_empty())
}

/// Brackets, each with the text before it, and the text after the last.
struct Item<'a> {
    brackets: Vec<(&'a str, Vec<Range>)>,
    suffix: &'a str,
}

impl<'a> Item<'a> {
    fn parse(item: &'a str) -> Result<Self, String> {
        let error = |what: &str| format!("expected {what} in the hostlist {}", quoted(item));
        let (mut brackets, mut suffix, mut longest) = (Vec::new(), item, 0);
        while let Some((prefix, rest)) = suffix.split_once('[') {
            let (inside, rest) = rest.split_once(']').ok_or_else(|| error("a closing ]"))?;
            let ranges = inside.split(',').map(Range::parse).collect::<Option<Vec<_>>>();
            let ranges = ranges.ok_or_else(|| error("numbers or rising ranges such as [1,4-7]"))?;
            longest += prefix.len() + ranges.iter().map(|range| range.width).max().unwrap_or(0);
            brackets.push((prefix, ranges));
            suffix = rest;
        }
        if suffix.contains(']') || brackets.iter().any(|(prefix, _)| prefix.contains(']')) {
            return Err(error("a [ before each ]"));
        }
        if longest + suffix.len() > limits::NAME_BYTES {
            return Err(error(&format!("names of at most {} characters", limits::NAME_BYTES)));
        }
        Ok(Self { brackets, suffix })
    }

    fn count(&self) -> u64 {
        let choices = |ranges: &[Range]| ranges.iter().map(Range::len).fold(0, u64::saturating_add);
        self.brackets.iter().map(|(_, ranges)| choices(ranges)).fold(1, u64::saturating_mul)
    }

    fn names(&self) -> impl Iterator<Item = String> {
        let mut names = vec![String::new()];
        for (prefix, ranges) in &self.brackets {
            let mut longer = Vec::new();
            for stem in &names {
                for &Range { first, last, width } in ranges {
                    longer.extend((first..=last).map(|n| format!("{stem}{prefix}{n:0width$}")));
                }
            }
            names = longer;
        }
        names.into_iter().map(|stem| stem + self.suffix)
    }
}

/// Inclusive, and padded with zeros to the width of its lower bound as written.
struct Range {
    first: u64,
    last: u64,
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
        let (first, last) = (first.trim(), last.trim());
        let range =
            Self { first: first.parse().ok()?, last: last.parse().ok()?, width: first.len() };
        (range.first <= range.last).then_some(range)
    }

    fn len(&self) -> u64 {
        (self.last - self.first).saturating_add(1)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rising_runs_of_numbers_go_in_brackets() {
        let names = ["g08", "g09", "g10", "g12", "login"].map(String::from);
        assert_eq!(super::compress(&names), "g[08-10,12],login");
    }
}
