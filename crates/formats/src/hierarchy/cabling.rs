//! The cables that a scenario supplies for a hierarchy.

use packetloom_topology::{Attach, Builder, HostId, Settings, SwitchId, Topology};

use super::Hierarchy;
use crate::{Parsed, Result, Source};

/// How many cables join a switch to each switch above it, in a file that does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cabling {
    /// So many, everywhere.
    Uplinks(u32),
    /// Enough that a leaf has at most this oversubscription, and the tiers above it none.
    Oversubscription(f64),
}

impl Hierarchy {
    /// The fabric with these switches. On rails, a leaf stands for one switch per NIC of a server.
    pub fn fabric(
        &self,
        source: &Source,
        settings: &Settings,
        cabling: Option<Cabling>,
    ) -> Result<Parsed<Topology>> {
        let (gpus, nics) = (settings.server.gpu_count(), settings.server.nic_count());
        let rails = if settings.links.attach == Some(Attach::Rail) { nics } else { 1 };
        let counts =
            CableCounts::new(self, settings, rails, cabling.unwrap_or(Cabling::Uplinks(1)));
        let switches = counts.copies.iter().map(|&copies| u64::from(copies)).sum();
        Builder::check_size(
            self.hosts.len() as u64 * u64::from(gpus.max(nics)),
            switches,
            counts.cables,
        )
        .map_err(|error| source.error(error.message))?;

        let mut builder = Builder::new(settings);
        self.hosts.iter().for_each(|name| _ = builder.add_host(name, gpus, nics));
        let ids = self.add_switches(&mut builder, &counts);
        self.connect(&mut builder, settings, &counts, &ids);
        for (name, labels) in &self.levels {
            builder.add_level(name, |host| labels[host.index()]);
        }
        self.state_assumptions(&mut builder, settings, cabling);
        let topology = builder.build().map_err(|error| source.error(error.message))?;
        let table = self.table((0..topology.host_count()).map(Some));
        let domains = topology.domains().clone().with_switch_table(table);
        Ok(Parsed::new(topology.with_domains(domains), self.warnings.clone()))
    }

    fn add_switches(&self, builder: &mut Builder, counts: &CableCounts) -> Vec<Vec<SwitchId>> {
        let add = |(switch, &copies): (&super::Switch, &u32)| match copies {
            1 => vec![builder.add_switch(&switch.name)],
            _ => (0..copies)
                .map(|rail| builder.add_switch(format!("{}/rail{rail}", switch.name)))
                .collect(),
        };
        self.switches.iter().zip(&counts.copies).map(add).collect()
    }

    fn connect(
        &self,
        builder: &mut Builder,
        settings: &Settings,
        counts: &CableCounts,
        ids: &[Vec<SwitchId>],
    ) {
        for (index, switch) in self.switches.iter().enumerate() {
            for &host in &switch.hosts {
                for (nic, &leaf) in (0..settings.server.nic_count()).zip(ids[index].iter().cycle())
                {
                    builder.connect(builder.nic(HostId(host), nic), leaf, settings.host_cable());
                }
            }
            for uppers in switch.parents.iter().map(|&parent| &ids[parent as usize]) {
                for (&lower, &upper) in ids[index].iter().zip(uppers.iter().cycle()) {
                    (0..counts.bundles[index])
                        .for_each(|_| builder.connect(lower, upper, settings.switch_cable()));
                }
            }
        }
    }

    fn state_assumptions(
        &self,
        builder: &mut Builder,
        settings: &Settings,
        cabling: Option<Cabling>,
    ) {
        let (host, uplink) = (settings.host_cable(), settings.switch_cable());
        builder.assume(format!(
            "The file has no rates or latencies; links run at {} (`link_rate`), between switches at {} \
             (`uplink_rate`), and take {} (`link_latency`).",
            host.rate, uplink.rate, host.latency,
        ));
        builder.assume(match cabling.unwrap_or(Cabling::Uplinks(1)) {
            Cabling::Uplinks(count) => format!(
                "The file has no cable counts; a switch has {count} to each switch above it \
                 (`uplinks`, or `oversubscription` to size them by the hosts below)."
            ),
            Cabling::Oversubscription(ratio) => format!(
                "The file has no cable counts; there are enough for {ratio}:1 at the leaves and 1:1 \
                 above them (`oversubscription`)."
            ),
        });
        let (gpus, nics) = (settings.server.gpu_count(), settings.server.nic_count());
        builder.assume(format!(
            "Every host has {gpus} GPU(s) and {nics} NIC(s) (`server.gpus`, `server.nics`)."
        ));
        if self.has_added_root {
            builder.assume("One switch, `root`, was added to join the file's top level.");
        }
    }
}

/// By switch of the hierarchy.
struct CableCounts {
    /// The switches that it stands for.
    copies: Vec<u32>,
    /// The cables from each of those to each parent.
    bundles: Vec<u64>,
    cables: u64,
}

impl CableCounts {
    fn new(hierarchy: &Hierarchy, settings: &Settings, rails: u32, cabling: Cabling) -> Self {
        let switches = &hierarchy.switches;
        let copies = switches.iter().map(|s| if s.hosts.is_empty() { 1 } else { rails }).collect();
        let mut counts = Self { copies, bundles: vec![0; switches.len()], cables: 0 };
        let nic_share =
            settings.host_cable().rate.as_gbps_f64() / settings.switch_cable().rate.as_gbps_f64();
        // What comes up to each switch from the switches below, in cables.
        let mut from_below = vec![0.0; switches.len()];
        for index in hierarchy.bottom_up.iter().map(|&switch| switch as usize) {
            let (switch, copies) = (&switches[index], u64::from(counts.copies[index]));
            let nics = switch.hosts.len() as u64 * u64::from(settings.server.nic_count());
            let bundles = copies * switch.parents.len() as u64;
            counts.bundles[index] = match cabling {
                Cabling::Uplinks(count) => count.into(),
                Cabling::Oversubscription(ratio) => {
                    let needed = from_below[index] + nics as f64 * nic_share / ratio;
                    ((needed / bundles.max(1) as f64 - 1e-9).ceil() as u64).max(1)
                }
            };
            for &parent in &switch.parents {
                from_below[parent as usize] += counts.bundles[index] as f64 * copies as f64;
            }
            counts.cables = counts
                .cables
                .saturating_add(nics)
                .saturating_add(counts.bundles[index].saturating_mul(bundles));
        }
        counts
    }
}
