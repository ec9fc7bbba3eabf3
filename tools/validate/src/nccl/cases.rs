//! The cases in which one of NCCL's mechanisms decides the result.

use std::path::Path;

use packetloom::collectives::Operation::{self, Allgather, Allreduce};
use packetloom::command::{self, CollectiveOptions};
use packetloom::report::BandwidthRow;
use packetloom::units::Bytes;
use packetloom::{Document, Result};

use super::published::one_thread;
use crate::Table;

/// What is measured, and how it is read from a row.
type Measure = (&'static str, fn(&BandwidthRow) -> f64);
const BUS: Measure = ("busbw, GB/s", |row| row.bus_bandwidth);
const TIME: Measure = ("time, µs", |row| row.time_us);

/// A case, its GPU, its call in KiB, and its right value: the measured one, or for PAT, of which there is
/// no measurement, NCCL's own estimate.
#[rustfmt::skip]
const CASES: [(&str, &str, Operation, u64, Measure, f64); 6] = [
    ("nccl-nvls", "h100", Allreduce, 8 << 20, BUS, 473.0),
    ("nccl-nvls-tree", "h100", Allreduce, 1 << 20, BUS, 449.0),
    ("nccl-auto-a100", "a100", Allreduce, 1 << 20, BUS, 182.0),
    ("nccl-ll-forwarding", "h100", Allreduce, 256, TIME, 49.0),
    ("nccl-pat", "h100", Allgather, 64, TIME, 213.0),
    ("nccl-default-protocol", "h100", Allreduce, 1, TIME, 29.75),
];

pub fn check(folder: &Path, table: &mut Table) {
    let open = |name: &str, gpu: &str| -> Result<Document> {
        let mut document = Document::open(folder.join("cases").join(name).join("scenario.toml"))?;
        document.set(&format!("server.gpu={gpu}")).map(|()| document)
    };
    for (name, gpu, operation, kib, (measure, of), right) in CASES {
        table.case(name, |table| {
            let mut options = CollectiveOptions::new(operation);
            (options.minbytes, options.maxbytes) =
                (Some(Bytes::from_kib(kib)), Some(Bytes::from_kib(kib)));
            let found = command::collective(open(name, gpu)?, options, &one_thread())?;
            table.near(measure, right, of(found.rows.first().ok_or("it did not finish")?), 0.1);
            Ok(())
        });
    }
    table.case("nccl-tree-chunks", |table| {
        let summary =
            command::run(open("nccl-tree-chunks", "h100")?, Default::default(), &one_thread())?;
        let messages = summary.jobs[0].completion_ns.as_ref().map_or(0, |it| it.count);
        table.equal("messages", 960, messages);
        Ok(())
    });
}
