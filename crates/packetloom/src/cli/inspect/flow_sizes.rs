//! Facts about a distribution of flow sizes.

use packetloom_formats::{Source, flow_sizes};
use serde_json::{Value, json};

use super::{Args, terminal};
use crate::error::{Error, Result};

pub(super) fn facts(args: &Args) -> Result<Value> {
    let parsed = Source::open(&args.input)
        .and_then(|source| flow_sizes::read(&source))
        .map_err(Error::input)?;
    terminal::warn(&parsed.warnings);
    let sizes = parsed.value;
    Ok(
        json!({ "points": sizes.point_count(), "mean_bytes": sizes.mean(), "largest_bytes": sizes.largest().get() }),
    )
}
