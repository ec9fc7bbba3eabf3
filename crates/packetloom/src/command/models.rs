//! `packetloom models`.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::catalog::{Catalog, KeyGroup, heading};
use crate::document::suggestion;
use crate::{Error, Registry, Result};

/// Models and scenario keys. `Display` gives each key with its default and its meaning.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelList {
    /// In the order of a scenario's tables.
    pub groups: Vec<KeyGroup>,
}

/// The JSON Schema of scenarios, for an editor.
pub fn schema(registry: &Registry) -> Value {
    Catalog::of(registry).json_schema()
}

/// Lists every model and scenario key, or only the model or the table that has this `name`.
pub fn models(name: Option<&str>, registry: &Registry) -> Result<ModelList> {
    let mut groups = Catalog::of(registry).groups;
    if let Some(name) = name {
        let mut known: Vec<&str> = groups.iter().flat_map(names).collect();
        known.sort_unstable();
        known.dedup();
        if !known.contains(&name) {
            let error = Error::input(format!("no model or table is named `{name}`"));
            return Err(error.help(suggestion(name, &known)));
        }
        groups.retain(|group| names(group).any(|own| own == name));
    }
    Ok(ModelList { groups })
}

impl Serialize for ModelList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (models, tables): (Vec<_>, Vec<_>) =
            self.groups.iter().partition(|group| group.name.is_some());
        json!({ "models": models, "tables": tables }).serialize(serializer)
    }
}

/// What a user might ask for a group by.
fn names(group: &KeyGroup) -> impl Iterator<Item = &str> {
    let subtables = group.parameters.iter().filter(|(_, schema)| keys_of(schema).is_some());
    let subtables = subtables.map(|(key, _)| key.as_str());
    group.table.split_terminator('.').chain(group.name).chain(subtables)
}

impl Display for ModelList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut open_table = Some("");
        for group in &self.groups {
            if let (Some(name), Some(key)) = (group.name, &group.selected_by) {
                writeln!(f, "\n{name}: {key} = \"{name}\"")?;
                writeln!(f, "    {}", first_paragraph(&group.description))?;
                if !group.parameters.is_empty() {
                    writeln!(f, "    {}", heading(&group.table))?;
                }
                open_table = None;
            } else if open_table.replace(&group.table) != Some(&group.table) {
                writeln!(f, "\n{}", heading(&group.table))?;
            }
            write_keys(f, "", &group.parameters)?;
        }
        Ok(())
    }
}

fn write_keys(f: &mut fmt::Formatter<'_>, prefix: &str, keys: &Map<String, Value>) -> fmt::Result {
    for (key, schema) in keys {
        if let Some(inner) = keys_of(schema) {
            write_keys(f, &format!("{prefix}{key}."), inner)?;
            continue;
        }
        let setting = match &schema["default"] {
            Value::Null => format!("{prefix}{key}"),
            default => format!("{prefix}{key} = {default}"),
        };
        let description = first_paragraph(schema["description"].as_str().unwrap_or_default());
        let mut values = Vec::new();
        collect_values(schema, &mut values);
        let values = if values.is_empty() {
            String::new()
        } else {
            format!(" One of: {}.", values.join(", "))
        };
        writeln!(f, "    {setting:<32} {description}{values}")?;
    }
    Ok(())
}

/// The keys of a schema that describes a table.
fn keys_of(schema: &Value) -> Option<&Map<String, Value>> {
    schema["properties"].as_object()
}

/// The words that a schema allows, if it lists them.
fn collect_values<'a>(schema: &'a Value, values: &mut Vec<&'a str>) {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    values.extend(list("enum").chain([&schema["const"]]).filter_map(Value::as_str));
    list("oneOf").chain(list("anyOf")).for_each(|option| collect_values(option, values));
}

fn first_paragraph(text: &str) -> String {
    text.split("\n\n").next().unwrap_or_default().replace('\n', " ")
}
