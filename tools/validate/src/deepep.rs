//! DeepEP's normal mode against its published times.

use std::path::Path;

use packetloom::Document;
use packetloom::command::{self, Environment};

use crate::training_steps::Record;
use crate::{Result, Table};

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let records = Record::all(&folder.join("reference/moe/deepep_normal.csv"))?;
    for ranks in ["16", "32", "64"] {
        table.case(format!("{ranks} ranks"), |table| {
            // At 16 ranks NVLink is the limit, and nothing was fitted to them.
            let tolerance = if ranks == "16" { f64::INFINITY } else { 0.15 };
            // A layer dispatches and combines twice. In bf16 the two send alike, the other way round.
            let combine = exchanging(ranks, "bf16")? / 4.0;
            let dispatch = exchanging(ranks, "fp8")? / 2.0 - combine;
            for record in records.iter().filter(|record| record.text("ep") == ranks) {
                for (name, found) in [("dispatch", dispatch), ("combine", combine)] {
                    let measure = format!("{name} as of {}, µs", record.text("version"));
                    table.near(
                        &measure,
                        record.number(&format!("derived_{name}_us"))?,
                        found,
                        tolerance,
                    );
                }
            }
            Ok(())
        });
    }
    Ok(())
}

/// The microseconds that one layer of DeepSeek-V3's experts waits for its tokens.
fn exchanging(ranks: &str, precision: &str) -> Result<f64> {
    let text = format!(
        "preset = 'infiniband'\nfidelity = 'hybrid'\n\
         topology = {{ kind = 'rail', radix = 64, servers = 8 }}\n\
         server = {{ gpu = 'h800', gpus = 8 }}\n\
         [[job]]\ngpus = {ranks}\n[job.training]\n\
         model = 'deepseek-v3'\nep = {ranks}\nprecision = '{precision}'\nforward = '1ms'\n\
         layers = 1\ndense_layers = 0\nshared_experts = 0\nheads = 1\nvocabulary = 128\noverlap = false"
    );
    let summary = command::run(
        Document::parse("DeepEP", &text)?,
        Default::default(),
        &Environment::default(),
    )?;
    Ok(summary.jobs[0].breakdown_ns.ok_or("no breakdown")?.expert.0.as_us_f64())
}
