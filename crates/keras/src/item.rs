//! The Python values in a layer's config and in the arguments of its calls.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::convert::Infallible;

use litesmith_ir::{Result, error};
use serde_json::Value as Json;

/// `T` stands for a tensor of the model. Tuples and NumPy's arrays are lists.
#[derive(Clone, Debug, PartialEq)]
pub enum Item<T> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Self>),
    /// In the order of its keys, which is how Keras flattens one.
    Dict(BTreeMap<String, Self>),
    /// Its start, stop and step.
    Slice(Vec<Self>),
    Ellipsis,
    Tensor(T),
}

/// An item that holds no tensors.
pub type Plain = Item<Infallible>;

/// The numbers that Python writes and JSON lacks, and the strings that stand for them while parsing.
const NON_FINITE: [(&str, &str, f64); 3] = [
    ("NaN", "__nan__", f64::NAN),
    ("-Infinity", "__-inf__", f64::NEG_INFINITY),
    ("Infinity", "__inf__", f64::INFINITY),
];

pub fn parse_json(text: &[u8]) -> Result<Json> {
    serde_json::from_slice(&quote_non_finite(text)).map_err(|cause| error!("its config is damaged: {cause}"))
}

fn quote_non_finite(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut quoted, mut copied) = (Vec::new(), 0);
    let (mut position, mut is_in_string) = (0, false);
    while let Some(&byte) = text.get(position) {
        let is_here = |(word, ..): &&(&str, &str, f64)| text[position..].starts_with(word.as_bytes());
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => position += 1,
            b'N' | b'I' | b'-' if !is_in_string => {
                if let Some((word, stand_in, _)) = NON_FINITE.iter().find(is_here) {
                    quoted.extend(&text[copied..position]);
                    quoted.extend(format!("\"{stand_in}\"").bytes());
                    copied = position + word.len();
                    position = copied - 1;
                }
            }
            _ => {}
        }
        position += 1;
    }
    if copied == 0 { text.into() } else { [&quoted, &text[copied..]].concat().into() }
}

impl Plain {
    pub fn plain(json: &Json) -> Self {
        Self::read(json, &mut |_| Ok(None)).unwrap_or(Self::None)
    }
}

impl<T> Item<T> {
    /// `tensor` tells the references to tensors from other values.
    pub fn read(json: &Json, tensor: &mut impl FnMut(&Json) -> Result<Option<T>>) -> Result<Self> {
        if let Some(tensor) = tensor(json)? {
            return Ok(Self::Tensor(tensor));
        }
        let mut slice = |bounds: &Json| {
            let bounds = ["start", "stop", "step"].iter().map(|name| Self::read(&bounds[name], tensor));
            bounds.collect::<Result<_>>().map(Self::Slice)
        };
        Ok(match json {
            Json::Null => Self::None,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Int)
            }
            Json::String(text) => match NON_FINITE.iter().find(|(_, stand_in, _)| stand_in == text) {
                Some(&(.., value)) => Self::Float(value),
                None => Self::Text(text.clone()),
            },
            Json::Array(items) => {
                Self::List(items.iter().map(|item| Self::read(item, tensor)).collect::<Result<_>>()?)
            }
            Json::Object(entries) => match json["class_name"].as_str() {
                Some("__tuple__" | "TensorShape") if entries.contains_key("items") => {
                    Self::read(&json["items"], tensor)?
                }
                Some("__tuple__" | "__numpy__" | "__tensor__") => {
                    Self::read(&json["config"]["value"], tensor)?
                }
                Some("__slice__") => slice(&json["config"])?,
                Some("__ellipsis__") => Self::Ellipsis,
                None if entries.len() == 3 && entries.contains_key("start") => slice(json)?,
                _ => {
                    let entry = |(key, item): (&String, _)| Ok((key.clone(), Self::read(item, tensor)?));
                    Self::Dict(entries.iter().map(entry).collect::<Result<_>>()?)
                }
            },
        })
    }

    /// With what `replace` gives in place of each tensor.
    pub fn try_map<U, E>(&self, replace: &mut impl FnMut(&T) -> Result<Item<U>, E>) -> Result<Item<U>, E> {
        let mut all =
            |items: &[Self]| items.iter().map(|item| item.try_map(replace)).collect::<Result<_, E>>();
        Ok(match self {
            Self::None => Item::None,
            Self::Bool(value) => Item::Bool(*value),
            Self::Int(value) => Item::Int(*value),
            Self::Float(value) => Item::Float(*value),
            Self::Text(text) => Item::Text(text.clone()),
            Self::List(items) => Item::List(all(items)?),
            Self::Slice(bounds) => Item::Slice(all(bounds)?),
            Self::Dict(entries) => {
                let entry = |(key, item): (&String, &Self)| Ok((key.clone(), item.try_map(replace)?));
                Item::Dict(entries.iter().map(entry).collect::<Result<_, E>>()?)
            }
            Self::Ellipsis => Item::Ellipsis,
            Self::Tensor(tensor) => replace(tensor)?,
        })
    }

    /// Those that it holds at any depth, in order.
    pub fn tensors(&self) -> Vec<&T> {
        match self {
            Self::Tensor(tensor) => vec![tensor],
            Self::List(items) | Self::Slice(items) => items.iter().flat_map(Self::tensors).collect(),
            Self::Dict(entries) => entries.values().flat_map(Self::tensors).collect(),
            _ => Vec::new(),
        }
    }

    /// One tensor as itself, and several as a list.
    pub fn of_tensors(tensors: Vec<T>) -> Self {
        let mut items: Vec<Self> = tensors.into_iter().map(Self::Tensor).collect();
        if items.len() == 1 { items.remove(0) } else { Self::List(items) }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    /// The entry of a dict.
    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Self::Dict(entries) = self { entries.get(key) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_writes_numbers_that_json_lacks() {
        let json = parse_json(br#"[Infinity, -Infinity, -1, "NaN \" Infinity", NaN]"#).unwrap();
        let Item::List(items) = Plain::plain(&json) else { panic!("a list") };
        let text = Item::Text("NaN \" Infinity".into());
        assert_eq!(
            items[..4],
            [Item::Float(f64::INFINITY), Item::Float(f64::NEG_INFINITY), Item::Int(-1), text]
        );
        assert!(items[4].as_number().unwrap().is_nan());
    }
}
