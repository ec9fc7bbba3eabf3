//! The protobuf messages of a trace file, with only the fields that are used.

use prost::Message;

/// Splits off the next length-prefixed record, or fails if `rest` ends inside it.
pub(super) fn next_record<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = prost::decode_length_delimiter(&mut *rest).ok()?;
    rest.split_off(..length)
}

/// Only a node has a field 3, so this tells one from the metadata that opens a newer file.
#[derive(Message)]
pub(super) struct Probe {
    #[prost(uint64, optional, tag = "3")]
    pub node_type: Option<u64>,
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub node_type: u64,
    #[prost(uint64, repeated, tag = "4")]
    pub ctrl_deps: Vec<u64>,
    #[prost(uint64, repeated, tag = "5")]
    pub data_deps: Vec<u64>,
    #[prost(uint64, tag = "7")]
    pub duration_us: u64,
    #[prost(message, optional, tag = "8")]
    pub inputs: Option<Inputs>,
    #[prost(message, repeated, tag = "10")]
    pub attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(super) struct Inputs {
    #[prost(bytes = "vec", tag = "1")]
    pub values: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(oneof = "Value", tags = "3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 28, 29")]
    pub value: Option<Value>,
}

#[derive(prost::Oneof)]
pub(super) enum Value {
    #[prost(double, tag = "3")]
    Double(f64),
    #[prost(float, tag = "5")]
    Float(f32),
    #[prost(int32, tag = "7")]
    Int32(i32),
    #[prost(int64, tag = "9")]
    Int64(i64),
    #[prost(uint32, tag = "11")]
    Uint32(u32),
    #[prost(uint64, tag = "13")]
    Uint64(u64),
    #[prost(sint32, tag = "15")]
    Sint32(i32),
    #[prost(sint64, tag = "17")]
    Sint64(i64),
    #[prost(fixed32, tag = "19")]
    Fixed32(u32),
    #[prost(fixed64, tag = "21")]
    Fixed64(u64),
    #[prost(sfixed32, tag = "23")]
    Sfixed32(i32),
    #[prost(sfixed64, tag = "25")]
    Sfixed64(i64),
    #[prost(bool, tag = "27")]
    Bool(bool),
    #[prost(message, tag = "28")]
    Bools(Bools),
    #[prost(bytes = "vec", tag = "29")]
    Text(Vec<u8>),
}

#[derive(Message)]
pub(super) struct Bools {
    #[prost(bool, repeated, tag = "1")]
    pub values: Vec<bool>,
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|attribute| attribute.name == name)?.value.as_ref()
    }

    /// An attribute that is a whole number in range, however it is encoded.
    pub fn integer<T: TryFrom<i128>>(&self, name: &str) -> Result<Option<T>, String> {
        let Some(value) = self.attribute(name) else { return Ok(None) };
        let number =
            value.integer().ok_or_else(|| format!("expected a whole number as its {name}"))?;
        T::try_from(number).map(Some).map_err(|_| format!("its {name}, {number}, is out of range"))
    }

    pub fn required<T: TryFrom<i128>>(&self, name: &str) -> Result<T, String> {
        self.integer(name)?.ok_or_else(|| format!("expected an attribute {name}"))
    }
}

impl Value {
    pub fn integer(&self) -> Option<i128> {
        let whole = |number: f64| (number.fract() == 0.0).then_some(number as i128);
        match *self {
            Self::Double(number) => whole(number),
            Self::Float(number) => whole(number.into()),
            Self::Int32(number) | Self::Sint32(number) | Self::Sfixed32(number) => {
                Some(number.into())
            }
            Self::Int64(number) | Self::Sint64(number) | Self::Sfixed64(number) => {
                Some(number.into())
            }
            Self::Uint32(number) | Self::Fixed32(number) => Some(number.into()),
            Self::Uint64(number) | Self::Fixed64(number) => Some(number.into()),
            Self::Bool(flag) => Some(flag.into()),
            Self::Text(ref text) => whole(str::from_utf8(text).ok()?.trim().parse().ok()?),
            Self::Bools(_) => None,
        }
    }
}
