//! Facts about a trace.

use packetloom_formats::{TraceOptions, read_trace};
use serde_json::{Value, json};

use super::{Args, terminal};
use crate::error::{Error, Result};

pub(super) fn facts(args: &Args) -> Result<Value> {
    let mut options = TraceOptions::default();
    options.format = args.format;
    let parsed = read_trace(args.input.as_ref(), &options).map_err(Error::input)?;
    terminal::warn(&parsed.warnings);
    let trace = parsed.value;
    Ok(json!({
        "format": trace.format.name(),
        "ranks": trace.workload.ranks(),
        "messages": trace.messages,
        "message_bytes": trace.message_bytes.get(),
        "collectives": trace.collectives,
        "in_file": (!trace.facts.is_empty()).then_some(&trace.facts),
    }))
}
