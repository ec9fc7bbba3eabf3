//! Packetloom's results, and the forms they take: tables, JSON, CSV files and HTML.
//!
//! Nothing here knows how a result was produced.

pub mod html;
pub mod human;

mod advice;
mod aggregation;
mod bandwidths;
mod bill;
mod breakdown;
mod calibration;
mod comparison;
mod comparison_table;
mod csv_file;
mod digest;
mod explanation;
mod fidelity;
mod folder;
mod forecast;
mod loads;
mod nanos;
mod replay;
mod replay_forecast;
mod replay_table;
mod run_table;
mod scale;
mod search;
mod search_table;
mod study;
mod summary;
mod text_table;
mod training;

pub use advice::{Advice, Choice, Neighbour};
pub use aggregation::{Fallback, JobAggregation, SlotUse};
pub use bandwidths::{BandwidthRow, Bandwidths};
pub use bill::BillLine;
pub use breakdown::Breakdown;
pub use calibration::{Calibration, CalibrationRow};
pub use comparison::{Comparison, ComparisonRow, Estimate, Sample};
pub use csv_file::{Cell, CsvFile};
pub use digest::Digest;
pub use explanation::{Cause, Limit};
pub use fidelity::Fidelity;
pub use folder::{OutputFolder, replace_file};
pub use forecast::Forecast;
pub use loads::{JobLoad, LinkLoad, LoadSpread, LoadsSummary};
pub use nanos::Nanos;
pub use replay::{ReplayEngine, ReplayInterval, ReplayJob, ReplaySummary};
pub use replay_forecast::ReplayForecast;
pub use scale::Scale;
pub use search::{Candidate, Dropped, Search};
pub use study::{Study, StudyRow, StudyTable};
pub use summary::{Engine, JobSummary, Network, Percentiles, SCHEMA_VERSION, Status, Summary};
pub use text_table::TextTable;
pub use training::TrainingFigures;

/// What was simulated, in words: some lines under each title.
pub type Description = indexmap::IndexMap<String, Vec<String>>;
