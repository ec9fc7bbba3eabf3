//! One offline HTML page for a folder of results.
//!
//! Plots are SVG drawn here, so the page needs no script to be read. Each has a bounded number of
//! marks: what does not fit is merged, and the caption says how.

mod advice;
mod aggregation;
mod axis;
mod bandwidths;
mod calibration;
mod charts;
mod comparison;
mod cost;
mod heat_map;
mod job_map;
mod kind;
mod loads;
mod page;
mod replay;
mod run;
mod search;
mod setup;
mod stored;
mod study;
mod svg;
mod tiers;
mod training;

use std::path::Path;

use kind::Kind;
pub use setup::describe;
use stored::Stored;

/// Why a folder cannot be made into a page. It names the file, and the line where there is one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(String);

type Result<T> = std::result::Result<T, ReadError>;

/// The page that plots a calibration's measured and simulated times.
pub fn of_calibration(calibration: &crate::Calibration) -> String {
    calibration::page(calibration).finish()
}

/// The page for the results in `folder`, whichever command stored them.
pub fn render(folder: &Path) -> Result<String> {
    let stored = Stored::open(folder)?;
    let page = match Kind::of(&stored)? {
        Kind::Run => run::page(&stored)?,
        Kind::Place => advice::page(&stored)?,
        Kind::Collective => bandwidths::page(&stored)?,
        Kind::Compare => comparison::page(&stored.summary()?),
        Kind::Replay => replay::page(&stored)?,
        Kind::Loads => loads::page(&stored)?,
        Kind::Study => study::page(&stored.summary()?),
        Kind::Search => search::page(&stored.summary()?),
        Kind::Calibrate => calibration::page(&stored.summary()?),
    };
    Ok(page.finish())
}

/// What the command printed that stored the results in `folder`.
pub fn table(folder: &Path) -> Result<String> {
    let stored = Stored::open(folder)?;
    Ok(match Kind::of(&stored)? {
        Kind::Run => stored.summary::<crate::Summary>()?.to_string(),
        Kind::Place => stored.summary::<crate::Advice>()?.to_string(),
        Kind::Collective => stored.summary::<crate::Bandwidths>()?.to_string(),
        Kind::Compare => stored.summary::<crate::Comparison>()?.to_string(),
        Kind::Replay => stored.summary::<crate::ReplaySummary>()?.to_string(),
        Kind::Loads => stored.summary::<crate::LoadsSummary>()?.to_string(),
        Kind::Study => stored.summary::<crate::Study>()?.to_string(),
        Kind::Search => stored.summary::<crate::Search>()?.to_string(),
        Kind::Calibrate => stored.summary::<crate::Calibration>()?.to_string(),
    })
}
