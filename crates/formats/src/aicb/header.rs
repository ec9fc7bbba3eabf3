//! The first line: a policy, and how the model is split over GPUs.

use packetloom_units::Bytes;

use crate::input::{Line, Words};
use crate::{Result, TraceOptions, Warning, limits};

pub(super) struct Header {
    pub gpus: u32,
    pub tp: u32,
    pub ep: u32,
    pub pp: u32,
    /// The parts of the model that each stage holds.
    pub vpp: u32,
    /// Microbatches, as gradient-accumulation steps.
    pub ga: u32,
    /// One transfer between two stages, for all their tensor-parallel ranks.
    pub pp_comm: Bytes,
}

impl Header {
    pub fn parse(line: Line, options: &TraceOptions, warnings: &mut Vec<Warning>) -> Result<Self> {
        let spaced = line.text.replace(':', " ");
        let line = line.part(&spaced);
        let mut words = line.words();
        let policy = words.word("a policy")?;
        if !policy.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(line.expected("a policy such as HYBRID_TRANSFORMER_FWD_IN_BCKWD", policy));
        }
        let mut header = Self { gpus: 0, tp: 1, ep: 1, pp: 1, vpp: 1, ga: 1, pp_comm: Bytes::ZERO };
        while let Some(key) = words.next() {
            header.set(key, line, &mut words, warnings)?;
        }
        if header.gpus == 0 {
            let smallest = header.tp.saturating_mul(header.pp).saturating_mul(header.ep);
            header.gpus = options.open_rank_count(smallest);
            if options.gpus.is_none() {
                let gpus = header.gpus;
                let message =
                    format!("there is no all_gpus, so {gpus} is assumed; set the job's gpus");
                warnings.push(line.warning(message));
            }
        }
        header.check().map_err(|problem| line.error(problem))?;
        Ok(header)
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
            "ep" => &mut self.ep,
            "pp" => &mut self.pp,
            "vpp" => &mut self.vpp,
            "ga" => &mut self.ga,
            "all_gpus" => &mut self.gpus,
            "pp_comm" => {
                let what = "the bytes of a pipeline transfer after pp_comm";
                self.pp_comm = Bytes::new(line.scaled(words.word(what)?, 1, what)?);
                return Ok(());
            }
            "checkpoints" | "checkpoint_initiates" => {
                let layers = words.at_most("a number of checkpointed layers", limits::RECORDS)?;
                if layers > 0 {
                    warnings.push(line.warning(format!("{key} is ignored: nothing is recomputed")));
                }
                return (0..layers).try_for_each(|_| words.integer::<u64>("a layer").map(drop));
            }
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
