//! The runs of the logs on one scenario's cluster, planned and simulated as `collective` would.

use packetloom_collectives::{
    Call, Choice, CollectiveJob, Gpu, Layout, Library, LibraryConfig, LoneCall, Operation,
};
use packetloom_kernel::par_map;
use packetloom_report::{CalibrationRow, Status};
use packetloom_units::Bytes;
use serde_json::json;

use super::logs::Run;
use crate::command::Environment;
use crate::{Control, Document, Error, Plan, Result, Scenario};

/// A call of more packets and messages than this is simulated at the hybrid level.
const MOST_PACKETS: u64 = 300_000;

pub(super) struct Bench<'a> {
    /// The whole scenario, with its own jobs.
    pub document: Document,
    pub gpu: Gpu,
    pub config: LibraryConfig,
    mtu: u64,
    runs: Vec<PlacedRun<'a>>,
}

struct PlacedRun<'a> {
    run: &'a Run,
    /// The scenario with that run as its only job.
    document: Document,
    hosts: u32,
    call: Call,
    layout: Layout,
    library: Library,
}

/// Writes into `document` the keys of `config` that differ from `stated`, and returns them.
pub(super) fn set(
    document: &mut Document,
    config: &LibraryConfig,
    stated: &LibraryConfig,
) -> Result<Vec<(String, serde_json::Value)>> {
    let (keys, stated) = (json!(config), json!(stated));
    let changed =
        keys.as_object().into_iter().flatten().filter(|(key, value)| stated[key] != **value);
    let changed =
        Vec::from_iter(changed.map(|(key, value)| (format!("library.{key}"), value.clone())));
    changed.iter().try_for_each(|(key, value)| document.set(&format!("{key}={value}")))?;
    Ok(changed)
}

impl<'a> Bench<'a> {
    pub fn new(document: Document, runs: &'a [Run], env: &Environment) -> Result<Self> {
        let placed = runs.iter().map(|run| PlacedRun::new(&document, run, env));
        let runs = placed.collect::<Result<Vec<_>>>()?;
        let first = Scenario::resolve(&runs[0].document, &env.registry)?;
        if first.scale().is_scaled() {
            return Err(document.origin("scale").error("a calibration runs each size as it is"));
        }
        let mtu = first.nic.mtu.get().max(1);
        Ok(Self { document, gpu: first.gpu, config: first.general.library, mtu, runs })
    }

    fn rows(&self) -> impl Iterator<Item = (&PlacedRun<'a>, Bytes, f64)> {
        self.runs.iter().flat_map(|placed| {
            placed.run.rows.iter().map(move |&(size, time)| (placed, size, time.as_secs_f64()))
        })
    }

    /// In seconds, row by row.
    pub fn measured(&self) -> Vec<f64> {
        self.rows().map(|(_, _, seconds)| seconds).collect()
    }

    /// What is chosen for each row under `config`, and its quick estimate.
    pub fn plan(
        &self,
        config: &LibraryConfig,
        threads: usize,
    ) -> Result<(Vec<Choice>, Vec<LoneCall>)> {
        let planned = par_map(threads, self.rows(), |(placed, size, _)| {
            let (mut call, mut library) = (placed.call, placed.library.clone());
            (call.size, library.tuning.config) = (size, *config);
            let schedule = CollectiveJob::new(call).schedule(placed.layout.members());
            let workload = schedule.and_then(|it| it.workload(&placed.layout, &library));
            let workload = workload.map_err(Error::input)?;
            let planned = workload.as_planned().expect("a collective job to be a schedule");
            let call = planned.first_call().expect("it to have its call");
            Ok((planned.choice(call), LoneCall::new(planned, call)))
        });
        planned.into_iter().collect()
    }

    /// Simulates every row under `config`, whose `calls` they are. `None` if that is interrupted.
    pub fn simulate(
        &self,
        config: &LibraryConfig,
        (choices, calls): (&[Choice], &[LoneCall]),
        (env, threads): (&Environment, usize),
    ) -> Result<Option<Vec<CalibrationRow>>> {
        let rows = self.rows().zip(choices.iter().zip(calls));
        let rows = par_map(threads, rows, |((placed, size, measured), (choice, call))| {
            let (mut document, (messages, bytes)) = (placed.document.clone(), call.traffic());
            set(&mut document, config, &self.config)?;
            document.set_as("the log", &format!("job.size={size}"))?;
            if messages.saturating_add(bytes / self.mtu) > MOST_PACKETS {
                document.set("fidelity=hybrid")?;
            }
            let scenario = Scenario::resolve(&document, &env.registry)?;
            let control =
                Control { threads: Some(1), interrupt: Some(&env.cancel), ..Control::default() };
            let summary = Plan::new(&scenario)?.run(&control)?.summary;
            match summary.status {
                Status::Complete => {}
                Status::Interrupted => return Ok(None),
                status => {
                    let (origin, cause) =
                        (&placed.run.origin, summary.stuck.as_deref().unwrap_or(status.name()));
                    return Err(Error::input(format!(
                        "{origin}: {size} does not finish in this scenario: {cause}"
                    )));
                }
            }
            let mut row = CalibrationRow::default();
            row.collective = placed.call.operation.to_string();
            (row.gpus, row.hosts, row.size_bytes) =
                (placed.layout.members(), placed.hosts, size.get());
            row.measured_us = (1e12 * measured).round() / 1e6;
            (row.time_us, row.approximate) =
                (summary.makespan_ns.0.as_us_f64(), scenario.is_approximate());
            row.algorithm = choice.algorithm.unwrap_or("auto").into();
            row.protocol = choice.protocol.to_string();
            Ok(Some(row))
        });
        rows.into_iter().collect()
    }
}

impl<'a> PlacedRun<'a> {
    fn new(whole: &Document, run: &'a Run, env: &Environment) -> Result<Self> {
        let (mut document, shape) = (whole.clone(), run.shape);
        document.keep_one_collective();
        let mut settings =
            vec![format!("collective={}", shape.operation), format!("gpus={}", shape.ranks)];
        settings.extend(shape.protocol.map(|protocol| format!("protocol={protocol}")));
        // The setting does not touch a collective for which NCCL lacks that algorithm.
        let suits = |name: &&str| match shape.operation {
            Operation::Allreduce => *name != "pat",
            Operation::Allgather | Operation::ReduceScatter => matches!(*name, "ring" | "pat"),
            _ => false,
        };
        settings.extend(shape.algorithm.filter(suits).map(|name| format!("algorithm={name}")));
        settings
            .iter()
            .try_for_each(|setting| document.set_as(&run.origin, &format!("job.{setting}")))?;
        let placed = Self::of(document, run, env)?;
        match shape.hosts {
            Some((hosts, _)) if hosts != placed.hosts => {
                let mut document = placed.document;
                document
                    .set_as(&run.origin, &format!("job.hosts={:?}", Vec::from_iter(0..hosts)))?;
                Self::of(document, run, env)
            }
            _ => Ok(placed),
        }
    }

    fn of(document: Document, run: &'a Run, env: &Environment) -> Result<Self> {
        let scenario = Scenario::resolve(&document, &env.registry)?;
        let plan = Plan::new(&scenario)?;
        let planned =
            plan.jobs[0].workload.as_planned().expect("a collective job to be a schedule");
        Ok(Self {
            run,
            document,
            hosts: plan.jobs[0].hosts(&scenario.topology).len() as u32,
            call: planned.call_of(planned.first_call().expect("it to have its call")),
            layout: planned.layout().clone(),
            library: planned.library().clone(),
        })
    }
}
