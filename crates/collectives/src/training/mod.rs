//! The traffic of training a transformer, from its dimensions and how it is split over GPUs.
//!
//! Ranks are numbered as in Megatron-LM: tensor-parallel neighbours first, then context-parallel
//! ones, then data-parallel replicas, then pipeline ranks.

mod buckets;
mod chain;
mod compute;
mod dispatch;
mod flops;
mod keys;
mod layers;
mod memory;
mod model;
mod order;
mod pipeline;
mod split;
mod transformer;

use packetloom_units::{Bytes, Time};

pub use compute::Efficiency;
pub use flops::Flops;
pub use keys::{Dispatch, PipelineSchedule, Precision, Recompute, Training};
pub use model::{Model, Preset};
use split::Split;
pub use transformer::Transformer;

use crate::{Layout, Schedule, ScheduleBuilder, ScheduleError};

/// What one iteration of a job does and needs, however long it takes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Iteration {
    /// Its GPUs.
    pub ranks: u32,
    /// Of each replica.
    pub microbatches: u32,
    /// The tokens of its batch.
    pub tokens: f64,
    /// How long the model's arithmetic would take at the GPUs' bf16 peak. Recomputation does not
    /// count, and attention counts as if unmasked.
    pub at_peak: Time,
    /// What the fullest GPU must hold.
    pub memory: Bytes,
    /// What a GPU has.
    pub capacity: Bytes,
}

impl Training {
    /// One iteration, on servers of eight GPUs. `gpus` is the size of the job, if that is stated
    /// apart from `dp`.
    pub fn schedule(&self, gpus: Option<u32>) -> Result<Schedule, ScheduleError> {
        let ranks = Split::new(self, gpus).map_err(ScheduleError::new)?.ranks();
        self.schedule_for(&Layout::packed(ranks, 8))
    }

    /// One iteration, for ranks that sit as `layout` says.
    pub fn schedule_for(&self, layout: &Layout) -> Result<Schedule, ScheduleError> {
        let split = Split::new(self, Some(layout.members())).map_err(ScheduleError::new)?;
        memory::needed(&split)?;
        let mut locations = layout.locations().to_vec();
        locations.sort_by_key(|location| location.rank);
        let domains = Vec::from_iter(locations.iter().map(|location| location.domain));
        let mut builder = ScheduleBuilder::new(split.ranks());
        pipeline::add_all(&mut builder, &split, &domains)?;
        builder.build()
    }

    /// Checks the job, with `gpus` as for [`Training::schedule`], and says what an iteration is.
    pub fn iteration(&self, gpus: Option<u32>) -> Result<Iteration, ScheduleError> {
        let split = Split::new(self, gpus).map_err(ScheduleError::new)?;
        let (transformer, sheet) = (self.transformer()?, self.gpu.data_sheet());
        let counts = [split.dp, split.microbatches, self.microbatch_size, transformer.sequence];
        let (ranks, tokens) = (split.ranks(), counts.map(f64::from).iter().product::<f64>());
        let seconds = tokens * transformer.operations() / (f64::from(ranks) * sheet.bf16_flops);
        Ok(Iteration {
            ranks,
            microbatches: split.microbatches,
            tokens,
            at_peak: Time::from_secs_f64(seconds),
            memory: memory::needed(&split)?,
            capacity: self.gpu_memory.unwrap_or(sheet.memory),
        })
    }

    /// The model, with the dimensions that are given beside it.
    pub fn transformer(&self) -> Result<Transformer, ScheduleError> {
        Transformer::new(self).map_err(ScheduleError::new)
    }

    fn gradient_bytes(&self) -> f64 {
        if self.fp32_gradients { 4.0 } else { 2.0 }
    }
}
