//! Scenario keys typed on the command line, where nothing needs quotes.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::node::{Entries, Entry, Node, Value, finite};
use super::suggest::suggestion;
use crate::error::{Origin, Result, Source};

/// The tables that come as lists, by dotted name.
pub(crate) const LISTS: [&str; 3] = ["job", "fault", "replay.traffic"];
/// How deep keys and values may nest, which bounds the recursion.
const DEEPEST: usize = 16;

/// Part of a command-line option.
#[derive(Clone)]
pub(super) struct OptionText {
    source: Arc<Source>,
    span: Range<usize>,
}

impl OptionText {
    pub(super) fn new(option: &str, text: &str) -> Self {
        let source = Source { name: option.into(), text: text.into(), directory: "".into() };
        Self { source: Arc::new(source), span: 0..text.len() }.slice(0..text.len())
    }

    fn text(&self) -> &str {
        &self.source.text[self.span.clone()]
    }

    pub(super) fn origin(&self) -> Origin {
        Origin::new(&self.source, self.span.clone())
    }

    /// A part of this, less the blanks around it.
    fn slice(&self, range: Range<usize>) -> Self {
        let part = &self.text()[range.clone()];
        let start = self.span.start + range.end - part.trim_start().len();
        Self { source: Arc::clone(&self.source), span: start..start + part.trim().len() }
    }

    fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        let at = self.text().find(separator)?;
        Some((self.slice(0..at), self.slice(at + 1..self.span.len())))
    }

    fn split(&self, separator: char) -> Vec<Self> {
        split_outside_brackets(self.text(), separator).map(|part| self.slice(part)).collect()
    }

    fn inside(&self, open: char, close: char) -> Option<Self> {
        let inner = self.text().strip_prefix(open)?.strip_suffix(close)?;
        Some(self.slice(1..1 + inner.len()))
    }

    pub(super) fn as_text_entry(&self) -> Entry {
        Entry::new(Value::Text(self.text().to_owned()), &self.origin())
    }

    fn to_node(&self, depth: usize) -> Result<Node> {
        let (text, origin) = (self.text(), self.origin());
        let value = if depth > DEEPEST {
            return Err(origin.error(format!("values nest at most {DEEPEST} deep")));
        } else if let Some(quoted) = self.inside('"', '"').or_else(|| self.inside('\'', '\'')) {
            Value::Text(quoted.text().to_owned())
        } else if let Some(items) = self.inside('[', ']') {
            let items = items.split(',').into_iter().filter(|item| !item.text().is_empty());
            Value::List(items.map(|item| item.to_node(depth + 1)).collect::<Result<_>>()?)
        } else if let Some(settings) = self.inside('{', '}') {
            Value::Table(settings.to_entries(depth + 1)?)
        } else {
            scalar(text)
        };
        Ok(Node { value, origin })
    }

    /// Reads `key=value,key=value`.
    fn to_entries(&self, depth: usize) -> Result<Entries> {
        let mut entries = Entries::new();
        for setting in self.split(',').iter().filter(|setting| !setting.text().is_empty()) {
            setting.apply(&mut entries, depth)?;
        }
        Ok(entries)
    }

    /// Carries out `dotted.key=value` on `entries`.
    pub(super) fn apply(&self, entries: &mut Entries, depth: usize) -> Result<()> {
        let Some((key, value)) = self.split_once('=') else {
            return Err(self.origin().error("expected KEY=VALUE").help("for example nic.mtu=4KiB"));
        };
        let path = key.split('.');
        if path.len() > DEEPEST || path.iter().any(|part| part.text().is_empty()) {
            return Err(key.origin().error("expected a dotted key such as nic.mtu"));
        }
        set(entries, "", &path, &value.to_node(depth)?)
    }

    /// Makes this text the value of the dotted `key`.
    pub(super) fn assign_to(&self, entries: &mut Entries, key: &str) -> Result<()> {
        let path: Vec<Self> = key.split('.').map(|part| Self::new("", part)).collect();
        set(entries, "", &path, &self.as_text_entry().node)
    }

    /// The `[topology]` table that `--topology` stands for: a file, or `KIND:key=value,…`.
    pub(super) fn to_topology(&self) -> Result<Entries> {
        let (kind, settings) = self.split_once(':').unzip();
        let kind = kind.unwrap_or_else(|| self.clone());
        if kind.text().contains(['/', '\\', '.']) || Path::new(self.text()).is_file() {
            return Ok(Entries::from([("file".to_owned(), self.as_text_entry())]));
        }
        let mut entries = settings.map_or(Ok(Entries::new()), |settings| settings.to_entries(0))?;
        entries.shift_insert(0, "kind".to_owned(), kind.as_text_entry());
        Ok(entries)
    }
}

/// The parts of `text` between those `separator`s that are in no brackets or quotes.
pub(crate) fn split_outside_brackets(
    text: &str,
    separator: char,
) -> impl Iterator<Item = Range<usize>> {
    let (mut depth, mut is_quoted, mut start) = (0usize, false, 0);
    let ends = text.char_indices().filter_map(move |(at, character)| {
        match character {
            '"' => is_quoted = !is_quoted,
            '[' | '{' if !is_quoted => depth += 1,
            ']' | '}' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        (character == separator && depth == 0 && !is_quoted).then_some(at)
    });
    ends.chain([text.len()]).map(move |end| std::mem::replace(&mut start, end + 1)..end)
}

fn scalar(text: &str) -> Value {
    let typed = text.parse().map(Value::Boolean).or_else(|_| text.parse().map(Value::Integer));
    typed.ok().or_else(|| finite(text)).unwrap_or_else(|| Value::Text(text.to_owned()))
}

/// A value that was written nowhere.
pub(super) fn loose_entry(text: &str) -> Entry {
    Entry::new(scalar(text), &Origin::default())
}

fn set(entries: &mut Entries, parent: &str, path: &[OptionText], value: &Node) -> Result<()> {
    let (key, rest) = path.split_first().expect("a key has at least one part");
    if rest.is_empty() {
        let entry = Entry::written(key.origin(), value.clone());
        entries.insert(key.text().to_owned(), entry);
        return Ok(());
    }
    let name = format!("{parent}{}", key.text());
    let entry = entries.entry(key.text().to_owned()).or_insert_with(|| {
        let is_list = LISTS.contains(&name.as_str());
        let empty = if is_list { Value::List(vec![]) } else { Value::Table(Entries::new()) };
        Entry::new(empty, &key.origin())
    });
    match &mut entry.node.value {
        Value::Table(inner) => set(inner, &format!("{name}."), rest, value),
        Value::List(items) => set_in_list(items, &name, rest, value),
        _ => Err(key.origin().error(format!("`{name}` is a value, so it has no keys"))),
    }
}

/// `LIST.NAME.key` or `LIST.INDEX.key` sets a key in one table of a list, and `LIST.key` or
/// `LIST.*.key` in all. `LIST.INDEX` is a whole item.
fn set_in_list(items: &mut Vec<Node>, list: &str, path: &[OptionText], value: &Node) -> Result<()> {
    let (first, rest) = path.split_first().expect("a list is not the last part of the key");
    let names: Vec<String> = (0..items.len()).map(|at| item_name(items, list, at)).collect();
    let index = names.iter().position(|name| name == first.text());
    let index = index.or_else(|| first.text().parse().ok()).filter(|&at| at <= items.len());
    let is_key = rest.is_empty() || items.iter().any(|item| has_key(item, first.text()));
    let (chosen, path) = match index {
        Some(index) if !rest.is_empty() => (index..index + 1, rest),
        Some(index)
            if index == items.len() || !items.iter().any(|item| has_key(item, first.text())) =>
        {
            items.splice(index..items.len().min(index + 1), [value.clone()]);
            return Ok(());
        }
        _ if is_key => (0..items.len().max(1), path),
        _ if first.text() == "*" => (0..items.len().max(1), rest),
        _ if items.is_empty() => {
            let named = Entries::from([("name".to_owned(), first.as_text_entry())]);
            items.push(Node { value: Value::Table(named), origin: first.origin() });
            (0..1, rest)
        }
        _ => {
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            let error = first.origin().error(format!("no [[{list}]] is named `{}`", first.text()));
            let key = path.iter().map(OptionText::text).collect::<Vec<_>>().join(".");
            let help = suggestion(first.text(), &names);
            return Err(
                error.help(format!("{help}; a key of every [[{list}]] is `{list}.*.{key}`"))
            );
        }
    };
    if chosen.end > items.len() {
        items.push(Node { value: Value::Table(Entries::new()), origin: first.origin() });
    }
    items[chosen].iter_mut().try_for_each(|item| match &mut item.value {
        Value::Table(entries) => set(entries, &format!("{list}."), path, value),
        _ => Err(first.origin().error(format!("`{list}` is a list of values: set it whole"))),
    })
}

fn has_key(item: &Node, key: &str) -> bool {
    matches!(&item.value, Value::Table(entries) if entries.contains_key(key))
}

/// The `name` of a table in a list, which by default is the list's name and the index.
pub(super) fn item_name(items: &[Node], list: &str, index: usize) -> String {
    let name = match &items[index].value {
        Value::Table(entries) => entries.get("name").and_then(|name| name.node.as_text()),
        _ => None,
    };
    name.map_or_else(|| format!("{list}{index}"), str::to_owned)
}
