//! The kernel alone, on nodes that only pass messages on: windows against one queue.

#![expect(missing_docs, reason = "criterion's macros make public functions")]

use std::ops::ControlFlow;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use packetloom_kernel::{Context, Control, Delays, Factory, Message, Model, Node, NodeId, Options};
use packetloom_units::{Time, mix};
use serde::{Deserialize, Serialize};

const NODES: u32 = 1024;
const NEIGHBOURS: u64 = 16;
const MESSAGES_PER_NODE: u64 = 16;
const LOOKAHEAD: Time = Time::from_us(1);
const DURATION: Time = Time::from_us(30);

struct Relay;

struct Station(u32);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Baton {
    link: u16,
    seed: u64,
}

impl Message for Baton {
    fn take(&mut self) -> Self {
        *self
    }

    fn precedence(&self, _: Time) -> u16 {
        self.link
    }
}

impl Model for Relay {
    type Message = Baton;
    type Signal = u64;
    type Stats = ();
}

impl Factory<Relay> for Relay {
    type Node = Station;

    fn build(&self, id: NodeId) -> Box<Station> {
        Box::new(Station(id.0))
    }

    fn retire(&self, _: Box<Station>, (): &mut ()) {}

    fn retire_message(&self, _: NodeId, _: Baton, (): &mut ()) {}
}

impl Node<Relay> for Station {
    fn on_arrival(&mut self, baton: &mut Baton, context: &mut Context<Relay>) {
        self.on_signal(baton.seed, context);
    }

    fn on_timer(&mut self, _: u32, _: &mut Context<Relay>) {}

    fn on_signal(&mut self, seed: u64, context: &mut Context<Relay>) {
        let seed = mix(seed);
        let (link, jitter) = ((seed % NEIGHBOURS) as u16, Time::from_ps(seed >> 46));
        let to = NodeId((self.0 + 1 + u32::from(link)) % NODES);
        context.send(to, context.now() + LOOKAHEAD + jitter, Baton { link, seed });
    }
}

fn controls() -> Vec<Control<u64>> {
    let control =
        |signal| Control { node: NodeId(signal as u32 % NODES), time: Time::ZERO, signal };
    (0..u64::from(NODES) * MESSAGES_PER_NODE).map(control).collect()
}

fn events_on(threads: usize) -> u64 {
    let (delays, mut options) = (Delays::new(NODES, LOOKAHEAD), Options::default());
    (options.threads, options.stop_at) = (threads, DURATION);
    let mut go_on = |_: &_| ControlFlow::Continue(());
    packetloom_kernel::run(&Relay, &delays, controls(), &options, &mut go_on).progress.events
}

fn kernel(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("kernel");
    group.throughput(Throughput::Elements(events_on(1))).sample_size(10);
    group.bench_function("one queue", |bencher| {
        let delays = Delays::new(NODES, LOOKAHEAD);
        bencher.iter(|| packetloom_kernel::run_reference(&Relay, &delays, controls(), DURATION));
    });
    group.bench_function("windows, one thread", |bencher| bencher.iter(|| events_on(1)));
    group.bench_function("windows, two threads", |bencher| bencher.iter(|| events_on(2)));
    group.finish();
}

criterion_group!(benches, kernel);
criterion_main!(benches);
