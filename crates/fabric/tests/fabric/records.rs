//! The records of flows are the same wherever they wait for the end of the run.

use std::io;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use packetloom_collectives::{Flow, FlowList, OpenLoop, Pattern, Start};
use packetloom_fabric::{FlowRecord, Job, RunOptions, Scratch};
use packetloom_topology::GpuId;
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::bench::leaf_spine;

/// Takes so many batches, and is then full.
struct Disk(Mutex<(usize, Vec<u8>)>);

impl Scratch for Disk {
    fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let (room, held) = &mut *self.0.lock().unwrap();
        *room = room.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        held.extend(bytes);
        Ok((held.len() - bytes.len()) as u64)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        bytes.copy_from_slice(&self.0.lock().unwrap().1[offset as usize..][..bytes.len()]);
        Ok(())
    }
}

/// Two patterns of 20,000 flows, stopped nine tenths of the way, and a trace that is yet to start.
fn records(scratch: Option<Arc<dyn Scratch>>, threads: usize) -> Vec<FlowRecord> {
    let mut setup = leaf_spine(2, 2, 4);
    setup.scratch = scratch;
    for (first, pattern) in [(0, Pattern::Poisson), (4, Pattern::Incast)] {
        let mut traffic = OpenLoop::new(pattern);
        let load = if pattern == Pattern::Incast { 0.8 } else { 0.2 };
        (traffic.size, traffic.load) = (Bytes::new(1000), Some(load));
        traffic.duration = Some(Time::from_us(500));
        let random = &mut Random::new(1, Purpose::Traffic, 0);
        let workload = traffic.workload(4, Rate::from_gbps(400), random).unwrap();
        let mut job = Job::new("flows", (first..first + 4).map(GpuId).collect(), workload);
        job.records_flows = true;
        setup.jobs.push(job);
    }
    let late = Flow::new(0, 1, Bytes::new(1000), Start::At(Time::from_us(460)));
    let trace = Arc::new(FlowList::new(2, vec![late], Vec::new()).unwrap());
    let mut job = Job::new("trace", vec![GpuId(0), GpuId(1)], trace);
    job.records_flows = true;
    setup.jobs.push(job);
    let mut options = RunOptions::default();
    (options.threads, options.stop_at) = (NonZeroUsize::new(threads), Some(Time::from_us(450)));
    setup.checked().unwrap().run(&options).unwrap().flows.to_vec().unwrap()
}

#[test]
fn records_that_were_put_aside_come_back_whole_and_in_order() {
    let in_memory = records(None, 1);
    assert!((35_000..37_000).contains(&in_memory.len()));
    assert!(in_memory.is_sorted_by_key(|flow| (flow.job, flow.start.unwrap_or(Time::MAX))));
    assert!(in_memory.iter().filter(|flow| flow.start.is_none()).map(|flow| flow.job).eq([2]));
    assert!(in_memory.iter().any(|flow| flow.delivered.is_some() && flow.acked.is_none()));
    for (room, threads) in [(100, 1), (100, 2), (2, 1)] {
        let disk = Arc::new(Disk(Mutex::new((room, Vec::new()))));
        assert!(records(Some(disk.clone()), threads) == in_memory, "{room} batches");
        assert!(disk.0.lock().unwrap().0 <= room - 2);
    }
}
