//! One 64-port switch under each model and flow control, in data packets per second.

#![expect(missing_docs, reason = "criterion's macros make public functions")]

use std::{num::NonZeroUsize, sync::Arc};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use packetloom_collectives::{Flow, FlowList, Start};
use packetloom_fabric::config::FlowControl;
use packetloom_fabric::switch::{InputQueued, SharedBuffer, SwitchModel};
use packetloom_fabric::{Job, Models, RunOptions, Setup, Simulation};
use packetloom_topology::{GpuId, Settings, TopologyModel, kinds::Star};
use packetloom_units::{Bytes, Time};

const PORTS: u32 = 64;
const PACKETS_PER_PORT: u64 = 1024;

/// Every host sends to one of `receivers` others.
fn star(model: &Arc<dyn SwitchModel>, flow_control: FlowControl, receivers: u32) -> Simulation {
    let topology = Star::new(PORTS).build(&Settings::default()).expect("a star");
    let mut setup = Setup::new(Arc::new(topology));
    let mut models = Models::default();
    (models.switch, setup.switch.flow_control) = (model.clone(), flow_control);
    let size = Bytes::new(PACKETS_PER_PORT * setup.nic.mtu.get());
    let flow = |src| Flow::new(src, (src + 1) % receivers, size, Start::At(Time::ZERO));
    let flows = FlowList::new(PORTS, (0..PORTS).map(flow).collect(), Vec::new()).expect("flows");
    setup.jobs.push(Job::new("flows", (0..PORTS).map(GpuId).collect(), Arc::new(flows)));
    Simulation::new(setup, models).expect("a set-up that can run")
}

fn switch(criterion: &mut Criterion) {
    let mut options = RunOptions::default();
    options.threads = Some(NonZeroUsize::MIN);
    let models: [(&str, Arc<dyn SwitchModel>); 2] = [
        ("shared-buffer", Arc::new(SharedBuffer::default())),
        ("input-queued", Arc::new(InputQueued::default())),
    ];
    for (name, model) in &models {
        let mut group = criterion.benchmark_group(*name);
        group.throughput(Throughput::Elements(u64::from(PORTS) * PACKETS_PER_PORT)).sample_size(20);
        for flow_control in [FlowControl::Pfc, FlowControl::Credit] {
            for (traffic, receivers) in [("permutation", PORTS), ("incast", 8)] {
                let simulation = star(model, flow_control, receivers);
                group.bench_function(format!("{flow_control:?}, {traffic}"), |bencher| {
                    bencher.iter(|| simulation.run(&options).expect("a balanced run"));
                });
            }
        }
        group.finish();
    }
}

criterion_group!(benches, switch);
criterion_main!(benches);
