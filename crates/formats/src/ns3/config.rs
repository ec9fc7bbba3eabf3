//! A config file, as the scenario that sets Packetloom up in the same way.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use packetloom_topology::{LinkId, Topology};
use packetloom_units::{Bytes, Rate, Time};
use toml::{Table, Value};

use super::idle::IdleFabric;
use super::keys::Keys;
use crate::{Parsed, Result, Source, TopologyOptions, Warning, read_topology};

const MICROSECOND: Time = Time::from_us(1);

/// Keys of the other algorithms, and keys that ns-3 reads and never uses.
#[rustfmt::skip]
const WITHOUT_EFFECT: &[&str] = &[
    "ALPHA_RESUME_INTERVAL", "RATE_DECREASE_INTERVAL", "RP_TIMER", "EWMA_GAIN", "FAST_RECOVERY_TIMES",
    "CLAMP_TARGET_RATE", "RATE_AI", "RATE_HAI", "MIN_RATE", "DCTCP_RATE_AI", "U_TARGET", "MI_THRESH",
    "FAST_REACT", "USE_DYNAMIC_PFC_THRESHOLD", "PAUSE_TIME", "DATA_RATE", "LINK_DELAY", "L2_CHUNK_SIZE",
    "PINT_LOG_BASE", "PINT_PROB",
];
/// Variants of HPCC that are not modelled.
const OF_HPCC: &[&str] = &["MULTI_RATE", "SAMPLE_FEEDBACK", "INT_MULTI"];

/// Values that ask for what Packetloom does in any case.
const AS_ALWAYS: [(&str, &str); 7] = [
    ("RATE_BOUND", "1"),
    ("L2_ACK_INTERVAL", "1"),
    ("L2_BACK_TO_ZERO", "0"),
    ("ACK_HIGH_PRIO", "1"),
    ("ENABLE_TRACE", "0"),
    ("MULTI_RATE", "0"),
    ("SAMPLE_FEEDBACK", "0"),
];

/// The scenario, in TOML, for a config file that lies in `folder`. Its paths are relative to
/// `folder`. A warning lists the keys that are not honoured.
pub fn config_as_scenario(source: &Source, folder: &Path) -> Result<Parsed<String>> {
    let mut config = Config {
        keys: Keys::read(source),
        scenario: Table::new(),
        topology: None,
        warnings: Vec::new(),
    };
    let stop = config.keys.time("SIMULATOR_STOP_TIME", Time::from_secs(1))?;
    config.set_text("stop_at", stop.unwrap_or(Time::from_ms(3010)));
    config.files(folder)?;
    config.switches()?;
    config.nics()?;
    config.faults()?;

    config.keys.ignore(WITHOUT_EFFECT);
    AS_ALWAYS.iter().for_each(|(key, value)| config.keys.ignore_if(key, value));
    let unused = config.keys.unused();
    let warning = (!unused.is_empty())
        .then(|| source.warning(format!("these keys are not honoured: {}", unused.join(", "))));
    Ok(Parsed::new(
        config.scenario.to_string(),
        config.warnings.into_iter().chain(warning).collect(),
    ))
}

struct Config<'a> {
    keys: Keys<'a>,
    scenario: Table,
    /// Absent if the file names none, and so leaves it to the command line.
    topology: Option<Arc<Topology>>,
    warnings: Vec<Warning>,
}

impl Config<'_> {
    /// Sets a dotted key.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        let (tables, name) = key.rsplit_once('.').unwrap_or(("", key));
        let table = tables.split_terminator('.').fold(&mut self.scenario, |table, name| {
            let inner = table.entry(name).or_insert_with(|| Table::new().into());
            inner.as_table_mut().expect("no key to be both a value and a table")
        });
        table.insert(name.to_owned(), value.into());
    }

    fn set_text(&mut self, key: &str, value: impl ToString) {
        self.set(key, value.to_string());
    }

    fn files(&mut self, folder: &Path) -> Result<()> {
        if let Some(file) = self.input_file("TOPOLOGY_FILE", folder)? {
            self.topology = Some(Arc::new(
                read_topology(&folder.join(&file), &TopologyOptions::default())?.value,
            ));
            self.set_text("topology.file", file.display());
        }
        if let Some(file) = self.input_file("FLOW_FILE", folder)? {
            self.set(
                "job",
                vec![table([("name", "trace".into()), ("trace", text(file.display()))])],
            );
        }
        Ok(())
    }

    /// ns-3 looks in its working directory, which is usually a folder or two above the config.
    fn input_file(&mut self, key: &str, folder: &Path) -> Result<Option<PathBuf>> {
        self.keys.value(key, |line, name| {
            let above = ["", "..", "../..", "../../.."].map(|up| Path::new(up).join(name));
            let beside = Path::new(name).file_name().map(PathBuf::from);
            let mut places = above.into_iter().chain(std::path::absolute(name)).chain(beside);
            let found = places.find(|place| folder.join(place).is_file());
            found.ok_or_else(|| {
                line.expected(
                    "a file in this one's folder, one above it, or the working directory",
                    name,
                )
            })
        })
    }

    fn switches(&mut self) -> Result<()> {
        let buffer = Bytes::from_mib(self.keys.integer("BUFFER_SIZE", 16)?.into());
        self.set_text("switch.buffer", buffer);
        self.set("switch.flow_control", "pfc");
        self.set("switch.latency", "0ns");
        self.set("switch.ack_priority", false);
        self.set("switch.pfc.alpha", 0.125);
        self.set("switch.pfc.resume_gap", "3072B");
        self.set("switch.pfc.headroom_round_trips", 1.5);
        let marks = self.keys.flag("ENABLE_QCN", true)?;
        self.set("switch.ecn.enabled", marks);
        self.marking_curves()
    }

    fn marking_curves(&mut self) -> Result<()> {
        let (maxima, chances) = (self.keys.by_rate("KMAX_MAP")?, self.keys.by_rate("PMAX_MAP")?);
        let mut curves = Vec::new();
        for (rate, min) in self.keys.by_rate("KMIN_MAP")? {
            let at_rate = |map: &[(Rate, f64)]| {
                map.iter().rfind(|entry| entry.0 == rate).map(|entry| entry.1)
            };
            let Some((max, chance)) = at_rate(&maxima).zip(at_rate(&chances)) else {
                let (line, _) = self.keys.take("KMIN_MAP").expect("it to be there, having a rate");
                return Err(
                    line.error(format!("expected KMAX_MAP and PMAX_MAP to list {rate} too"))
                );
            };
            let [min, max] = [min, max].map(|kilobytes| text(Bytes::new(1000).scaled(kilobytes)));
            curves.push(table([
                ("rate", text(rate)),
                ("min", min),
                ("max", max),
                ("probability", chance.into()),
            ]));
        }
        self.set("switch.ecn.by_rate", curves);
        Ok(())
    }

    fn nics(&mut self) -> Result<()> {
        let payload = Bytes::new(self.keys.integer("PACKET_PAYLOAD_SIZE", 1000)?.into());
        let mode = self.keys.integer("CC_MODE", 1)?;
        let (model, header, ack) = match mode {
            1 => ("dcqcn-ns3", 48, 60),
            3 => ("hpcc", 90, 88),
            7 => ("timely", 56, 60),
            8 => ("dctcp", 48, 60),
            10 => {
                let (line, _) = self.keys.take("CC_MODE").expect("it to be there, being 10");
                return Err(line.error("HPCC-PINT is not modelled; expected 1 (DCQCN), 3 (HPCC), 7 (TIMELY), 8 (DCTCP) or 0"));
            }
            0 => ("none", 48, 60),
            _ => {
                let (line, _) = self.keys.take("CC_MODE").expect("it to be there, not being 1");
                self.warnings.push(line.warning(format!(
                    "CC_MODE {mode} is no algorithm of the HPCC model, so there is no congestion \
                     control; a fork may mean one of its own"
                )));
                ("none", 48, 60)
            }
        };
        self.set("nic.congestion_control", model);
        self.set_text("nic.mtu", payload);
        self.set_text("nic.header", Bytes::new(header));
        self.set_text("nic.ack_size", Bytes::new(ack));
        self.set("nic.ack_every", 1);
        self.set("nic.latency", "0ns");
        self.set("nic.recovery", "go-back-n");
        self.window(model, payload)?;
        self.congestion_control(model)
    }

    fn window(&mut self, model: &str, payload: Bytes) -> Result<()> {
        let rule = match (self.keys.flag("HAS_WIN", true)?, self.keys.flag("VAR_WIN", false)?) {
            (false, _) => "none",
            (true, false) => "fixed",
            (true, true) => "scaled",
        };
        let is_global = self.keys.flag("GLOBAL_T", true)?;
        let largest =
            self.topology.as_ref().map(|topology| IdleFabric::new(topology, payload).largest());
        if model == "none" {
            largest
                .filter(|_| rule != "none")
                .inspect(|(_, window)| self.set_text("nic.window", window));
            return Ok(());
        }
        self.set(&format!("nic.{model}.window"), rule);
        self.set(&format!("nic.{model}.base.per_path"), !is_global);
        if let Some((round_trip, window)) = largest.filter(|_| is_global) {
            self.set_text(&format!("nic.{model}.base.round_trip"), round_trip);
            self.set_text(&format!("nic.{model}.base.window"), window);
        }
        Ok(())
    }

    fn congestion_control(&mut self, model: &str) -> Result<()> {
        let keys = &mut self.keys;
        let mut rate = |key, absent: Option<Rate>| Ok(keys.rate(key)?.or(absent).map(text));
        let min_rate = ("min_rate", rate("MIN_RATE", Some(Rate::from_mbps(100)))?);
        let additive = ("additive_increase", rate("RATE_AI", None)?);
        let hyper = ("hyper_increase", rate("RATE_HAI", None)?);
        let dctcp_additive =
            ("additive_increase", rate("DCTCP_RATE_AI", Some(Rate::from_gbps(1)))?);
        let gain = ("gain", keys.share("EWMA_GAIN")?.map(Value::from));
        let mut interval = |key, absent: Option<u64>| {
            Ok(keys.time(key, MICROSECOND)?.or(absent.map(Time::from_us)).map(text))
        };
        let parameters = match model {
            "dcqcn-ns3" => vec![
                ("alpha_interval", interval("ALPHA_RESUME_INTERVAL", Some(55))?),
                ("decrease_interval", interval("RATE_DECREASE_INTERVAL", Some(4))?),
                ("increase_interval", interval("RP_TIMER", None)?),
                ("fast_recovery_steps", Some(keys.integer("FAST_RECOVERY_TIMES", 5)?.into())),
                ("clamp_target", Some(keys.flag("CLAMP_TARGET_RATE", false)?.into())),
                gain,
                additive,
                hyper,
                min_rate,
            ],
            "hpcc" => vec![
                ("target_load", keys.share("U_TARGET")?.map(Value::from)),
                ("max_stage", Some(keys.integer("MI_THRESH", 5)?.into())),
                ("fast_react", Some(keys.flag("FAST_REACT", true)?.into())),
                additive,
                min_rate,
            ],
            "timely" => vec![additive, hyper, min_rate],
            "dctcp" => vec![gain, dctcp_additive, min_rate],
            _ => Vec::new(),
        };
        keys.ignore(if model == "hpcc" { &[] } else { OF_HPCC });
        for (name, value) in parameters {
            value.into_iter().for_each(|value| self.set(&format!("nic.{model}.{name}"), value));
        }
        Ok(())
    }

    fn faults(&mut self) -> Result<()> {
        let mut faults = Vec::new();
        if let Some((line, values)) = self.keys.take("LINK_DOWN") {
            let [delay, a, b, ..] = *values else {
                return Err(line.error("expected a time and two node ids"));
            };
            let delay =
                Time::from_ps(line.scaled(delay, MICROSECOND.as_ps(), "a time in microseconds")?);
            let at = text(Time::from_secs(2).saturating_add(delay));
            let fault = table([("at", at), ("link", vec![a, b].into()), ("down", true.into())]);
            faults.extend((delay > Time::ZERO).then_some(fault));
        }
        if let Some(topology) = &self.topology {
            let loss = self.keys.share("ERROR_RATE_PER_LINK")?.filter(|&loss| loss > 0.0);
            faults.extend(loss.into_iter().flat_map(|loss| lossy_cables(topology, loss)));
        }
        if !faults.is_empty() {
            self.set("fault", faults);
            self.set("routing.convergence", "0ns");
        }
        Ok(())
    }
}

/// A fault for each cable that has no loss of its own.
fn lossy_cables(topology: &Topology, loss: f64) -> impl Iterator<Item = Table> {
    let cables =
        (0..topology.link_count()).map(LinkId).filter(|&link| link < topology.reverse(link));
    cables.filter(|&link| topology.link(link).loss == 0.0).map(move |link| {
        let (ends, cable) = (Vec::from(topology.link_names(link)), topology.cable_index(link));
        table([("link", ends.into()), ("cable", cable.into()), ("loss", loss.into())])
    })
}

fn text(value: impl ToString) -> Value {
    value.to_string().into()
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
