//! A tree of TOML values in which every key and value knows where it was written.

use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Origin, Result, Source};

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) value: Value,
    pub(super) origin: Origin,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(String),
    Integer(i128),
    Float(f64),
    Boolean(bool),
    List(Vec<Node>),
    Table(Entries),
}

pub(super) type Entries = IndexMap<String, Entry>;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) key_origin: Origin,
    pub(super) node: Node,
    /// Whether a preset or the like supplied it, and not the user.
    pub(super) is_default: bool,
}

impl Entry {
    /// An entry whose key and value share one place.
    pub(super) fn new(value: Value, origin: &Origin) -> Self {
        Self::written(origin.clone(), Node { value, origin: origin.clone() })
    }

    pub(super) fn written(key_origin: Origin, node: Node) -> Self {
        Self { key_origin, node, is_default: false }
    }
}

impl Node {
    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// Parses a whole TOML document.
pub(super) fn parse(source: &Arc<Source>) -> Result<Entries> {
    let table = DeTable::parse(&source.text).map_err(|error| syntax_error(source, &error))?;
    convert_table(table.into_inner(), source)
}

fn syntax_error(source: &Arc<Source>, syntax: &toml::de::Error) -> crate::Error {
    let span = syntax.span().unwrap_or_default();
    let line_start = source.text[..source.text.floor_char_boundary(span.start)].rfind('\n');
    let line = source.text[line_start.map_or(0, |at| at + 1)..].lines().next().unwrap_or("");
    let error = Origin::new(source, span).error(syntax.message());
    let setting = line.split('#').next().and_then(|setting| setting.split_once('='));
    match setting.map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value))
            if value.starts_with(char::is_alphanumeric) && DeValue::parse(value).is_err() =>
        {
            error.help(format!("words and quantities go in quotes: {key} = \"{value}\""))
        }
        _ => error,
    }
}

fn convert_table(table: DeTable<'_>, source: &Arc<Source>) -> Result<Entries> {
    let entries = table.into_iter().map(|(key, value)| {
        let key_origin = Origin::new(source, key.span());
        Ok((key.into_inner().into_owned(), Entry::written(key_origin, convert(value, source)?)))
    });
    entries.collect()
}

fn convert(value: Spanned<DeValue<'_>>, source: &Arc<Source>) -> Result<Node> {
    let origin = Origin::new(source, value.span());
    let value = match value.into_inner() {
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix())
            .map(Value::Integer)
            .map_err(|_| origin.error("this number is too large"))?,
        DeValue::Float(float) => {
            finite(float.as_str()).ok_or_else(|| origin.error("expected a finite number"))?
        }
        DeValue::Boolean(boolean) => Value::Boolean(boolean),
        DeValue::Datetime(date) => Value::Text(date.to_string()),
        DeValue::Array(items) => {
            Value::List(items.into_iter().map(|item| convert(item, source)).collect::<Result<_>>()?)
        }
        DeValue::Table(table) => Value::Table(convert_table(table, source)?),
    };
    Ok(Node { value, origin })
}

pub(super) fn finite(text: &str) -> Option<Value> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float)
}

/// The value of each part of a dotted `key` in turn, as far as it is set. Lists go by index.
pub(super) fn along<'a>(entries: &'a Entries, key: &'a str) -> impl Iterator<Item = &'a Node> {
    let mut parts = key.split('.');
    let first = parts.next().and_then(|part| entries.get(part)).map(|entry| &entry.node);
    std::iter::successors(first, move |node| match &node.value {
        Value::Table(inner) => Some(&inner.get(parts.next()?)?.node),
        Value::List(items) => items.get(parts.next()?.parse::<usize>().ok()?),
        _ => None,
    })
}

/// Whether the dotted `key` is set.
pub(super) fn has(entries: &Entries, key: &str) -> bool {
    along(entries, key).count() == key.split('.').count()
}

/// Adds what `entries` lacks from `defaults`, table by table.
pub(super) fn fill(entries: &mut Entries, defaults: Entries) {
    for (key, default) in defaults {
        match entries.get_mut(&key) {
            None => drop(entries.insert(key, as_default(default))),
            Some(entry) => {
                if let (Value::Table(inner), Value::Table(defaults)) =
                    (&mut entry.node.value, default.node.value)
                {
                    fill(inner, defaults);
                }
            }
        }
    }
}

fn as_default(mut entry: Entry) -> Entry {
    if let Value::Table(inner) = entry.node.value {
        let inner = inner.into_iter().map(|(key, entry)| (key, as_default(entry)));
        entry.node.value = Value::Table(inner.collect());
    }
    Entry { is_default: true, ..entry }
}
