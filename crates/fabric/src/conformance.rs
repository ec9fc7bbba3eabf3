//! Checks that a model keeps the fabric's promises. Call it from the model's own tests.
//!
//! ```
//! use std::sync::Arc;
//! use packetloom_fabric::{Models, conformance, switch::InputQueued};
//!
//! let mut models = Models::default();
//! models.switch = Arc::new(InputQueued::default());
//! conformance::check(&models)?;
//! # Ok::<(), conformance::Failure>(())
//! ```

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use packetloom_collectives::{Flow, FlowList, Start};
use packetloom_topology::kinds::{LeafSpine, Star};
use packetloom_topology::{GpuId, Settings, TopologyModel};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::config::{FlowControl, Job, Setup};
use crate::models::Models;
use crate::run::{Outcome, RunOptions, Simulation, Status};
use crate::stats::Violation;

const FLOW_CONTROLS: [FlowControl; 4] =
    [FlowControl::Pfc, FlowControl::Credit, FlowControl::Lossy, FlowControl::Trim];
const HOSTS: u32 = 12;
/// Thousands of times what any case needs.
const TIME_LIMIT: Time = Time::from_secs(1);

/// Runs `models` through an incast and through mixed traffic, with small buffers, under every flow
/// control that they accept. Returns the names of the cases that ran.
///
/// # Errors
/// The first promise that was broken, with its case.
pub fn check(models: &Models) -> Result<Vec<String>, Failure> {
    let (mut passed, mut refusal) = (Vec::new(), String::new());
    for flow_control in FLOW_CONTROLS {
        for (name, setup) in [("incast", incast()), ("mixed traffic", mixed_traffic())] {
            let case = format!("{name} under {flow_control:?}");
            match Simulation::new(with_small_buffers(setup, flow_control), models.clone()) {
                Ok(simulation) => {
                    let failure =
                        |(promise, detail)| Failure { promise, case: case.clone(), detail };
                    examine(&simulation, flow_control).map_err(failure)?;
                    passed.push(case);
                }
                Err(error) => refusal = error.message,
            }
        }
    }
    if passed.is_empty() {
        return Err(Failure {
            promise: Promise::Progress,
            case: "every case".into(),
            detail: refusal,
        });
    }
    Ok(passed)
}

/// What every model must keep to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Promise {
    /// Every flow finishes, and the model does not panic.
    Progress,
    /// Every byte and credit is accounted for, also when a run is stopped with its queues full.
    Conservation,
    /// Under PFC and credits, nothing is dropped.
    Losslessness,
    /// The same set-up gives the same outcome, on any number of threads.
    Determinism,
    /// A node learns of another only through a link, so running nodes a window at a time gives the
    /// outcome of running all events in the order of time.
    Lookahead,
}

/// A promise that a model broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{promise:?} fails in {case}: {detail}")]
#[non_exhaustive]
pub struct Failure {
    /// Which.
    pub promise: Promise,
    /// The traffic and the flow control.
    pub case: String,
    /// What was seen.
    pub detail: String,
}

type Verdict<T = ()> = Result<T, (Promise, String)>;

fn examine(simulation: &Simulation, flow_control: FlowControl) -> Verdict {
    let options = |threads, stop_at| RunOptions {
        threads: NonZeroUsize::new(threads),
        stop_at: Some(stop_at),
    };
    let run = |threads, stop_at| guarded(|| simulation.run(&options(threads, stop_at)));
    let outcome = run(1, TIME_LIMIT)?;
    let lost = outcome.totals.drops + outcome.totals.trims;
    if flow_control.is_lossless() && lost > 0 {
        return Err((Promise::Losslessness, format!("{lost} packets were lost")));
    }
    if outcome.status != Status::Complete {
        return Err((Promise::Progress, format!("the run ended as {:?}", outcome.status)));
    }
    run(1, simulation.bounds()[0] / 2)?;
    same(&outcome, &run(1, TIME_LIMIT)?, Promise::Determinism, "a second run")?;
    let in_order = guarded(|| simulation.run_reference(&options(1, TIME_LIMIT)))?;
    same(&outcome, &in_order, Promise::Lookahead, "a run in the order of time")?;
    same(&outcome, &run(3, TIME_LIMIT)?, Promise::Determinism, "a run on three threads")
}

fn guarded(run: impl FnOnce() -> Result<Outcome, Violation>) -> Verdict<Outcome> {
    let outcome = catch_unwind(AssertUnwindSafe(run)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        (Promise::Progress, format!("a panic: {message}"))
    })?;
    outcome.map_err(|violation| (Promise::Conservation, violation.to_string()))
}

fn same(first: &Outcome, other: &Outcome, promise: Promise, what: &str) -> Verdict {
    if first == other {
        return Ok(());
    }
    Err((
        promise,
        format!("{what} gave another outcome, which ends at {} against {}", other.end, first.end),
    ))
}

fn with_small_buffers(mut setup: Setup, flow_control: FlowControl) -> Setup {
    let (switch, queue) = (&mut setup.switch, Some(Bytes::from_kib(64)));
    switch.flow_control = flow_control;
    (switch.pfc.pause_above, switch.credit.buffer, switch.lossy.queue, switch.trim.queue) =
        (queue, queue, queue, queue);
    (switch.ecn.min, switch.ecn.max) = (Some(Bytes::from_kib(12)), Some(Bytes::from_kib(48)));
    setup
}

fn incast() -> Setup {
    let flows = (1..HOSTS).map(|src| Flow::new(src, 0, Bytes::new(300_000), Start::At(Time::ZERO)));
    setup(&Star::new(HOSTS), Settings::default(), &[flows.collect()])
}

/// Two classes of flows of all sizes, over several paths, between links of two rates.
fn mixed_traffic() -> Setup {
    let mut random = Random::new(1, Purpose::Traffic, 0);
    let mut flow = |index: u32| {
        let dst = (index + 1 + random.below(u64::from(HOSTS) - 1) as u32) % HOSTS;
        let size = Bytes::new(random.below(400_000) >> (index % 5 * 4));
        Flow::new(index % HOSTS, dst, size, Start::At(Time::from_ns(random.below(20_000))))
    };
    let jobs = [(); 2].map(|()| (0..60).map(&mut flow).collect());
    let mut settings = Settings::default();
    settings.links.uplink_rate = Some(Rate::from_gbps(100));
    setup(&LeafSpine::new(3, 2, HOSTS / 3), settings, &jobs)
}

fn setup(kind: &dyn TopologyModel, settings: Settings, jobs: &[Vec<Flow>]) -> Setup {
    let mut setup = Setup::new(Arc::new(kind.build(&settings).expect("a valid topology")));
    for (flows, class) in jobs.iter().zip(0..) {
        let list =
            FlowList::new(HOSTS, flows.clone(), Vec::new()).expect("flows between the hosts");
        let job =
            Job::new(format!("class{class}"), (0..HOSTS).map(GpuId).collect(), Arc::new(list));
        setup.jobs.push(Job { class, records_flows: true, ..job });
    }
    setup
}
