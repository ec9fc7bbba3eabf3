//! The first line: a policy, and how the model is split over GPUs.

use std::collections::BTreeSet;
use std::ops::Range;

use packetloom_units::Bytes;

use super::policy::Policy;
use crate::input::{Line, Words};
use crate::{Result, TraceOptions, Warning, limits};

pub(super) struct Header {
    pub policy: Policy,
    /// Whether there is no backward pass.
    pub is_inference: bool,
    pub gpus: u32,
    pub tp: u32,
    pub ep: u32,
    pub pp: u32,
    /// The parts of the model that each stage holds.
    pub vpp: u32,
    /// Microbatches, as gradient-accumulation steps.
    pub ga: u32,
    /// What one rank sends in one transfer between two stages.
    pub pp_comm: Bytes,
    /// The rows from which the forward pass can be run again.
    checkpoints: BTreeSet<usize>,
    /// The rows whose backward pass starts by doing so.
    initiates: BTreeSet<usize>,
}

impl Header {
    pub fn parse(line: Line, options: &TraceOptions, warnings: &mut Vec<Warning>) -> Result<Self> {
        let spaced = line.text.replace(':', " ");
        let line = line.part(&spaced);
        let mut words = line.words();
        let policy = Policy::parse(line, words.word("a policy")?)?;
        let mut header = Self {
            policy,
            is_inference: policy == Policy::Inference,
            gpus: 0,
            tp: 0,
            ep: 1,
            pp: 1,
            vpp: 1,
            ga: 1,
            pp_comm: Bytes::ZERO,
            checkpoints: BTreeSet::new(),
            initiates: BTreeSet::new(),
        };
        while let Some(key) = words.next() {
            header.set(key, line, &mut words, warnings)?;
        }
        let mut warn = |message: &str| warnings.push(line.warning(message));
        let others = header.pp.saturating_mul(header.ep);
        if header.gpus == 0 {
            header.gpus = options.open_rank_count(header.tp.max(1).saturating_mul(others));
            if options.gpus.is_none() {
                let gpus = header.gpus;
                warn(&format!("there is no all_gpus, so {gpus} is assumed; set the job's gpus"));
            }
        }
        if header.tp == 0 {
            header.tp = if policy.has_one_replica() { (header.gpus / others).max(1) } else { 1 };
        }
        match (header.pp, header.pp_comm.get()) {
            (2.., 0) => warn("there is no pp_comm, so the stages pass on empty messages"),
            (1, 1..) => warn("pp_comm is ignored, since there is one stage"),
            _ => {}
        }
        if policy != Policy::TransformerWithCheckpoints && !header.initiates.is_empty() {
            header.initiates.clear();
            warn("checkpoints are ignored: only HYBRID_TRANSFORMER_FWD_IN_BCKWD has them");
        }
        header.check().map_err(|problem| line.error(problem))?;
        Ok(header)
    }

    /// The rows that go forward again before `row` goes backward.
    pub fn recomputed_for(&self, row: usize) -> Range<usize> {
        let checkpoint = self.checkpoints.range(..=row).next_back();
        let checkpoint = checkpoint.filter(|_| self.initiates.contains(&row));
        checkpoint.map_or(0..0, |&first| first..row.max(first + 1))
    }

    pub fn check_checkpoints(&self, rows: usize) -> Result<(), String> {
        if let Some(row) = self.checkpoints.union(&self.initiates).find(|&&row| row >= rows) {
            return Err(format!("expected checkpoints among the {rows} rows, from 0, found {row}"));
        }
        match self.initiates.first().filter(|&&row| self.recomputed_for(row).is_empty()) {
            Some(row) => Err(format!("expected a checkpoint before row {row}, which recomputes")),
            None => Ok(()),
        }
    }

    fn set(
        &mut self,
        key: &str,
        line: Line,
        words: &mut Words,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let count = match key.to_ascii_lowercase().as_str() {
            "model_parallel_npu_group" => &mut self.tp,
            "ep" | "expert_parallel_npu_group" => &mut self.ep,
            "pp" => &mut self.pp,
            "vpp" => &mut self.vpp,
            "ga" => &mut self.ga,
            "all_gpus" => &mut self.gpus,
            "pp_comm" => {
                let what = "the bytes of a pipeline transfer after pp_comm";
                self.pp_comm = Bytes::new(line.scaled(words.word(what)?, 1, what)?);
                return Ok(());
            }
            "mode" => {
                self.is_inference |= words.at_most("0 for training or 1 for inference", 1)? == 1;
                return Ok(());
            }
            "checkpoints" => return row_numbers(words).map(|rows| self.checkpoints = rows),
            "checkpoint_initiates" => return row_numbers(words).map(|rows| self.initiates = rows),
            _ => {
                words
                    .word(&format!("a value after {key}"))
                    .and_then(|word| line.float(word, "a number"))?;
                warnings.push(line.warning(format!("{key} is not a known key, and is ignored")));
                return Ok(());
            }
        };
        *count = words.at_most(&format!("a count after {key}"), limits::NODES)?;
        if *count == 0 {
            Err(line.expected(&format!("at least 1 after {key}"), "0"))
        } else {
            Ok(())
        }
    }

    fn check(&self) -> Result<(), String> {
        let Self { gpus, tp, ep, pp, .. } = *self;
        let smallest = u128::from(tp) * u128::from(pp) * u128::from(ep);
        if u64::from(gpus) > limits::NODES {
            Err(format!("{gpus} GPUs are above the limit of {}", limits::NODES))
        } else if gpus == 0 || !u128::from(gpus).is_multiple_of(smallest) {
            Err(format!("{gpus} GPUs are not a multiple of tp × pp × ep, {tp} × {pp} × {ep}"))
        } else {
            Ok(())
        }
    }
}

/// A count, and that many numbers.
fn row_numbers(words: &mut Words) -> Result<BTreeSet<usize>> {
    let count = words.at_most("a number of checkpointed layers", limits::RECORDS)?;
    (0..count).map(|_| words.integer("a layer")).collect()
}
