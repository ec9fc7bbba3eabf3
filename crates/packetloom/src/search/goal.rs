//! What a search looks for, and which fields of the results that needs.

use indexmap::IndexSet;
use packetloom_report::Fidelity;

use super::Limit;
use crate::compare::level_needed;

/// The field that a front sets against speed.
pub(super) const COST: &str = "cost";
const DEFAULT_SPEED: &str = "makespan_ns";

/// A field, by its place among a search's, and which way is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Criterion {
    pub field: usize,
    pub is_highest_best: bool,
}

impl Criterion {
    /// More is better.
    pub fn score(self, value: f64, error: f64) -> f64 {
        let value = at_best(value, error, self.is_highest_best);
        if self.is_highest_best { value } else { -value }
    }
}

/// A time, or a rate if the highest is best, with the jobs quicker by the share `error`.
pub(super) fn at_best(value: f64, error: f64, is_highest_best: bool) -> f64 {
    let duration = (1.0 - error).max(1e-3);
    if is_highest_best { value / duration } else { value * duration }
}

pub(crate) struct Goal {
    /// The objective's first.
    pub fields: Vec<String>,
    pub objective: Criterion,
    /// The objective, unless that is known without a run.
    pub speed: Criterion,
    pub cost: usize,
    /// Each with the place of its field.
    pub limits: Vec<(usize, Limit)>,
    /// A gain of this share is not worth a run.
    pub tolerance: f64,
}

impl Goal {
    /// The fields `shown` play no part in the choice.
    pub fn new(
        (objective, is_highest_best): (String, bool),
        limits: Vec<Limit>,
        shown: Vec<String>,
        tolerance: f64,
    ) -> Self {
        let mut fields = IndexSet::from([objective]);
        let objective = Criterion { field: 0, is_highest_best };
        let placed = |limit: Limit| (fields.insert_full(limit.field.clone()).0, limit);
        let limits = Vec::from_iter(limits.into_iter().map(placed));
        let of_limit = |(field, limit): &(usize, Limit)| Criterion {
            field: *field,
            is_highest_best: !limit.is_upper,
        };
        let mut stated = [objective].into_iter().chain(limits.iter().map(of_limit));
        let speed = stated.find(|it| {
            let field = &fields[it.field];
            !is_known_without_a_run(field) && level_that_knows(field).is_none()
        });
        let speed = speed.unwrap_or_else(|| Criterion {
            field: fields.insert_full(DEFAULT_SPEED.to_owned()).0,
            is_highest_best: false,
        });
        let cost = fields.insert_full(COST.to_owned()).0;
        fields.extend(shown);
        Self { fields: Vec::from_iter(fields), objective, speed, cost, limits, tolerance }
    }

    /// Whether jobs that take only their bounds do best by every criterion.
    pub fn is_bounded(&self) -> bool {
        let limits = self.limits.iter().map(|(field, limit)| (*field, !limit.is_upper));
        let stated = [self.objective, self.speed].map(|it| (it.field, it.is_highest_best));
        limits.chain(stated).all(|(field, is_highest_best)| {
            let best = match is_highest_best {
                true => ["tokens_per_s", "mfu"],
                false => ["makespan_ns", "finish_ns"],
            };
            let field = &self.fields[field];
            is_known_without_a_run(field) || best.iter().any(|name| field.ends_with(name))
        })
    }

    /// The part of a run's `error` that `field` has.
    pub fn error_of(&self, field: usize, error: f64) -> f64 {
        if is_known_without_a_run(&self.fields[field]) { 0.0 } else { error }
    }
}

/// Whether `field` follows from the fabric and the placement alone.
fn is_known_without_a_run(field: &str) -> bool {
    let last = field.rsplit('.').next().unwrap_or_default();
    ["cost", "power_w", "gpus", "racks", "memory_bytes", "fits_memory"].contains(&last)
}

/// The level that alone knows `field`, which may or may not name a job.
pub(crate) fn level_that_knows(field: &str) -> Option<Fidelity> {
    level_needed(field, |_| false).or_else(|| level_needed(field, |_| true))
}
