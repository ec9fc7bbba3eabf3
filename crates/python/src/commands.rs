//! Calls a command. Its options come as the words of a command line, so that they have the
//! command's own defaults, checks and messages.

use std::path::PathBuf;

use clap::{Args, Parser};
use packetloom::command::{self, Environment, Output, Overrides};
use packetloom::report::Fidelity;
use packetloom::{Document, Error, Result};
use pyo3::FromPyObject;

/// A scenario's label, and its keys as JSON unless the label is its path.
#[derive(FromPyObject)]
pub(crate) struct Scenario(String, Option<String>);

#[derive(Parser)]
#[command(no_binary_name = true)]
enum Command {
    Run {
        #[arg(long)]
        explain: bool,
        #[arg(long)]
        dry_run: bool,
        /// Its folder is there only to hold its tables.
        #[arg(long)]
        temporary: bool,
        #[command(flatten)]
        common: Common<Nothing>,
    },
    Compare(Common<command::CompareOptions>),
    Search {
        #[arg(long, value_parser = ["hybrid", "packet"])]
        fidelity: Option<String>,
        #[command(flatten)]
        common: Common<command::SearchOptions>,
    },
    Loads(Common<Nothing>),
    Replay {
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        common: Common<command::ReplayOptions>,
    },
    Place(Common<command::PlaceOptions>),
    Collective(Common<command::CollectiveOptions>),
    Calibrate {
        #[command(flatten)]
        options: command::CalibrateOptions,
        #[command(flatten)]
        threads: Threads,
    },
    Study {
        name: Option<String>,
        #[command(flatten)]
        options: command::StudyOptions,
        #[command(flatten)]
        resources: Resources,
    },
    Inspect {
        #[command(flatten)]
        options: command::InspectOptions,
    },
    Models {
        name: Option<String>,
    },
    Schema,
}

/// A command's own `options`, with those that all share which take a scenario.
#[derive(Args)]
struct Common<T: Args> {
    #[command(flatten)]
    options: T,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Args)]
struct Nothing {}

#[derive(Args)]
struct Threads {
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Args)]
struct Resources {
    #[command(flatten)]
    threads: Threads,
    #[arg(long)]
    out: Option<PathBuf>,
}

pub(crate) fn execute(
    words: Vec<String>,
    scenarios: &[Scenario],
    mut env: Environment,
) -> Result<Box<dyn Output>> {
    fn boxed(result: Result<impl Output + 'static>) -> Result<Box<dyn Output>> {
        Ok(Box::new(result?))
    }

    let env = &mut env;
    match Command::try_parse_from(words).map_err(|error| without_usage(&error))? {
        Command::Run { dry_run: true, common, .. } => {
            boxed(command::dry_run(common.document(&scenarios[0], env)?, env))
        }
        Command::Run { explain, temporary, common, .. } => {
            let (mut document, mut options) =
                (common.document(&scenarios[0], env)?, command::RunOptions::default());
            options.explain = explain;
            // Sampling every queue slows a short run, and the command does it only for `--out`.
            if temporary && !document.has("watch.hottest") {
                document.set("watch.hottest=0")?;
            }
            boxed(command::run(document, options, env))
        }
        Command::Compare(common) => {
            boxed(command::compare(common.labelled(scenarios, env)?, common.options, env))
        }
        Command::Search { fidelity, mut common } => {
            common.options.fidelity =
                fidelity.filter(|it| it == "packet").map(|_| Fidelity::Packet);
            boxed(command::search(common.labelled(scenarios, env)?, common.options, env))
        }
        Command::Loads(common) => boxed(command::loads(common.document(&scenarios[0], env)?, env)),
        Command::Replay { dry_run, mut common } => {
            let document = common.document(&scenarios[0], env)?;
            common.options.format = common.overrides.format;
            match dry_run {
                true => boxed(command::dry_replay(document, common.options, env)),
                false => boxed(command::replay(document, common.options, env)),
            }
        }
        Command::Place(common) => {
            boxed(command::place(common.document(&scenarios[0], env)?, common.options, env))
        }
        Command::Collective(Common { mut options, overrides, resources }) => {
            options.overrides = overrides;
            boxed(command::collective(scenarios[0].open()?, options, resources.given_to(env)))
        }
        Command::Calibrate { options, threads } => {
            env.threads = threads.count();
            boxed(command::calibrate(scenarios[0].open()?, options, env))
        }
        Command::Study { name: Some(name), options, resources } => {
            boxed(command::study(&name, options, resources.given_to(env)))
        }
        Command::Study { name: None, .. } => Ok(Box::new(command::studies())),
        Command::Inspect { options } => match &scenarios[0] {
            Scenario(input, None) => boxed(command::inspect(input.clone(), options, env)),
            keys => boxed(command::inspect_scenario(keys.open()?, options, env)),
        },
        Command::Models { name } => boxed(command::models(name.as_deref(), &env.registry)),
        Command::Schema => Ok(Box::new(command::schema(&env.registry))),
    }
}

fn without_usage(error: &clap::Error) -> Error {
    let text = error.to_string();
    Error::input(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
}

impl<T: Args> Common<T> {
    /// `scenario` with the overrides made. `env` gets the threads and the folder.
    fn document(&self, scenario: &Scenario, env: &mut Environment) -> Result<Document> {
        self.resources.given_to(env);
        let mut document = scenario.open()?;
        self.overrides.apply(&mut document)?;
        Ok(document)
    }

    fn labelled(
        &self,
        scenarios: &[Scenario],
        env: &mut Environment,
    ) -> Result<Vec<(String, Document)>> {
        scenarios.iter().map(|it| Ok((it.0.clone(), self.document(it, env)?))).collect()
    }
}

impl Threads {
    fn count(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }
}

impl Resources {
    fn given_to<'a>(&self, env: &'a mut Environment) -> &'a Environment {
        (env.threads, env.out) = (self.threads.count(), self.out.clone());
        env
    }
}

impl Scenario {
    /// Keys are read as TOML, so that an error can show the one at fault.
    fn open(&self) -> Result<Document> {
        let Self(label, Some(json)) = self else { return command::open(&self.0) };
        let refuse = |error: &dyn std::error::Error| Error::input(format!("{label}: {error}"));
        let keys: serde_json::Value = serde_json::from_str(json).map_err(|error| refuse(&error))?;
        Document::parse(label, &toml::to_string(&keys).map_err(|error| refuse(&error))?)
    }
}
