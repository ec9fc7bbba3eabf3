//! The sizes of a grid, written `4x4x8`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Routers along each dimension, written `"4x4x8"` or `[4, 4, 8]`. The first varies fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub Vec<u32>);

const EXPECTED: &str = "the routers along each dimension, such as \"4x4x8\"";

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sizes = text.split(['x', 'X', '×']).map(|size| size.trim().parse().ok());
        let sizes = sizes.collect::<Option<_>>();
        sizes.map(Self).ok_or_else(|| format!("expected {EXPECTED}, found {text:?}"))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("x"))
    }
}

impl Serialize for Shape {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Shape, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: Error>(self, size: i64) -> Result<Shape, E> {
        self.visit_str(&size.to_string())
    }

    fn visit_u64<E: Error>(self, size: u64) -> Result<Shape, E> {
        self.visit_str(&size.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sizes: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| sizes.next_element().transpose()).collect::<Result<_, _>>().map(Shape)
    }
}

impl JsonSchema for Shape {
    fn schema_name() -> Cow<'static, str> {
        "Shape".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({
            "type": ["string", "array"],
            "items": { "type": "integer" },
            "examples": ["4x4x8"],
        })
    }
}
