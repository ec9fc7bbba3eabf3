//! The models that can fill one role, by name.

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::document::{Table, suggestion};
use crate::error::{Error, Result};

/// A model's parameters, as a scenario holds them. Every type with these traits is one.
///
/// Its doc comments and defaults are what `packetloom models` and the JSON Schema show.
pub trait Config: DeserializeOwned + Serialize + JsonSchema + Send + Sync + 'static {}

impl<T: DeserializeOwned + Serialize + JsonSchema + Send + Sync + 'static> Config for T {}

/// The models of the trait `T`.
pub(crate) struct Family<T: ?Sized> {
    pub(crate) role: Role,
    models: Vec<Model<T>>,
}

// Derived, this would ask for a `T` that is `Clone`.
impl<T: ?Sized> Clone for Family<T> {
    fn clone(&self) -> Self {
        Self {
            role: self.role,
            models: self
                .models
                .iter()
                .map(|model| Model { read: model.read.clone(), ..*model })
                .collect(),
        }
    }
}

/// Where a scenario chooses among a family's models.
#[derive(Clone, Copy)]
pub(crate) struct Role {
    /// The table that holds the choice.
    pub(crate) table: &'static str,
    /// The key that holds it.
    pub(crate) key: &'static str,
    /// What one model is called, as in "unknown congestion control".
    pub(crate) noun: &'static str,
    /// Whether a model's keys stand beside the choice, not in a table named after the model.
    pub(crate) is_inline: bool,
}

struct Model<T: ?Sized> {
    description: Description,
    read: Arc<Reader<T>>,
}

type Reader<T> = dyn Fn(&mut Table) -> Result<Arc<T>> + Send + Sync;

/// A model's name and parameters, whatever its trait.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    pub(crate) name: &'static str,
    pub(crate) schema: fn(&mut SchemaGenerator) -> Schema,
}

/// The model that a scenario chose, with its parameters.
pub(crate) struct Chosen<T: ?Sized> {
    pub(crate) name: &'static str,
    pub(crate) model: Arc<T>,
}

impl<T: ?Sized> Clone for Chosen<T> {
    fn clone(&self) -> Self {
        Self { name: self.name, model: Arc::clone(&self.model) }
    }
}

impl<T: ?Sized> Family<T> {
    /// A family chosen by `key` in `table`, whose models each have a table of their own.
    pub(super) fn new(table: &'static str, key: &'static str, noun: &'static str) -> Self {
        Self { role: Role { table, key, noun, is_inline: false }, models: Vec::new() }
    }

    /// The same, but a model's keys stand beside the choice.
    pub(super) fn inline(mut self) -> Self {
        self.role.is_inline = true;
        self
    }

    /// Adds the model `M`, in place of any that has its name.
    pub(super) fn add<M: Config>(
        &mut self,
        name: &'static str,
        read: impl Fn(&mut Table) -> Result<Arc<T>> + Send + Sync + 'static,
    ) {
        self.models.retain(|model| model.description.name != name);
        let description = Description { name, schema: M::json_schema };
        self.models.push(Model { description, read: Arc::new(read) });
    }

    /// Reads this family's table: the choice, and the keys `C` that all its models share.
    pub(crate) fn section<C: Config>(
        &self,
        root: &mut Table,
        default: &str,
    ) -> Result<(Chosen<T>, C)> {
        root.section(self.role.table, |table| Ok((self.choose(table, default)?, table.take()?)))
    }

    /// Reads the choice, which is `default` if the table makes none, and the model's parameters.
    pub(crate) fn choose(&self, table: &mut Table, default: &str) -> Result<Chosen<T>> {
        table.default_to(self.role.key, default);
        Ok(self.choose_if_named(table)?.expect("the key has just been given a value"))
    }

    /// Reads the choice, if there is one. The tables of the other models are checked, then ignored.
    pub(crate) fn choose_if_named(&self, table: &mut Table) -> Result<Option<Chosen<T>>> {
        let name: Option<String> = table.take_key(self.role.key)?;
        let names: Vec<&str> = self.descriptions().map(|model| model.name).collect();
        if let Some(name) = name.as_deref().filter(|name| !names.contains(name)) {
            let error = Error::unknown(self.role.noun, name, "").at(&table.origin(self.role.key));
            return Err(error.help(suggestion(name, &names)));
        }
        let mut chosen = None;
        for model in &self.models {
            let (own, read) = (model.description.name, &*model.read);
            if name.as_deref() == Some(own) {
                let model =
                    if self.role.is_inline { read(table) } else { table.section(own, read) }?;
                chosen = Some(Chosen { name: own, model });
            } else if !self.role.is_inline && table.has(own) {
                table.section(own, read)?;
                table.ignore(own, self.role.key);
            }
        }
        Ok(chosen)
    }

    pub(crate) fn descriptions(&self) -> impl Iterator<Item = Description> {
        self.models.iter().map(|model| model.description)
    }
}
