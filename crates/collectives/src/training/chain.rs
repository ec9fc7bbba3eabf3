//! Writes a script as a GPU works: one thing after another, with some in the background.

use packetloom_units::{Bytes, Time};

use crate::{Activity, Op, OpId, Pass, Script};

/// Compute is gathered until something is sent, since a run's cost grows with its operations.
#[derive(Default)]
pub(super) struct Chain {
    script: Script,
    /// What the GPU's next operation waits for.
    awaited: Vec<OpId>,
    /// All compute so far, and the part that is in the script. No picosecond is lost between them.
    seconds: f64,
    written: Time,
    /// Whether a second chain may want the GPU meanwhile.
    is_shared: bool,
    pass: Option<Pass>,
}

impl Chain {
    pub fn work(&mut self, seconds: f64) {
        self.seconds += seconds;
    }

    /// The work from here on belongs to `pass`.
    pub fn begin(&mut self, pass: Option<Pass>) {
        if pass != self.pass {
            self.flush();
            self.pass = pass;
        }
    }

    /// Starts `op` in the background.
    pub fn start(&mut self, op: Op) -> OpId {
        self.flush();
        self.script.add_after(self.awaited.iter().copied(), op)
    }

    /// Starts `ops` together. The GPU waits for them all.
    pub fn then(&mut self, ops: impl IntoIterator<Item = Op>) {
        let started = Vec::from_iter(ops.into_iter().map(|op| self.start(op)));
        if !started.is_empty() {
            self.awaited = started;
        }
    }

    /// Computes for `seconds` while `op` runs, and waits for both.
    pub fn beside(&mut self, op: Option<Op>, seconds: f64) {
        let started = op.map(|op| self.start(op));
        self.work(seconds);
        self.wait_for(started);
    }

    pub fn wait_for(&mut self, ops: impl IntoIterator<Item = OpId>) {
        for op in ops {
            self.flush();
            self.awaited.push(op);
        }
    }

    /// Begins the first of two branches, which take turns to compute. Returns where both start.
    pub fn fork(&mut self) -> Vec<OpId> {
        self.flush();
        self.is_shared = true;
        self.awaited.clone()
    }

    /// Begins the second branch at `start`. Returns where the first ended.
    pub fn branch(&mut self, start: Vec<OpId>) -> Vec<OpId> {
        self.flush();
        std::mem::replace(&mut self.awaited, start)
    }

    pub fn join(&mut self, first_end: Vec<OpId>) {
        self.flush();
        self.is_shared = false;
        self.awaited.extend(first_end);
    }

    pub fn finish(mut self, stage: u32) -> Script {
        self.flush();
        self.script.stage = Some(stage);
        self.script
    }

    fn flush(&mut self) {
        let due = Time::from_secs_f64(self.seconds);
        if due > self.written {
            let mut op = Op::compute(due - self.written).counted_as(Activity::Compute);
            op.pass = self.pass;
            let op = if self.is_shared { op.on_stream(0) } else { op };
            let op = self.script.add_after(self.awaited.drain(..), op);
            self.awaited.push(op);
            self.written = due;
        }
    }
}

pub(super) fn bytes(values: f64, each: f64) -> Bytes {
    Bytes::new((values * each) as u64)
}
