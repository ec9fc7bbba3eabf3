//! Reads any serde type from the tree, so that every error points at its key or value.

use std::fmt::Display;

use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor};

use super::node::{Entry, Node, Value};
use super::suggest::suggestion;
use crate::error::{Error, Result};

impl<'de> de::Deserializer<'de> for &'de Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let result = match &self.value {
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Integer(integer) => match (i64::try_from(*integer), u64::try_from(*integer)) {
                (Ok(signed), _) => visitor.visit_i64(signed),
                (_, Ok(unsigned)) => visitor.visit_u64(unsigned),
                _ => Err(Error::input("this number is too large")),
            },
            Value::Float(float) => visitor.visit_f64(*float),
            Value::Boolean(boolean) => visitor.visit_bool(*boolean),
            Value::List(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Value::Table(entries) => visitor.visit_map(Fields::new(entries.iter())),
        };
        result.map_err(|error| error.at(&self.origin))
    }

    /// A name may look like a number, and on the command line it has no quotes to tell it apart.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (&self.value, self.origin.text()) {
            (Value::Integer(_) | Value::Float(_), Some(typed)) => {
                visitor.visit_str(typed).map_err(|error: Error| error.at(&self.origin))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self).map_err(|error| error.at(&self.origin))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self).map_err(|error| error.at(&self.origin))
    }

    /// Serde would also fill a struct from a list, by position.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.value {
            Value::Table(_) => self.deserialize_any(visitor),
            _ => Err(self.origin.error("expected a table of keys")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let result = match &self.value {
            Value::Text(name) => visitor.visit_enum(StrDeserializer::new(name)),
            Value::Table(entries) => visitor
                .visit_enum(de::value::MapAccessDeserializer::new(Fields::new(entries.iter()))),
            _ => Err(Error::input(format!("expected one of: {}", names.join(", ")))),
        };
        result.map_err(|error| error.at(&self.origin))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct seq
        tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Some entries of a table, offered as a struct's fields.
pub(super) struct Fields<'de, I> {
    entries: I,
    value: Option<&'de Node>,
}

impl<I> Fields<'_, I> {
    pub(super) fn new(entries: I) -> Self {
        Self { entries, value: None }
    }
}

impl<'de, I: Iterator<Item = (&'de String, &'de Entry)>> de::MapAccess<'de> for Fields<'de, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some((key, entry)) = self.entries.next() else { return Ok(None) };
        self.value = Some(&entry.node);
        let key = seed.deserialize(StrDeserializer::<Error>::new(key));
        key.map(Some).map_err(|error| error.at(&entry.key_origin))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let node = self.value.take().expect("serde asks for a key before its value");
        seed.deserialize(node).map_err(|error| error.at(&node.origin))
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::input(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_value(found, expected)
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a table".to_owned(),
            Unexpected::Str(text) => format!("\"{text}\""),
            Unexpected::Signed(number) => number.to_string(),
            Unexpected::Unsigned(number) => number.to_string(),
            Unexpected::Float(number) => format!("{number:?}"),
            other => other.to_string(),
        };
        Self::input(format!("expected {}, found {found}", in_plain_words(expected.to_string())))
    }

    fn unknown_variant(name: &str, known: &[&str]) -> Self {
        Self::unknown("value", name, "").help(suggestion(name, known))
    }

    fn unknown_field(key: &str, known: &[&str]) -> Self {
        Self::unknown("key", key, "").help(suggestion(key, known))
    }

    fn missing_field(key: &str) -> Self {
        Self::input(format!("the key `{key}` is missing"))
    }
}

/// Serde describes numbers by their Rust types.
fn in_plain_words(expected: String) -> String {
    let up_to = |most: u64| format!("a whole number from 0 to {most}");
    match expected.as_str() {
        "u8" => up_to(u8::MAX.into()),
        "u16" => up_to(u16::MAX.into()),
        "u32" => up_to(u32::MAX.into()),
        "u64" | "usize" => "a whole number, 0 or more".to_owned(),
        "f32" | "f64" => "a number".to_owned(),
        "a boolean" => "true or false".to_owned(),
        "a sequence" => "a list".to_owned(),
        nonzero if nonzero.starts_with("a nonzero u") => "a whole number, 1 or more".to_owned(),
        _ => expected,
    }
}
