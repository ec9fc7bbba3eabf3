//! What the readers of flow lists share.

use std::sync::Arc;

use packetloom_collectives::{Flow, FlowList, Trigger};

use crate::{Error, Format, Result, Source, Trace, TraceOptions};

/// Flows, each with the line that it came from.
#[derive(Default)]
pub(crate) struct FlowLines {
    pub flows: Vec<Flow>,
    lines: Vec<usize>,
}

impl FlowLines {
    pub fn push(&mut self, line: usize, flow: Flow) {
        self.flows.push(flow);
        self.lines.push(line);
    }

    /// An error at the line of the flow that has this `index`.
    pub fn error(&self, source: &Source, index: usize, message: impl Into<String>) -> Error {
        source.error_at(self.lines[index], message)
    }

    pub fn len(&self) -> usize {
        self.flows.len()
    }

    /// The fewest ranks that hold both ends of every flow.
    pub fn ranks(&self) -> u32 {
        self.flows.iter().map(|flow| flow.src.max(flow.dst) + 1).max().unwrap_or(0)
    }

    pub fn into_trace(
        mut self,
        source: &Source,
        format: Format,
        ranks: u32,
        triggers: Vec<Trigger>,
        options: &TraceOptions,
    ) -> Result<Trace> {
        if self.flows.is_empty() {
            return Err(source.error("expected at least one flow, found none"));
        }
        for flow in self.flows.iter_mut().filter(|flow| flow.bytes != Flow::ENDLESS) {
            flow.bytes = flow.bytes.scaled(options.scale);
        }
        let list = FlowList::new(ranks, self.flows, triggers)
            .map_err(|error| source.error_at(self.lines[error.flow], error.message))?;
        let sizes = || list.flows().iter().map(|flow| flow.bytes);
        Ok(Trace {
            messages: list.flows().len() as u64,
            message_bytes: sizes().filter(|&size| size != Flow::ENDLESS).sum(),
            extra_classes: list.flows().iter().map(|flow| flow.class).max().unwrap_or(0),
            is_endless: sizes().any(|size| size == Flow::ENDLESS),
            lines: Some((source.name().into(), self.lines.into())),
            ..Trace::new(format, Arc::new(list.clone()))
        })
    }
}
