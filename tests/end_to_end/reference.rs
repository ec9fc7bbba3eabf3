//! The manual's pages of scenario keys and result fields are generated from the program.
//!
//! These tests fail if a page is stale. With `UPDATE_REFERENCE` set, they rewrite it.

use std::{env, fs};

use packetloom_report::{
    Advice, Bandwidths, Calibration, Comparison, Forecast, LoadsSummary, ReplayForecast,
    ReplayInterval, ReplayJob, ReplaySummary, Search, Study, Summary,
};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::sandbox::{Sandbox, repository};

const UPDATE: &str =
    "UPDATE_REFERENCE=1 cargo test -p packetloom-tests --test end_to_end reference::";

#[test]
fn the_page_of_keys_is_current() {
    let catalog = Sandbox::new().json("models");
    let mut sections = Vec::new();
    for section in list(&catalog["tables"]).map(section_of) {
        if !sections.contains(&section) {
            sections.push(section);
        }
    }
    let mut page = String::new();
    for section in sections {
        let groups = |kind| list(&catalog[kind]).filter(|group| section_of(group) == section);
        page += &match section {
            "" => "\n## Top level\n".to_owned(),
            table => format!("\n## `{table}`\n"),
        };
        page += &key_table(groups("tables"));
        for model in groups("models") {
            let (key, name) = (text(&model["selected_by"]), &model["name"]);
            page += &format!("\n### `{key} = {name}`\n\n{}\n", meaning(model));
            page += &key_table([model]);
        }
    }
    check("keys.md", &page);
}

#[test]
fn the_page_of_fields_is_current() {
    let sections = [
        field_table::<Summary>("`run`"),
        field_table::<Forecast>("`run --dry-run`"),
        field_table::<Comparison>("`compare`"),
        field_table::<Search>("`search`"),
        field_table::<Bandwidths>("`collective`"),
        field_table::<Calibration>("`calibrate`"),
        field_table::<LoadsSummary>("`loads`"),
        field_table::<ReplaySummary>("`replay`"),
        field_table::<ReplayJob>("A replay's `jobs.csv`"),
        field_table::<ReplayInterval>("A replay's `timeline.csv`"),
        field_table::<ReplayForecast>("`replay --dry-run`"),
        field_table::<Advice>("`place`"),
        field_table::<Study>("`study`"),
    ];
    check("fields.md", &sections.concat());
}

/// Compares, or replaces, all that follows the page's own introduction.
fn check(name: &str, generated: &str) {
    let path = repository().join("docs/reference").join(name);
    let stored = fs::read_to_string(&path).unwrap();
    let marker = format!("<!-- The rest is generated: {UPDATE} -->\n");
    let (introduction, rest) = stored.split_once(&marker).expect("the page has lost its marker");
    if env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(path, format!("{introduction}{marker}{generated}")).unwrap();
    } else {
        assert!(rest == generated, "{name} is stale. Rewrite it with\n{UPDATE}");
    }
}

/// The top-level table that a group of keys lies in.
fn section_of(group: &Value) -> &str {
    text(&group["table"]).split('.').next().unwrap()
}

fn key_table<'a>(groups: impl IntoIterator<Item = &'a Value>) -> String {
    let mut rows = String::new();
    for group in groups {
        for (key, schema) in entries(text(&group["table"]), &group["parameters"]) {
            let default = match &schema["default"] {
                Value::Null | Value::Object(_) => String::new(),
                default => format!("`{default}`"),
            };
            rows += &format!("| `{key}` | {default} | {} |\n", meaning(schema));
        }
    }
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Key | Default | Meaning |\n|---|---|---|\n{rows}")
}

fn field_table<T: JsonSchema>(title: &str) -> String {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let schema = T::json_schema(&mut settings.into_generator()).to_value();
    let mut table = format!("\n## {title}\n\n| Field | Meaning |\n|---|---|\n");
    for (field, schema) in entries("", &schema["properties"]) {
        table += &format!("| `{field}` | {} |\n", meaning(schema));
    }
    table
}

/// The dotted name and the schema of each property, followed by those nested in it.
fn entries<'a>(parent: &str, properties: &'a Value) -> Vec<(String, &'a Value)> {
    let mut found = Vec::new();
    for (name, schema) in properties.as_object().into_iter().flatten() {
        let name = if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") };
        found.push((name.clone(), schema));
        for (suffix, inner) in
            [("", schema), ("[]", &schema["items"]), (".*", &schema["additionalProperties"])]
        {
            found.extend(entries(&format!("{name}{suffix}"), &inner["properties"]));
        }
    }
    found
}

/// The first paragraph of a description as one line, and the words that the schema allows.
fn meaning(schema: &Value) -> String {
    let paragraph = text(&schema["description"]).split("\n\n").next().unwrap();
    let line = paragraph.replace('\n', " ").replace('|', "\\|");
    match allowed_words(schema).join("`, `") {
        words if words.is_empty() => line,
        words => format!("{line} One of `{words}`."),
    }
}

fn allowed_words(schema: &Value) -> Vec<&str> {
    let own = list(&schema["enum"]).chain([&schema["const"]]).filter_map(Value::as_str);
    let options = list(&schema["oneOf"]).chain(list(&schema["anyOf"]));
    own.chain(options.flat_map(allowed_words)).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
