//! A replay's result as `packetloom replay` prints it.

use std::fmt;

use crate::{ReplaySummary, Status, TextTable, human};

impl fmt::Display for ReplaySummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_setting(f)?;
        if self.job_count == 0 {
            return writeln!(f, "No job finished.");
        }
        let mut jobs = TextTable::new(["per job", "mean", "p99"]);
        jobs.row(["completion time".into(), span(self.mean_jct_s), span(self.p99_jct_s)]);
        jobs.row(["waiting".into(), span(self.mean_wait_s), span(self.p99_wait_s)]);
        let (mean, tail) = (self.mean_network_slowdown, self.p99_network_slowdown);
        jobs.row(["network slowdown".into(), format!("{mean:.3}×"), format!("{tail:.3}×")]);
        jobs.row(["racks".into(), format!("{:.2}", self.mean_racks_per_job), String::new()]);

        let (lost, share) =
            (human::number(self.gpu_hours_lost), self.gpu_weighted_network_slowdown - 1.0);
        let (mean, peak) = (self.mean_uplink_load, self.mean_peak_uplink_load);
        let mut cluster =
            TextTable::new(["cluster".into(), format!("over {}", span(self.makespan_s))]);
        cluster.row(["GPU utilisation", &percent(self.gpu_utilization)]);
        cluster.row(["GPU-hours lost to the network", &format!("{lost} (+{})", percent(share))]);
        if self.preemptions + self.job_failures > 0 {
            cluster.row([
                "preemptions, and jobs that lost a host",
                &format!("{}, {}", self.preemptions, self.job_failures),
            ]);
            cluster.row(["GPU-hours lost to restarts", &human::number(self.gpu_hours_restarting)]);
        }
        cluster.row(["fragmentation", &percent(self.fragmentation)]);
        cluster.row(["shared racks", &format!("{:.2}", self.mean_shared_racks)]);
        cluster.row(["uplink load, mean and peak", &format!("{mean:.2}, {peak:.2}")]);
        writeln!(f, "\n{jobs}\n{cluster}")?;
        self.write_fidelity(f)
    }
}

impl ReplaySummary {
    fn write_setting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jobs, gpus) =
            (human::counted(self.job_count, "job"), human::counted(self.gpus.into(), "GPU"));
        write!(f, "{jobs} on {gpus}, placed by {} in {} order", self.policy, self.scheduler)?;
        self.offered_load.iter().try_for_each(|&load| write!(f, ", at {} load", percent(load)))?;
        writeln!(f, ".")?;
        if self.status != Status::Complete {
            let why = self.stuck.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            writeln!(
                f,
                "The replay was {}{why}: these are the jobs that had finished.",
                self.status.name()
            )?;
        }
        if self.queue_held_s > 0.0 {
            let held = span(self.queue_held_s);
            writeln!(
                f,
                "The policy held up the queue for {held} in all, waiting for better places."
            )?;
        }
        for (reason, &rows) in &self.skipped_by_reason {
            writeln!(f, "Skipped {}: {reason}.", human::counted(rows, "row"))?;
        }
        self.scale.caveat_of_replay().iter().try_for_each(|caveat| writeln!(f, "{caveat}"))?;
        if self.jobs_with_traffic > 0 {
            let jobs = human::counted(self.jobs_with_traffic, "job");
            writeln!(f, "The log gives the traffic of {jobs}, in place of what is assumed.")?;
        }
        self.traffic.iter().try_for_each(|class| writeln!(f, "Assumed traffic {class}."))
    }

    fn write_fidelity(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measurements = human::counted(self.packet_measurements, "packet-level measurement");
        match (self.fidelity != "packet", self.packet_measurements) {
            _ if self.fidelity == "hybrid" => {
                writeln!(f, "Approximate: timed at the hybrid level, and small sets as packets.")?
            }
            (true, 0) => writeln!(f, "Approximate: timed by the flow-level model alone.")?,
            (true, _) => writeln!(
                f,
                "Approximate: timed by the flow-level model, and checked by {measurements}."
            )?,
            (false, _) => writeln!(f, "Timed by {measurements} of the jobs' programs.")?,
        }
        if let Some(coverage) = self.flow_vs_packet_coverage.filter(|&share| share < 0.9995) {
            let rest = percent(1.0 - coverage);
            writeln!(
                f,
                "Not checked: {rest} of the GPU time on the fabric, in sets too large for `replay.sample_hops`."
            )?;
        }
        let (Some(error), Some(bias), Some(worst)) =
            (self.flow_vs_packet_error, self.flow_vs_packet_bias, self.flow_vs_packet_worst)
        else {
            return Ok(());
        };
        let (error, bias, worst) = (percent(error), bias * 100.0, percent(worst));
        let check = match self.flow_vs_hybrid_samples {
            0 => "the packets'",
            all if all == self.flow_vs_packet_samples => "the hybrid level's",
            _ => "those of packets and of the hybrid level",
        };
        writeln!(
            f,
            "Flow-level slowdowns are {error} from {check} on average (bias {bias:+.1}%, worst {worst}, in {}).",
            human::counted(self.flow_vs_packet_samples.into(), "sample")
        )
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// From seconds to days, which is beyond what a packet-level time holds.
pub(crate) fn span(seconds: f64) -> String {
    let units = [("days", 86_400.0), ("h", 3600.0), ("min", 60.0)];
    let (unit, size) =
        units.into_iter().find(|(_, size)| seconds >= 2.0 * size).unwrap_or(("s", 1.0));
    format!("{} {unit}", human::number(seconds / size))
}
