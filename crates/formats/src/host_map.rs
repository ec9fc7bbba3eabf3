//! The operator's names for the adapters of an imported fabric.

use packetloom_topology::{HostId, NicId, Topology};
use rustc_hash::FxHashMap;

use crate::input::{Line, Table};
use crate::{Parsed, Result, Source, Warning};

/// Which host each adapter is in.
///
/// The file is a table with the columns `adapter` and `host`, or has lines such as
/// `0x00000000000000b2 "node7 mlx5_0"`, as InfiniBand's node name map does. An adapter is given by
/// its GUID, its description, or its name in the topology file.
#[derive(Clone, Debug)]
pub struct HostMap {
    source: Source,
    /// By the spelling that [`key`] gives.
    names: FxHashMap<String, String>,
    unused_columns: Option<Warning>,
}

impl HostMap {
    /// Reads a map in either form.
    pub fn read(source: &Source) -> Result<Self> {
        const ADAPTER: [&str; 3] = ["adapter", "guid", "nic"];
        const HOST: [&str; 4] = ["host", "hostname", "name", "node"];
        let mut map =
            Self { source: source.clone(), names: FxHashMap::default(), unused_columns: None };
        if let Some(table) = Table::find(source, |header| header.column(&ADAPTER).is_some()) {
            let (adapter, host) = (table.require(&ADAPTER)?, table.require(&HOST)?);
            for row in table.rows() {
                let row = row?;
                map.insert(row.line, row.text(adapter), row.text(host))?;
            }
            map.unused_columns = table.unused_columns(&[]);
        } else {
            for Line { number, text, .. } in source.lines_without_comments('#') {
                let (adapter, name) = text.split_once([',', ' ', '\t']).unwrap_or((text, ""));
                map.insert(number, adapter, name.trim().trim_matches('"'))?;
            }
        }
        Ok(map)
    }

    fn insert(&mut self, line: usize, adapter: &str, name: &str) -> Result<()> {
        if adapter.is_empty() || name.trim().is_empty() {
            return Err(self.source.error_at(line, "expected an adapter and the name of its host"));
        }
        match self.names.insert(key(adapter), name.to_owned()) {
            Some(earlier) if earlier != name => {
                let message =
                    format!("expected one host for {adapter}, found {earlier} and {name}");
                Err(self.source.error_at(line, message))
            }
            _ => Ok(()),
        }
    }

    /// What the map says for `adapter`: a host's name, perhaps followed by the adapter's own.
    pub(crate) fn get(&self, adapter: &str) -> Option<&str> {
        self.names.get(&key(adapter)).map(String::as_str)
    }

    /// A warning if some columns were not used, and one if only so many entries were `used`.
    pub(crate) fn unused(&self, used: usize) -> impl Iterator<Item = Warning> {
        let unused = self.names.len().saturating_sub(used);
        let message =
            format!("{unused} of its {} entries match nothing in the fabric", self.names.len());
        self.unused_columns
            .clone()
            .into_iter()
            .chain((unused > 0).then(|| self.source.warning(message)))
    }

    /// Renames the hosts of a file that already says which adapters share one.
    pub(crate) fn rename(&self, parsed: Parsed<Topology>) -> Result<Parsed<Topology>> {
        let Parsed { value: topology, mut warnings } = parsed;
        let (mut names, mut taken, mut used) = (Vec::new(), FxHashMap::default(), 0);
        for host in (0..topology.host_count()).map(HostId) {
            let own = topology.host_name(host);
            let nics = topology.nics_of(host).map(|nic| topology.name(NicId(nic).into()));
            let aliases = nics.filter(|nic| *nic != own).chain([own.clone()]);
            let mapped: Vec<_> = aliases.filter_map(|alias| self.get(&alias)).collect();
            used += mapped.len();
            let name =
                mapped.first().and_then(|text| text.split_whitespace().next()).unwrap_or(&own);
            if let Some(other) = taken.insert(name.to_owned(), own.clone()) {
                return Err(self.source.error(format!(
                    "hosts {other} and {own} would both be called {name}; `server.nics` sets how \
                     many of the file's endpoints share a host"
                )));
            }
            names.push(name.to_owned());
        }
        warnings.extend(self.unused(used));
        Ok(Parsed::new(topology.with_host_names(names), warnings))
    }
}

/// One spelling for `H-00b2`, `0x00B2` and the like; any other name as it is.
fn key(adapter: &str) -> String {
    let digits = ["0x", "0X", "H-", "S-"].iter().find_map(|prefix| adapter.strip_prefix(prefix));
    let digits = digits.or((adapter.len() == 16).then_some(adapter));
    let guid = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    guid.map_or_else(|| adapter.to_owned(), |guid| format!("{guid:#x}"))
}
