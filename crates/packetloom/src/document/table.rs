//! Reads one table of a scenario, piece by piece.
//!
//! Whatever is read is also recorded with its defaults filled in, which gives the resolved
//! scenario. Whatever nobody reads is an unknown key.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::deserializer::Fields;
use super::node::{self, Entries, Entry, Node, Value};
use super::suggest::{closest, suggestion};
use super::unused;
use crate::error::{Error, Origin, Result};

/// The values that a scenario ended up with, defaults included.
pub(crate) type Resolved = Map<String, serde_json::Value>;

/// One table of a scenario, being read.
pub(crate) struct Table {
    /// Its dotted name; empty at the top level.
    name: String,
    entries: Entries,
    origin: Origin,
    /// The keys that have been asked for, whether or not they were there.
    known: Vec<String>,
    resolved: Resolved,
    inputs: Vec<PathBuf>,
    ignored: Vec<String>,
}

/// What was found in a table and those within it.
pub(crate) struct Finished {
    pub(crate) resolved: Resolved,
    /// The files that its keys name.
    pub(crate) inputs: Vec<PathBuf>,
    /// A sentence for each table that was written and then [ignored](Table::ignore).
    pub(crate) ignored: Vec<String>,
}

impl Table {
    pub(super) fn new(name: String, entries: Entries, origin: Origin) -> Self {
        let (known, resolved, inputs, ignored) = Default::default();
        Self { name, entries, origin, known, resolved, inputs, ignored }
    }

    /// Reads the keys that are fields of `T`, and leaves the others.
    pub(crate) fn take<T: DeserializeOwned + Serialize>(&mut self) -> Result<T> {
        let earlier = self.known.clone();
        let unread = Unread { entries: &self.entries, known: &mut self.known };
        let value = T::deserialize(unread).map_err(|error| error.at(&self.origin))?;
        let read_again = |entries: &Entries| {
            let value = T::deserialize(Unread { entries, known: &mut earlier.clone() });
            serde_json::to_value(value.ok()?).ok()
        };
        let written = serde_json::to_value(&value).map_err(Error::failure)?;
        let offered = &self.known[earlier.len()..];
        for unused in unused::find(&self.entries, offered, &written, read_again) {
            if let Some((table, key)) = unused.name.rsplit_once('.') {
                let error =
                    Error::unknown("key", key, &format!(" in [{}]", self.child_name(table)));
                let known: Vec<&str> = unused.known.iter().map(String::as_str).collect();
                return Err(error.at(&unused.origin).help(suggestion(key, &known)));
            }
            // It is left for another type to read, or else for `finish` to refuse.
            self.known.retain(|key| *key != unused.name);
            self.known
                .extend(unused.known.into_iter().filter(|key| !self.entries.contains_key(key)));
        }
        if let serde_json::Value::Object(fields) = to_resolved(&value)? {
            self.resolved.extend(fields);
        }
        Ok(value)
    }

    /// Reads one key, if it is there.
    pub(crate) fn take_key<T>(&mut self, key: &str) -> Result<Option<T>>
    where
        T: DeserializeOwned + Serialize,
    {
        let Some(node) = self.claim(key) else { return Ok(None) };
        let value = T::deserialize(node).map_err(|error| error.at(&node.origin))?;
        self.record(key, &value)?;
        Ok(Some(value))
    }

    /// Reads one key whose text is parsed, if it is there.
    pub(crate) fn parse_key<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<T>> {
        let text = self.take_key::<String>(key)?;
        text.map(|text| text.parse().map_err(|error| self.origin(key).error(error))).transpose()
    }

    /// Reads the table `key` with `read`. A table that is absent reads as an empty one.
    pub(crate) fn section<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&mut Table) -> Result<T>,
    ) -> Result<T> {
        let node = self.claim(key).cloned();
        let (value, resolved) = self.read_child(key, node, read)?;
        if !resolved.is_empty() {
            self.resolved.insert(key.to_owned(), resolved.into());
        }
        Ok(value)
    }

    /// Reads each table of the list `[[key]]` with `read`, which is also given its index.
    pub(crate) fn sections<T>(
        &mut self,
        key: &str,
        mut read: impl FnMut(&mut Table, usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        let nodes = match self.claim(key).cloned() {
            None => return Ok(Vec::new()),
            Some(Node { value: Value::List(nodes), .. }) => nodes,
            Some(Node { origin, .. }) => {
                let name = self.child_name(key);
                let help = format!("start each with double brackets: [[{name}]]");
                return Err(origin.error(format!("`{name}` is a list of tables")).help(help));
            }
        };
        let children = nodes.into_iter().enumerate();
        let children = children.map(|(at, node)| self.read_child(key, Some(node), |t| read(t, at)));
        let (values, resolved): (Vec<T>, Vec<Resolved>) = children.collect::<Result<_>>()?;
        self.resolved.insert(key.to_owned(), resolved.into());
        Ok(values)
    }

    /// Declares that `key` names an input file, relative to the file that holds the key. Call it
    /// before the key is read: the path becomes absolute, so the resolved scenario runs anywhere.
    pub(crate) fn anchor_path(&mut self, key: &str) -> Result<()> {
        let Some(entry) = self.entries.get_mut(key) else { return Ok(()) };
        let origin = &entry.node.origin;
        let path = origin.locate(&String::deserialize(&entry.node)?);
        let unreadable = |error| origin.error(format!("cannot read {}: {error}", path.display()));
        path.metadata().map_err(unreadable)?;
        let absolute: PathBuf =
            std::path::absolute(&path).map_err(unreadable)?.components().collect();
        entry.node.value = Value::Text(absolute.to_string_lossy().into_owned());
        self.inputs.push(absolute);
        Ok(())
    }

    fn record(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.resolved.insert(key.to_owned(), to_resolved(value)?);
        Ok(())
    }

    /// Gives `key` a value, unless it has one.
    pub(crate) fn default_to(&mut self, key: &str, text: &str) {
        let default = || super::overrides::loose_entry(text);
        self.entries.entry(key.to_owned()).or_insert_with(default);
    }

    /// Lays `defaults` beneath this table: a key that is set keeps its value.
    pub(crate) fn fill_from(&mut self, defaults: super::Document) {
        node::fill(&mut self.entries, defaults.entries);
    }

    /// Leaves `key` out of the resolved scenario.
    pub(crate) fn forget(&mut self, key: &str) {
        self.resolved.shift_remove(key);
    }

    /// Forgets the table `key`, which has no effect because the key `choice` selects another.
    pub(crate) fn ignore(&mut self, key: &str, choice: &str) {
        self.forget(key);
        let Some(Entry { is_default: false, node, .. }) = self.entries.get(key) else { return };
        if matches!(&node.value, Value::Table(keys) if !keys.is_empty()) {
            let chosen = self.resolved.get(choice).map_or("not set".into(), ToString::to_string);
            let [table, choice] = [key, choice].map(|key| self.child_name(key));
            self.ignored.push(format!("[{table}] has no effect, because `{choice}` is {chosen}"));
        }
    }

    /// Whether the key, which may be dotted, is set.
    pub(crate) fn has(&self, key: &str) -> bool {
        node::has(&self.entries, key)
    }

    /// Where a dotted key has its value, or else where its table starts: for errors found later.
    pub(crate) fn origin(&self, key: &str) -> Origin {
        node::along(&self.entries, key).last().map_or(&self.origin, |node| &node.origin).clone()
    }

    /// The error for a table that needs one of `keys`. It points at a misspelt one, if any is.
    pub(crate) fn missing(&self, keys: &[&str], message: &str) -> Error {
        let mut unread = self.entries.iter().filter(|(key, _)| !self.known.contains(key));
        let slip = unread.find(|(key, _)| closest(key, keys).is_some());
        slip.map_or_else(|| self.origin.error(message), |(key, _)| self.unknown_key(key, keys))
    }

    /// Refuses any key that nobody read.
    pub(crate) fn finish(self) -> Result<Finished> {
        match self.entries.keys().find(|key| !self.known.contains(key)) {
            Some(key) => {
                let known: Vec<&str> = self.known.iter().map(String::as_str).collect();
                Err(self.unknown_key(key, &known))
            }
            None => {
                Ok(Finished { resolved: self.resolved, inputs: self.inputs, ignored: self.ignored })
            }
        }
    }

    fn unknown_key(&self, key: &str, known: &[&str]) -> Error {
        let place =
            if self.name.is_empty() { String::new() } else { format!(" in [{}]", self.name) };
        let error = Error::unknown("key", key, &place).at(&self.entries[key].key_origin);
        error.help(suggestion(key, known)).about_stray_key(key, &self.name)
    }

    fn claim(&mut self, key: &str) -> Option<&Node> {
        if !self.known.iter().any(|known| known == key) {
            self.known.push(key.to_owned());
        }
        self.entries.get(key).map(|entry| &entry.node)
    }

    fn child_name(&self, key: &str) -> String {
        if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) }
    }

    fn read_child<T>(
        &mut self,
        key: &str,
        node: Option<Node>,
        read: impl FnOnce(&mut Table) -> Result<T>,
    ) -> Result<(T, Resolved)> {
        let name = self.child_name(key);
        let mut child = match node {
            None => Table::new(name, Entries::new(), self.origin.clone()),
            Some(Node { value: Value::Table(entries), origin }) => {
                Table::new(name, entries, origin)
            }
            Some(Node { origin, .. }) => {
                let help = format!("put its keys under one [{name}]");
                return Err(origin.error(format!("`{name}` is a table")).help(help));
            }
        };
        let value = read(&mut child)?;
        let Finished { resolved, inputs, ignored } = child.finish()?;
        self.inputs.extend(inputs);
        self.ignored.extend(ignored);
        Ok((value, resolved))
    }
}

/// `value` without its unset fields, which TOML cannot write.
fn to_resolved(value: &impl Serialize) -> Result<serde_json::Value> {
    fn drop_nulls(value: &mut serde_json::Value) {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        } else if let Some(items) = value.as_array_mut() {
            items.iter_mut().for_each(drop_nulls);
        }
    }
    let mut value = serde_json::to_value(value).map_err(Error::failure)?;
    drop_nulls(&mut value);
    Ok(value)
}

/// Offers a struct those of a table's keys that it has fields for.
struct Unread<'de> {
    entries: &'de Entries,
    known: &'de mut Vec<String>,
}

impl<'de> de::Deserializer<'de> for Unread<'de> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.known.extend(fields.iter().map(|&field| field.to_owned()));
        let own = self.entries.iter().filter(|(key, _)| fields.contains(&key.as_str()));
        visitor.visit_map(Fields::new(own))
    }

    /// A type that does not list its fields gets every key that is still unread.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let rest: Vec<_> =
            self.entries.iter().filter(|(key, _)| !self.known.contains(key)).collect();
        self.known.extend(rest.iter().map(|&(key, _)| key.clone()));
        visitor.visit_map(Fields::new(rest.into_iter()))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit seq
        tuple tuple_struct map enum identifier ignored_any
    }
}
