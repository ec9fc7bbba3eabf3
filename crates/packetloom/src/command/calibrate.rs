//! `packetloom calibrate`: fits a scenario to the output of nccl-tests.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use packetloom_collectives::Operation;
use packetloom_report::{Calibration, html, human, replace_file};

use super::{Environment, Overrides};
use crate::calibrate::Problem;
use crate::{Document, Error, Result};

/// The first line of a scenario that this command wrote.
const MARK: &str = "# Fitted to nccl-tests by packetloom calibrate.\n";

/// What [`calibrate()`] fits to, and where it writes.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct CalibrateOptions {
    /// The output of nccl-tests on one cluster. Runs on one, two and four servers tell most.
    #[cfg_attr(feature = "cli", arg(value_name = "LOG", required = true))]
    pub logs: Vec<PathBuf>,
    /// Write the fitted scenario here, and its plots beside it as FILE.html.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE.toml"))]
    pub out: Option<PathBuf>,
    /// The collective of every run [default: as each log shows]
    #[cfg_attr(feature = "cli", arg(long, value_name = "OPERATION", value_parser = super::collective::parse_operation))]
    pub collective: Option<Operation>,
    /// The ranks of a run whose log does not show them.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub gpus: Option<NonZeroU32>,
    /// Applied before the logs fill in what is left open.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub overrides: Overrides,
}

/// Fits `[library]` to the logs, on the cluster of `scenario`, which may be empty. It stores nothing
/// in the environment's folder.
pub fn calibrate(
    mut scenario: Document,
    options: CalibrateOptions,
    env: &Environment,
) -> Result<Calibration> {
    if options.overrides.trace.is_some() {
        return Err(Error::input("`calibrate` replays no trace"));
    }
    options.overrides.apply(&mut scenario)?;
    let problem = Problem::new(scenario, &options.logs, (options.collective, options.gpus))?;
    let started = |files: &[PathBuf]| {
        let inputs = [files, &options.logs].concat();
        options.out.iter().try_for_each(|out| check_outputs(out, &inputs))?;
        env.monitor().started()?;
        env.warn(&problem.warnings);
        Ok(())
    };
    let progress = |share| env.monitor().progress(share, &"simulating the logs' sizes");
    let mut calibration = problem.solve((env, env.threads_or_all()), started, progress)?;
    env.warn(calibration.warnings.iter().skip(problem.warnings.len()));
    calibration.scenario.insert_str(0, MARK);
    calibration.version = env!("CARGO_PKG_VERSION").to_owned();
    let names = options.logs.iter().flat_map(|log| log.file_name());
    calibration.setup.insert(
        "Logs".into(),
        vec![human::list(&Vec::from_iter(names.map(|it| it.display().to_string())))],
    );
    let reported = env.monitor().result(&calibration);
    if let Some(out) = options.out.filter(|_| !calibration.rows.is_empty()) {
        write(&out, &calibration.scenario)?;
        write(&page_beside(&out), &html::of_calibration(&calibration))?;
    }
    reported.map(|()| calibration)
}

fn page_beside(out: &Path) -> PathBuf {
    out.with_extension("html")
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses what would cost the user an input, or a page that is not an earlier calibration's.
fn check_outputs(out: &Path, inputs: &[PathBuf]) -> Result<()> {
    let page = page_beside(out);
    let is_input = |file: &Path| {
        fs::canonicalize(file)
            .is_ok_and(|file| inputs.iter().flat_map(fs::canonicalize).any(|it| it == file))
    };
    let is_ours = |text: String| text.contains("<title>Packetloom calibration</title>");
    let problem =
        if out.is_dir() || page == out || out.file_name().and_then(|it| it.to_str()).is_none() {
            format!("{} is no name for a scenario", out.display())
        } else if is_input(out) {
            format!("{} is one of the inputs", out.display())
        } else if page.exists() && !fs::read_to_string(&page).is_ok_and(is_ours) {
            format!("the plots would replace {}, which is not a calibration's", page.display())
        } else {
            let made = fs::create_dir_all(folder_of(out))
                .and_then(|()| tempfile::tempfile_in(folder_of(out)));
            let Err(error) = made else { return Ok(()) };
            format!("cannot write {}: {error}", out.display())
        };
    Err(Error::input(problem).help("give --out another FILE.toml"))
}

fn write(file: &Path, text: &str) -> Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let written = replace_file(folder_of(file), &name, |to| to.write_all(text.as_bytes()));
    written.map_err(|error| Error::failure(format!("cannot write {}: {error}", file.display())))
}
