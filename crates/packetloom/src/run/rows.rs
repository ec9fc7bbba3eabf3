//! Writing a long CSV file on several threads.

use std::io::{self, Write};

use packetloom_kernel::{cores, par_map};
use packetloom_report::CsvFile;

/// A thread turns about so many rows into text at a time.
const ROWS_AT_A_TIME: usize = 4096;

/// Some rows, as text in memory.
pub(super) type Text<'a> = CsvFile<&'a mut Vec<u8>>;

/// Takes items in order, and writes their rows in that order.
pub(super) struct Rows<'a, T, F> {
    output: &'a mut dyn Write,
    threads: usize,
    write: F,
    /// A list for each thread, of which the last is filling up with so many rows.
    waiting: Vec<Vec<T>>,
    last_rows: usize,
}

impl<'a, T: Send, F: Fn(T, &mut Text<'_>) -> io::Result<()> + Sync> Rows<'a, T, F> {
    /// `columns` are their names, with a space between each two.
    pub(super) fn new(
        output: &'a mut dyn Write,
        columns: &str,
        threads: usize,
        write: F,
    ) -> io::Result<Self> {
        CsvFile::new(&mut *output, &Vec::from_iter(columns.split(' ')))?.finish()?;
        Ok(Self { output, threads: threads.min(cores()), write, waiting: Vec::new(), last_rows: 0 })
    }

    /// Adds an item that has so many `rows`.
    pub(super) fn add(&mut self, item: T, rows: usize) -> io::Result<()> {
        match self.waiting.last_mut() {
            Some(last) if self.last_rows < ROWS_AT_A_TIME => last.push(item),
            _ => {
                if self.waiting.len() >= self.threads {
                    self.flush()?;
                }
                self.waiting.push(vec![item]);
                self.last_rows = 0;
            }
        }
        self.last_rows += rows;
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        let texts = par_map(self.threads, self.waiting.drain(..), |items| {
            let mut bytes = Vec::new();
            let mut text = CsvFile::continued(&mut bytes);
            items.into_iter().try_for_each(|item| (self.write)(item, &mut text))?;
            text.finish().map(|()| bytes)
        });
        texts.into_iter().try_for_each(|text| self.output.write_all(&text?))
    }
}

#[cfg(test)]
mod tests {
    use packetloom_report::Cell;

    use super::*;

    #[test]
    fn rows_keep_their_order_on_any_number_of_threads() {
        let numbers = 0..5 * ROWS_AT_A_TIME + 1;
        let expected = String::from_iter(numbers.clone().map(|number| format!("{number},'=\n")));
        for threads in [1, 2, 9] {
            let mut bytes = Vec::new();
            let write =
                |number, text: &mut Text<'_>| text.row(&[Cell::Number(&number), Cell::Text("=")]);
            let mut rows = Rows::new(&mut bytes, "a b", threads, write).unwrap();
            numbers.clone().for_each(|number| rows.add(number, 1).unwrap());
            rows.finish().unwrap();
            assert!(bytes == format!("a,b\n{expected}").as_bytes(), "{threads} threads");
        }
    }
}
