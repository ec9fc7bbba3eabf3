//! A list of hosts: their indices, or a Slurm hostlist of their names.

use std::borrow::Cow;
use std::fmt;

use packetloom_formats::hostlist;
use packetloom_topology::{HostId, Topology};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Hosts as they were written, in order.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct HostList(Vec<Host>);

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum Host {
    Index(u64),
    Name(String),
}

impl HostList {
    pub(crate) fn named(names: &[String]) -> Self {
        Self(names.iter().cloned().map(Host::Name).collect())
    }

    pub(crate) fn of_index(index: u64) -> Self {
        Self(vec![Host::Index(index)])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many hosts a generated topology must have to include these.
    pub(crate) fn extent(&self) -> u64 {
        let index = |host: &Host| match host {
            Host::Index(index) => Some(*index),
            Host::Name(name) => name.strip_prefix("host")?.parse().ok(),
        };
        self.0.iter().filter_map(index).max().map_or(0, |last| last.saturating_add(1))
    }

    /// The hosts themselves, or what is wrong with the first that `topology` does not have.
    pub(crate) fn find_in(&self, topology: &Topology) -> Result<Vec<HostId>, String> {
        let last = HostId(topology.host_count().saturating_sub(1));
        let find = |host: &Host| match host {
            Host::Index(index) if *index < topology.host_count().into() => {
                Ok(HostId(*index as u32))
            }
            Host::Index(index) => {
                Err(format!("there is no host {index}: the topology has 0 to {}", last.0))
            }
            Host::Name(name) => topology.find_host(name).ok_or_else(|| {
                let (first, last) = (topology.host_name(HostId(0)), topology.host_name(last));
                format!("no host is named `{name}`: the topology has {first} to {last}")
            }),
        };
        self.0.iter().map(find).collect()
    }
}

impl<'de> Deserialize<'de> for HostList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = HostList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("host indices such as [0, 4], or names such as \"host[0-7]\"")
    }

    fn visit_str<E: de::Error>(self, list: &str) -> Result<HostList, E> {
        Ok(HostList(
            hostlist::expand(list).map_err(E::custom)?.into_iter().map(Host::Name).collect(),
        ))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<HostList, A::Error> {
        let mut hosts = Vec::new();
        while let Some(Item(more)) = items.next_element()? {
            hosts.extend(more.0);
            if hosts.len() as u64 > packetloom_formats::limits::NODES {
                let most = packetloom_formats::limits::NODES;
                return Err(de::Error::custom(format!("a list holds at most {most} hosts")));
            }
        }
        Ok(HostList(hosts))
    }
}

/// One item of a list, which may be an index. Outside a list, `hosts = 4` could mean a count.
struct Item(HostList);

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(list) => Reader.visit_str(&list).map(Self),
            other => {
                other.as_u64().map(|index| Self(HostList(vec![Host::Index(index)]))).ok_or_else(
                    || de::Error::custom(format!("expected a host's index or name, found {other}")),
                )
            }
        }
    }
}

impl JsonSchema for HostList {
    fn schema_name() -> Cow<'static, str> {
        "HostList".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["array", "string"], "items": { "type": ["integer", "string"] } })
    }
}
