//! Which command stored a folder of results.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Result;
use super::stored::Stored;
use crate::{OutputFolder, SCHEMA_VERSION};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Run,
    Place,
    Collective,
    Compare,
    Replay,
    Loads,
    Study,
    Search,
    Calibrate,
}

/// The first of these fields that a summary has tells its kind.
const FIELDS: [(&str, Kind); 9] = [
    ("network", Kind::Run),
    ("hostlist", Kind::Place),
    ("collective", Kind::Collective),
    ("command", Kind::Compare),
    ("mean_jct_s", Kind::Replay),
    ("max_load", Kind::Loads),
    ("study", Kind::Study),
    ("front", Kind::Search),
    ("median_error", Kind::Calibrate),
];

#[derive(Deserialize)]
struct Version {
    schema_version: Option<u32>,
}

impl Kind {
    pub(super) fn of(stored: &Stored<'_>) -> Result<Self> {
        let refusal = |problem| stored.error(OutputFolder::SUMMARY, problem);
        if stored.summary::<Version>()?.schema_version > Some(SCHEMA_VERSION) {
            return Err(refusal("it was written by a newer Packetloom"));
        }
        let fields: BTreeMap<String, IgnoredAny> = stored.summary()?;
        let kind = FIELDS.iter().find(|(field, _)| fields.contains_key(*field));
        kind.map(|&(_, kind)| kind)
            .ok_or_else(|| refusal("expected the results that a command's --out stored"))
    }
}
