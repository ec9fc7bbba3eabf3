//! Public job logs against counts that were taken from the files independently.

use std::path::Path;

use packetloom::formats::{Source, job_log};

use crate::Result;
use crate::table::Table;

/// The file, its jobs, its largest job, and its GPU-, processor- or node-seconds.
const COUNTS: [(&str, usize, u32, f64); 11] = [
    ("jobs-csv/philly_chronus_slo.csv", 30_940, 32, 22_110_655.0),
    ("jobs-csv/elasticflow_vs_pollux.csv", 195, 16, 33_457_859.0),
    ("jobs-csv/tiresias_60_job.csv", 60, 8, 26_624.0),
    ("jobs-csv/kalos_training.csv", 319, 1024, 1_644_633_825.0),
    ("jobs-csv/acme_seren_readme_rows.csv", 2, 8, 22_480.0),
    ("jobs-csv/acme_kalos_readme_rows.csv", 2, 64, 4992.0),
    ("jobs-csv/helios_readme_rows.csv", 3, 4, 713_077.0),
    ("swf/hpc2n.swf", 3145, 128, 503_655_194.0),
    ("swf/batsim_easy_medium.swf", 800, 16, 256_361.95),
    ("sacct/all_fields_with_steps.csv", 1, 1, 778.0),
    ("sacct/ub_simple.log", 4, 2, 105_517.0),
];

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let read = |file| job_log::read(&Source::open(folder.join("data").join(file))?, None);
    for (file, jobs, largest, seconds) in COUNTS {
        table.case(file, |table| {
            let log = read(file)?.value;
            table.equal("jobs", jobs, log.jobs.len());
            table.equal("largest", largest, log.jobs.iter().map(|job| job.size).max().unwrap_or(0));
            let found = log.resource_seconds();
            table.equal("resource-seconds", format!("{seconds:.2}"), format!("{found:.2}"));
            Ok(())
        });
    }
    table.case("sacct/ub_dump2110.log", |table| {
        let log = read("sacct/ub_dump2110.log")?.value;
        table.equal("rows", 7, log.jobs.len() as u64 + log.skipped_count());
        table.equal("jobs read despite extra separators", 5, log.jobs.len());
        Ok(())
    });
    table.case("sacct/kabre_no_nodes.csv", |table| {
        let message = read("sacct/kabre_no_nodes.csv").err().map(|error| error.message);
        let names_it = message.is_some_and(|message| message.contains("missing column: JobID"));
        table.equal("refused, naming the column", true, names_it);
        Ok(())
    });
    Ok(())
}
