//! The names of hosts or switches, without a string for each of a million.

use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    runs: Vec<Run>,
    /// The first item with each name that was given in full.
    given: FxHashMap<String, u32>,
    /// Indices of the runs that are numbered.
    numbered: Vec<usize>,
    count: u32,
}

/// One item with a name of its own, or several called `text0`, `text1` and so on.
#[derive(Clone, Debug)]
struct Run {
    first: u32,
    text: String,
    /// For a numbered run, its first number and its length.
    numbers: Option<(u32, u32)>,
}

impl Names {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn push(&mut self, name: String) -> u32 {
        self.given.entry(name.clone()).or_insert(self.count);
        self.runs.push(Run { first: self.count, text: name, numbers: None });
        self.count += 1;
        self.count - 1
    }

    /// Numbers go on from earlier runs with the same prefix.
    pub fn push_numbered(&mut self, prefix: &str, count: u32) -> u32 {
        let earlier = self.numbered_runs().filter(|(run, ..)| run.text == prefix);
        let numbers = Some((earlier.map(|(_, _, length)| length).sum(), count));
        self.numbered.push(self.runs.len());
        self.runs.push(Run { first: self.count, text: prefix.to_owned(), numbers });
        self.count += count;
        self.count - count
    }

    /// Adds the `copy`-th copy of `names`. Numbers go on, and any other name gets a prefix.
    pub fn push_copy(&mut self, names: &Self, prefix: &str, copy: u32) {
        for run in &names.runs {
            match run.numbers {
                Some((_, count)) => self.push_numbered(&run.text, count),
                None => self.push(format!("{prefix}{copy}-{}", run.text)),
            };
        }
    }

    pub fn name(&self, item: u32) -> String {
        let run = &self.runs[self.runs.partition_point(|run| run.first <= item) - 1];
        match run.numbers {
            Some((start, _)) => format!("{}{}", run.text, start + item - run.first),
            None => run.text.clone(),
        }
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.given.get(name).copied().or_else(|| {
            self.numbered_runs().find_map(|(run, start, length)| {
                let digits = name.strip_prefix(&run.text)?;
                let number = digits.parse::<u32>().ok().filter(|n| n.to_string() == digits)?;
                let offset = number.checked_sub(start).filter(|&offset| offset < length)?;
                Some(run.first + offset)
            })
        })
    }

    fn numbered_runs(&self) -> impl Iterator<Item = (&Run, u32, u32)> {
        let runs = self.numbered.iter().map(|&index| &self.runs[index]);
        runs.filter_map(|run| run.numbers.map(|(start, length)| (run, start, length)))
    }
}
