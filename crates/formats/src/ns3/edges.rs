//! Edge lists: some counts, the ids of the switches, then `a b rate delay loss` for each cable.

use packetloom_topology::{Builder, Cable, Device, NicId, Settings, Topology};
use packetloom_units::Rate;

use super::quantity::{delay, rate};
use crate::input::Line;
use crate::topology::server_count;
use crate::{Parsed, Result, Source, Warning, limits};

/// Reads an edge list. Each node is named by its id, and hosts keep the order of their ids.
pub(crate) fn read(source: &Source, settings: &Settings) -> Result<Parsed<Topology>> {
    let mut lines = source.lines_without_comments('#');
    let header = lines.next().ok_or_else(|| source.error("the file is empty"))?;
    let mut counts = header.words();
    let nodes = counts.at_most("the number of nodes", limits::NODES)?;
    let switches = counts.at_most("the number of switches", nodes.into())?;
    // The PowerTCP family also counts its top-of-rack switches, and Reverie adds two rates that
    // its traffic generator uses. The links say both again.
    let fields = header.words().count();
    if fields == 4 || fields == 6 {
        counts.at_most("the number of top-of-rack switches", switches.into())?;
    }
    let cables = counts.at_most("the number of links", limits::CABLES)?;
    if fields == 6 {
        counts.by_ref().try_for_each(|word| rate(header, word).map(drop))?;
    }
    counts.end()?;
    let list = EdgeList::read(header, lines, nodes, switches, cables)?;

    let mut builder = Builder::new(settings);
    let devices =
        list.add_devices(&mut builder, settings, server_count(source, nodes - switches, settings)?);
    for &(a, b, cable) in &list.edges {
        builder.connect(devices[a as usize], devices[b as usize], cable);
    }
    let topology = builder.build().map_err(|error| source.error(error.message))?;
    Ok(Parsed::new(topology, list.warnings))
}

/// What follows the header, which is the same in SimAI's dialect.
pub(crate) struct EdgeList {
    /// The ids of the switches, as listed.
    pub switches: Vec<u32>,
    /// For each node id.
    pub is_switch: Vec<bool>,
    pub edges: Vec<(u32, u32, Cable)>,
    pub warnings: Vec<Warning>,
}

impl EdgeList {
    /// Reads as many switch ids and cables as `header` declares. Real files go on with prose.
    pub fn read<'a>(
        header: Line,
        mut lines: impl Iterator<Item = Line<'a>>,
        nodes: u32,
        switches: u32,
        cables: u32,
    ) -> Result<Self> {
        let too_few = |declared: u32, what: &str, found: usize| {
            header.error(format!("expected {declared} {what} as declared here, found {found}"))
        };
        let is_switch = vec![false; nodes as usize];
        let mut list =
            Self { switches: Vec::new(), is_switch, edges: Vec::new(), warnings: Vec::new() };
        while list.switches.len() < switches as usize {
            let line = lines.next().filter(|&line| {
                line.words().all(|word| list.node(line, word).is_ok()) || list.edge(line).is_err()
            });
            list.add_switches(
                line.ok_or_else(|| too_few(switches, "switch ids", list.switches.len()))?,
            )?;
        }
        if list.switches.len() > switches as usize {
            return Err(too_few(switches, "switch ids", list.switches.len()));
        }
        while list.edges.len() < cables as usize {
            let line = lines.next().ok_or_else(|| too_few(cables, "links", list.edges.len()))?;
            list.edges.push(list.edge(line)?);
        }
        if let Some(line) = lines.next().filter(|line| list.edge(*line).is_ok()) {
            let message =
                format!("the file declares {cables} links, so those from here on are ignored");
            list.warnings.push(line.warning(message));
        }
        Ok(list)
    }

    fn add_switches(&mut self, line: Line) -> Result<()> {
        for word in line.words() {
            let id = self.node(line, word)?;
            if std::mem::replace(&mut self.is_switch[id as usize], true) {
                return Err(line.error(format!("switch {id} is listed twice")));
            }
            self.switches.push(id);
        }
        Ok(())
    }

    fn node(&self, line: Line, word: &str) -> Result<u32> {
        match line.integer::<u32>(word, "a node id")? {
            id if (id as usize) < self.is_switch.len() => Ok(id),
            _ => Err(line.expected(&format!("a node id below {}", self.is_switch.len()), word)),
        }
    }

    fn edge(&self, line: Line) -> Result<(u32, u32, Cable)> {
        let mut words = line.words();
        let a = self.node(line, words.word("a node id")?)?;
        let b = self.node(line, words.word("a second node id")?)?;
        let rate = rate(line, words.word("a rate such as 100Gbps")?)?;
        let mut cable = Cable::new(rate, delay(line, words.word("a delay such as 1us")?)?);
        let loss = words.word("a loss probability such as 0")?;
        cable.loss = line.float(loss, "a loss probability")?;
        words.end()?;
        if !(0.0..=1.0).contains(&cable.loss) {
            return Err(line.expected("a loss probability from 0 to 1", loss));
        }
        if rate == Rate::ZERO || a == b {
            return Err(line.expected("a link between two nodes, at a rate above zero", line.text));
        }
        Ok((a, b, cable))
    }

    /// The device of each node id.
    fn add_devices(&self, builder: &mut Builder, settings: &Settings, servers: u32) -> Vec<Device> {
        let (gpus, nics) = (settings.server.gpu_count(), settings.server.nic_count());
        let (mut devices, mut endpoints) = (Vec::new(), 0..servers * nics);
        for (id, &is_switch) in self.is_switch.iter().enumerate() {
            let Some(nic) = (!is_switch).then(|| endpoints.next()).flatten() else {
                devices.push(builder.add_switch(id.to_string()).into());
                continue;
            };
            if nic.is_multiple_of(nics) {
                builder.add_host(id.to_string(), gpus, nics);
            }
            if nics > 1 {
                builder.name_nic(NicId(nic), id.to_string());
            }
            devices.push(NicId(nic).into());
        }
        devices
    }
}
