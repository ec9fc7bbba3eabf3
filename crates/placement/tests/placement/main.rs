//! Placement policies and MCCS, through the public API.

#[path = "../../../flow/tests/flow/fixtures.rs"]
mod fixtures;
mod interference;
mod mccs;
mod online;
mod optimal;
mod policies;
mod slurm;

use fixtures::*;
use online::online_policies;
