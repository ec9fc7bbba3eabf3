//! Two levels: within each scale-up domain, and across the domains on every rail at once.

use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Direct, Ring, USUAL_DEPTH};
use crate::{Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Step, Transfer, Tuning};

/// A reduce-scatter within each scale-up domain, an allreduce of each shard across the domains,
/// and an allgather within each domain. Where every rank is alone in its domain, racks take the
/// place of domains.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Hierarchical {
    #[serde(skip)]
    across: Option<Arc<dyn Algorithm>>,
}

impl Hierarchical {
    /// Uses `algorithm` across the domains, for what it supports, in place of a ring.
    pub fn across(algorithm: Arc<dyn Algorithm>) -> Self {
        Self { across: Some(algorithm) }
    }
}

impl Algorithm for Hierarchical {
    fn supports(&self, operation: Operation) -> bool {
        matches!(operation, Operation::Allreduce | Operation::Allgather | Operation::ReduceScatter)
            || operation == Operation::Reduce
                && self.across.as_ref().is_some_and(|across| across.supports(operation))
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        let ring: &dyn Algorithm = &Ring::default();
        let chosen = self.across.as_deref().filter(|across| across.supports(call.operation));
        let domains = group.gather(|location| location.domain);
        let (rows, within): (_, &dyn Algorithm) =
            if domains.len() < group.locations().len() || chosen.is_some() {
                (equal_rows(&domains), &Direct::default())
            } else {
                (equal_rows(&group.gather(|location| location.rack)), ring)
            };
        let stages =
            if matches!(call.operation, Operation::Allreduce | Operation::Reduce) { 3 } else { 2 };
        let channels =
            tuning.channels.unwrap_or(if chosen.is_some() { 1 } else { group.links_per_member() });
        let pipeline =
            Pipeline::new(call.size, channels, group.members(), USUAL_DEPTH * stages, tuning);
        let across =
            |call: &Call, column: &Layout| chosen.unwrap_or(ring).plan(call, column, tuning);
        grid(call, group, &rows, (within, &across), pipeline, tuning)
    }
}

/// Plans one column's part of a call.
type Across<'a> = &'a dyn Fn(&Call, &Layout) -> Box<dyn Plan>;

/// The stages of `call` among `rows` of one length: `within` each, and `across` them for each shard.
pub(super) fn grid(
    call: &Call,
    group: &Layout,
    rows: &[Vec<u32>],
    (within, across): (&dyn Algorithm, Across<'_>),
    pipeline: Pipeline,
    tuning: &Tuning,
) -> Box<dyn Plan> {
    let width = rows[0].len();
    let root = rows.iter().flatten().position(|&member| member == call.root).unwrap_or(0);
    let (root_row, root_column) = ((root / width) as u32, (root % width) as u32);
    let plan_rows = |operation| {
        let call = Call { root: root_column, ..Call::new(operation, call.size) };
        let plan = |row: &Vec<u32>| within.plan(&call, &group.select(row.clone()), tuning);
        Stage { is_across: false, only_row: None, plans: rows.iter().map(plan).collect() }
    };
    let plan_column = |column| {
        let call = Call { root: root_row, ..Call::new(call.operation, call.size / width as u64) };
        across(&call, &group.select(rows.iter().map(|row| row[column])))
    };

    let mut stages = Vec::new();
    if call.operation != Operation::Allgather {
        stages.push(plan_rows(Operation::ReduceScatter));
    }
    let plans = (0..width).map(plan_column).collect();
    stages.push(Stage { is_across: true, only_row: None, plans });
    if call.operation == Operation::Reduce {
        stages.push(Stage { only_row: Some(root_row), ..plan_rows(Operation::Gather) });
    } else if call.operation != Operation::ReduceScatter {
        stages.push(plan_rows(Operation::Allgather));
    }
    Box::new(Grid::new(rows, stages, pipeline))
}

/// Cuts sets of members into rows of one length, the longest that divides them all.
fn equal_rows(sets: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let divides_all = |width: &usize| sets.iter().all(|set| set.len().is_multiple_of(*width));
    let width = (1..=sets[0].len()).rev().find(divides_all).unwrap_or(1);
    sets.iter().flat_map(|set| set.chunks(width)).map(<[u32]>::to_vec).collect()
}

/// The members as a grid, in which a row shares a domain and a column shares a shard.
struct Grid {
    pipeline: Pipeline,
    stages: Vec<Stage>,
    /// The row and column of each member.
    cells: Vec<(u32, u32)>,
    width: u32,
}

struct Stage {
    is_across: bool,
    /// The row that takes part, if the others sit it out.
    only_row: Option<u32>,
    /// One for each column if the stage goes across, otherwise one for each row.
    plans: Vec<Box<dyn Plan>>,
}

impl Grid {
    fn new(rows: &[Vec<u32>], stages: Vec<Stage>, pipeline: Pipeline) -> Self {
        let mut cells = vec![(0, 0); rows.len() * rows[0].len()];
        for (row, members) in (0..).zip(rows) {
            for (column, &member) in (0..).zip(members) {
                cells[member as usize] = (row, column);
            }
        }
        Self { pipeline, stages, cells, width: rows[0].len() as u32 }
    }

    fn column_piece(&self, column: u32, piece: &Piece) -> Piece {
        piece.narrowed(piece.blocks(column..column + 1, self.width))
    }
}

impl Plan for Grid {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        self.stages.iter().map(|stage| stage.plans[0].steps()).sum()
    }

    fn period(&self) -> Option<u32> {
        self.stages
            .iter()
            .try_fold(1u32, |period, stage| period.checked_mul(stage.plans[0].period()?))
    }

    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let (row, column) = self.cells[member as usize];
        let mut first = 0;
        for stage in &self.stages {
            let end = first + stage.plans[0].steps();
            if index < end {
                if stage.is_across {
                    let piece = self.column_piece(column, piece);
                    stage.plans[column as usize].step(row, &piece, index - first, step);
                } else if stage.only_row.is_none_or(|only| only == row) {
                    stage.plans[row as usize].step(column, piece, index - first, step);
                }
                return step.sends.iter_mut().for_each(|transfer| transfer.step += first);
            }
            first = end;
        }
    }

    fn for_each_send(&self, member: u32, piece: &Piece, visit: &mut dyn FnMut(&Transfer, u64)) {
        let (row, column) = self.cells[member as usize];
        for stage in &self.stages {
            if stage.is_across {
                let piece = self.column_piece(column, piece);
                stage.plans[column as usize].for_each_send(row, &piece, visit);
            } else if stage.only_row.is_none_or(|only| only == row) {
                stage.plans[row as usize].for_each_send(column, piece, visit);
            }
        }
    }

    fn has_sums(&self) -> bool {
        self.stages.iter().any(|stage| stage.plans[0].has_sums())
    }

    fn shard(&self, member: u32, members: u32, piece: &Piece) -> Range<u64> {
        let (row, column) = self.cells[member as usize];
        self.column_piece(column, piece).blocks(row..row + 1, members / self.width)
    }
}
