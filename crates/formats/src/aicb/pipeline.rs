//! Turns the rows, which describe one stage, into stages that pass real messages.
//!
//! SimAI accounts for the pipeline by a formula. The schedule here is the interleaved one that the
//! formula describes: each microbatch goes around the stages `vpp` times.

use std::ops::Range;

use packetloom_collectives::{
    Activity, Op, OpId, Rank, ReplicaGroups, Schedule, ScheduleBuilder, ScheduleError, Script,
};
use packetloom_units::Time;

use super::header::Header;
use super::policy::Policy;
use super::rows::{Cell, Row};

/// Rows and transfers, over all stages.
const MAX_WORK: u64 = 1 << 22;

pub(super) fn schedule(header: &Header, rows: &[Row]) -> Result<Schedule, String> {
    let visits = if header.pp > 1 { u64::from(header.vpp) * u64::from(header.ga) } else { 0 };
    let recomputed: usize = (0..rows.len()).map(|row| header.recomputed_for(row).len()).sum();
    if ((rows.len() + recomputed) as u64 + visits).saturating_mul(header.pp.into()) > MAX_WORK {
        return Err(format!("pp × (rows + vpp × ga) is above the limit of {MAX_WORK}"));
    }
    let runs = runs(header, rows);
    let mut builder = ScheduleBuilder::new(header.gpus);
    let added =
        (0..header.pp).try_for_each(|stage| add_stage(&mut builder, header, rows, &runs, stage));
    added.and_then(|()| builder.build()).map_err(|error| error.to_string())
}

/// Rows that a stage works through without a transfer.
struct Run {
    rows: Range<usize>,
    /// Which time around the stages this is, for rows that belong to a microbatch.
    lap: Option<u32>,
}

/// In the order of the forward pass.
fn runs(header: &Header, rows: &[Row]) -> Vec<Run> {
    if header.pp == 1 {
        return vec![Run { rows: 0..rows.len(), lap: None }];
    }
    let (pp, vpp, ga) = (header.pp as usize, header.vpp as usize, header.ga as usize);
    let body = repeated_rows(rows, ga).unwrap_or(0..rows.len());
    let edge = |part| body.start + body.len() * part / (ga * vpp);
    let mut runs = vec![Run { rows: 0..body.start, lap: None }];
    // A round needs `pp` microbatches to keep every stage busy, so the last takes the remainder.
    let rounds = (ga / pp).max(1);
    for round in 0..rounds {
        let microbatches = round * pp..if round + 1 == rounds { ga } else { (round + 1) * pp };
        for lap in 0..vpp {
            let parts = microbatches.clone().map(|microbatch| microbatch * vpp + lap);
            runs.extend(
                parts.map(|part| Run { rows: edge(part)..edge(part + 1), lap: Some(lap as u32) }),
            );
        }
    }
    runs.push(Run { rows: body.end..rows.len(), lap: None });
    runs
}

/// The longest stretch that is one series of names `times` over: the microbatches, without the
/// gradient and optimiser rows around them.
fn repeated_rows(rows: &[Row], times: usize) -> Option<Range<usize>> {
    const MOST_ROWS_OUTSIDE: usize = 256;
    let longest = if times > 1 { rows.len() / times } else { 0 };
    let periods =
        (1..=longest).rev().take_while(|period| rows.len() - period * times <= MOST_ROWS_OUTSIDE);
    periods.into_iter().find_map(|period| {
        let mut streak = 0;
        let end = (period..rows.len()).find(|&row| {
            streak = if rows[row].name == rows[row - period].name { streak + 1 } else { 0 };
            streak == period * (times - 1)
        })?;
        Some(end + 1 - period * times..end + 1)
    })
}

/// Stages alternate every `tp` ranks, which gives SimAI's tensor- and data-parallel groups.
fn add_stage(
    builder: &mut ScheduleBuilder,
    header: &Header,
    rows: &[Row],
    runs: &[Run],
    number: u32,
) -> Result<(), ScheduleError> {
    let Header { gpus, tp, ep, pp, vpp, .. } = *header;
    let replicas = (number * tp..gpus).step_by((tp * pp) as usize);
    let ranks: Vec<Rank> = replicas.flat_map(|first| first..first + tp).collect();
    let groups = ReplicaGroups::new(builder, &ranks, tp, ep)?;
    let mut stage = Stage { header, groups, script: Script::default(), latest: None };
    let previous = |run: &Run| {
        run.lap.filter(|&lap| (lap, number) != (0, 0)).map(|_| (number + pp - 1) % pp * tp)
    };
    let next = |run: &Run| {
        run.lap.filter(|&lap| (lap, number) != (vpp - 1, pp - 1)).map(|_| (number + 1) % pp * tp)
    };

    for run in runs {
        stage.receive(previous(run), FORWARD);
        rows[run.rows.clone()].iter().for_each(|row| stage.forward(row));
        stage.send(next(run), FORWARD);
    }
    for run in runs.iter().rev().filter(|_| !header.is_inference) {
        stage.receive(next(run), BACKWARD);
        for index in run.rows.clone().rev() {
            rows[header.recomputed_for(index)].iter().for_each(|row| stage.forward(row));
            stage.backward(&rows[index], index == 0);
        }
        stage.send(previous(run), BACKWARD);
    }
    builder.assign(&ranks, stage.script)
}

const FORWARD: u64 = 0;
const BACKWARD: u64 = 1;

struct Stage<'a> {
    header: &'a Header,
    groups: ReplicaGroups,
    script: Script,
    /// The end of the chain of operations that the GPU waits for.
    latest: Option<OpId>,
}

impl Stage<'_> {
    fn forward(&mut self, row: &Row) {
        self.blocking(&row.cells[0], row.update);
    }

    fn backward(&mut self, row: &Row, is_first: bool) {
        let [_, input, weights] = &row.cells;
        match self.header.policy {
            Policy::Data => {
                self.then(compute(weights.compute));
                self.start(weights, row.update);
                if !is_first {
                    self.then(compute(input.compute));
                }
            }
            Policy::Model => {
                self.then(compute(input.compute));
                let sent = self.start(input, row.update);
                self.then(compute(weights.compute));
                let both = sent.into_iter().chain(self.latest);
                self.latest = Some(self.script.add_after(both, Op::compute(Time::ZERO)));
            }
            _ => {
                self.blocking(input, row.update);
                self.then(compute(weights.compute));
                self.start(weights, row.update);
            }
        }
    }

    fn blocking(&mut self, cell: &Cell, update: Time) {
        self.then(compute(cell.compute));
        self.latest = self.start(cell, update).or(self.latest);
    }

    /// Starts the cell's collective, if it has one, and returns the update that ends it.
    fn start(&mut self, cell: &Cell, update: Time) -> Option<OpId> {
        let collective = self.script.add_after(self.latest, cell.op(&self.groups)?);
        Some(self.script.add_after([collective], compute(update)))
    }

    fn send(&mut self, peer: Option<Rank>, tag: u64) {
        if let Some(peer) = peer {
            let send = Op::send(peer, self.header.pp_comm, tag);
            self.script.add_after(self.latest, send.counted_as(Activity::Pipeline));
        }
    }

    fn receive(&mut self, peer: Option<Rank>, tag: u64) {
        if peer.is_some() {
            let receive = Op::receive(peer, self.header.pp_comm, Some(tag));
            self.then(receive.counted_as(Activity::Pipeline));
        }
    }

    fn then(&mut self, op: Op) {
        self.latest = Some(self.script.add_after(self.latest, op));
    }
}

fn compute(time: Time) -> Op {
    Op::compute(time).counted_as(Activity::Compute)
}
