//! Job logs and their replay, through the public API.

mod acme;
mod backfill;
#[expect(dead_code, reason = "shared with other crates")]
#[path = "../../../flow/tests/flow/fixtures.rs"]
mod fixtures;
#[path = "../../../placement/tests/placement/online.rs"]
mod online;
mod replay;
mod restarts;

use fixtures::*;
use online::online_policies;
