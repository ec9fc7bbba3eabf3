//! Flow-size distributions: a size in bytes and a cumulative probability on each line.

use packetloom_collectives::{BetweenPoints, FlowSizes};

use crate::input::Line;
use crate::{Parsed, Result, Source};

/// Reads a distribution in HPCC's dialect (percentages), HKUST's (fractions), ns-2's (a column
/// in between) or Homa's (a first line with the mean, and no sizes between the points).
pub fn read(source: &Source) -> Result<Parsed<FlowSizes>> {
    let is_title = |line: &Line| line.text.trim_start_matches('"').starts_with(char::is_alphabetic);
    let lines = source.lines_without_comments('#').skip_while(is_title);
    let (mut stated_mean, mut points, mut last) = (None, Vec::<(f64, f64)>::new(), None);
    for line in lines {
        let point = match numbers(line)?[..] {
            [] => continue,
            [mean] if last.is_none() && stated_mean.is_none() => {
                stated_mean = Some((mean, line));
                continue;
            }
            [size, share] | [size, _, share] => (size, share),
            _ => return Err(line.expected("a size and a cumulative probability", line.text)),
        };
        let before = points.last().unwrap_or(&(0.0, 0.0));
        if point.0 < before.0 || point.1 < before.1 {
            let what =
                format!("a size and a probability of at least {} and {}", before.0, before.1);
            return Err(line.expected(&what, line.text));
        }
        points.push(point);
        last = Some((point.1, line));
    }
    let (total, line) = last.ok_or_else(|| source.error("expected sizes and probabilities"))?;
    if [1.0, 100.0].iter().all(|whole| (total / whole - 1.0).abs() > 1e-3) {
        return Err(line.expected("the last cumulative probability to be 1 or 100", line.text));
    }
    let between = stated_mean.map_or(BetweenPoints::Linear, |_| BetweenPoints::Steps);
    let sizes =
        FlowSizes::new(&points, between).ok_or_else(|| line.error("expected a size above 0"))?;

    let mut warnings = Vec::new();
    if let Some((stated, line)) =
        stated_mean.filter(|(mean, _)| (mean / sizes.mean() - 1.0).abs() > 0.05)
    {
        warnings.push(line.warning(format!(
            "the stated mean is {stated}, but the points give {:.1}",
            sizes.mean()
        )));
    }
    if sizes.largest().get() < 25_000 && points[0].0 <= 1.0 && stated_mean.is_some() {
        warnings
            .push(source.warning("sizes are read as bytes, but these look like counts of packets"));
    }
    Ok(Parsed::new(sizes, warnings))
}

/// Numbers parted by blanks or semicolons, where a comma is a decimal mark, or else by commas.
fn numbers(line: Line) -> Result<Vec<f64>> {
    let is_gap = |c: char| matches!(c, ' ' | '\t' | ';' | '"');
    let text = line.text.trim_matches(|c| is_gap(c) || c == ',');
    let commas_part = !text.contains(is_gap) || text.contains(", ") || text.contains("\",");
    let words =
        text.split(|c| is_gap(c) || (commas_part && c == ',')).filter(|word| !word.is_empty());
    let numbers = words.enumerate().map(|(column, word)| {
        // In a size, "1,000" is more likely a thousand than one.
        let plain = if column == 0 && word.len() > 4 && word.as_bytes()[word.len() - 4] == b',' {
            word.replace(',', "")
        } else {
            word.replace(',', ".")
        };
        line.float(plain.trim_end_matches('%'), "a number")
            .map_err(|_| line.expected("a number", word))
    });
    numbers.collect()
}
