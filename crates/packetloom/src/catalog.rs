//! Every key that a scenario can hold, taken from the structs that read them.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::document::LISTS;
use crate::registry::{Family, Registry, Role};
use crate::scenario;

/// The source of `packetloom models` and of the JSON Schema.
pub(crate) struct Catalog {
    generator: SchemaGenerator,
    pub(crate) groups: Vec<KeyGroup>,
}

/// The keys of one struct: some of a table's own, or one model's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyGroup {
    /// The dotted name of the table that holds them; empty at the top level.
    pub table: String,
    /// The model that they belong to.
    pub name: Option<&'static str>,
    /// The dotted key that selects that model.
    pub selected_by: Option<String>,
    /// What the model or the table is.
    pub description: String,
    /// The JSON Schema of each key.
    pub parameters: Map<String, Value>,
}

impl Catalog {
    pub(crate) fn of(registry: &Registry) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let mut catalog = Self { generator: settings.into_generator(), groups: Vec::new() };
        scenario::describe(&mut catalog, registry);
        catalog
    }

    /// Lists the fields of `T` as keys of `table`.
    pub(crate) fn keys<T: JsonSchema>(&mut self, table: &str) {
        let schema = T::json_schema(&mut self.generator);
        self.groups.push(KeyGroup::new(table.to_owned(), schema));
    }

    /// Lists a key that selects one of `names`.
    pub(crate) fn choice(&mut self, role: Role, names: &[&str]) {
        let choice = json!({ "description": format!("The {}.", role.noun), "enum": names });
        let mut group = KeyGroup::new(role.table.to_owned(), Schema::default());
        group.parameters.insert(role.key.to_owned(), choice);
        self.groups.push(group);
    }

    /// Lists the key that selects a model of `family`, and each model's keys.
    pub(crate) fn family<T: ?Sized>(&mut self, family: &Family<T>) {
        let role = family.role;
        self.choice(role, &family.descriptions().map(|model| model.name).collect::<Vec<_>>());
        for model in family.descriptions() {
            let own_table = if role.is_inline { "" } else { model.name };
            let schema = (model.schema)(&mut self.generator);
            let group = KeyGroup::new(dotted(role.table, own_table), schema);
            let selected_by = Some(dotted(role.table, role.key));
            self.groups.push(KeyGroup { name: Some(model.name), selected_by, ..group });
        }
    }

    /// Where a key that is unknown in `table` would be known, as advice.
    pub(crate) fn home_of(&self, key: &str, table: &str) -> Option<String> {
        let homes = self.groups.iter().filter(|group| group.parameters.contains_key(key));
        let is_near = homes.clone().any(|group| group.table == table);
        let mut homes: Vec<String> = homes
            .filter(|group| !is_near || group.table == table)
            .map(|group| match (group.name, &group.selected_by) {
                (Some(name), Some(choice)) if group.table == table => {
                    format!("with {choice} = \"{name}\"")
                }
                _ if group.table == table => "with another kind of job".to_owned(),
                _ if group.table.is_empty() => "above the first table".to_owned(),
                _ => format!("in {}", heading(&group.table)),
            })
            .collect();
        homes.dedup();
        (1..=3).contains(&homes.len()).then(|| format!("`{key}` goes {}", homes.join(", or ")))
    }

    /// A schema for editors. Keys that depend on a choice are allowed under any choice.
    pub(crate) fn json_schema(&self) -> Value {
        let mut root = empty_table();
        root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        root["title"] = json!("Packetloom scenario");
        for group in &self.groups {
            let keys = &mut table_schema(&mut root, &group.table)["properties"];
            for (key, schema) in &group.parameters {
                let known = keys[key].take();
                keys[key] = if known.is_null() || known == *schema {
                    schema.clone()
                } else {
                    json!({ "anyOf": [known, schema] })
                };
            }
        }
        // A class of replayed jobs also takes a job's traffic keys.
        let job_keys = table_schema(&mut root, "job")["properties"].clone();
        let class_keys = &mut table_schema(&mut root, "replay.traffic")["properties"];
        for (key, schema) in job_keys.as_object().into_iter().flatten() {
            if class_keys[key].is_null() {
                class_keys[key] = schema.clone();
            }
        }
        root
    }
}

impl KeyGroup {
    fn new(table: String, mut schema: Schema) -> Self {
        let description = schema.get("description").and_then(Value::as_str).unwrap_or("").into();
        let parameters = match schema.remove("properties") {
            Some(Value::Object(parameters)) => parameters,
            _ => Map::new(),
        };
        Self { table, name: None, selected_by: None, description, parameters }
    }
}

/// How a scenario opens the table with this dotted name.
pub(crate) fn heading(table: &str) -> String {
    if LISTS.contains(&table) { format!("[[{table}]]") } else { format!("[{table}]") }
}

fn dotted(first: &str, second: &str) -> String {
    format!("{first}.{second}").trim_matches('.').to_owned()
}

fn empty_table() -> Value {
    json!({ "type": "object", "additionalProperties": false, "properties": {} })
}

/// The schema of the table with this dotted name, which is added if it is new.
fn table_schema<'a>(root: &'a mut Value, table: &str) -> &'a mut Value {
    let mut name = String::new();
    table.split_terminator('.').fold(root, |parent, part| {
        name = dotted(&name, part);
        let child = &mut parent["properties"][part];
        let is_list = LISTS.contains(&name.as_str());
        if child.is_null() {
            *child = if is_list {
                json!({ "type": "array", "items": empty_table() })
            } else {
                empty_table()
            };
        }
        if is_list { &mut child["items"] } else { child }
    })
}
