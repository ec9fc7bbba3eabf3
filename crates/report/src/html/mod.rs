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

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{OutputFolder, SCHEMA_VERSION};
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
    #[derive(Deserialize)]
    struct Outline {
        schema_version: Option<u32>,
        network: Option<IgnoredAny>,
        hostlist: Option<IgnoredAny>,
        collective: Option<IgnoredAny>,
        command: Option<IgnoredAny>,
        mean_jct_s: Option<IgnoredAny>,
        max_load: Option<IgnoredAny>,
        study: Option<IgnoredAny>,
        front: Option<IgnoredAny>,
        median_error: Option<IgnoredAny>,
    }

    let stored = Stored::open(folder)?;
    let refuse = |problem| Err(stored.error(OutputFolder::SUMMARY, problem));
    let page = match stored.summary::<Outline>()? {
        Outline { schema_version: Some(version), .. } if version > SCHEMA_VERSION => {
            return refuse("it was written by a newer Packetloom");
        }
        Outline { network: Some(_), .. } => run::page(&stored)?,
        Outline { hostlist: Some(_), .. } => advice::page(&stored)?,
        Outline { collective: Some(_), .. } => bandwidths::page(&stored)?,
        Outline { command: Some(_), .. } => comparison::page(&stored.summary()?),
        Outline { mean_jct_s: Some(_), .. } => replay::page(&stored)?,
        Outline { max_load: Some(_), .. } => loads::page(&stored)?,
        Outline { study: Some(_), .. } => study::page(&stored.summary()?),
        Outline { front: Some(_), .. } => search::page(&stored)?,
        Outline { median_error: Some(_), .. } => calibration::page(&stored.summary()?),
        _ => return refuse("expected the results that a command's --out stored"),
    };
    Ok(page.finish())
}
