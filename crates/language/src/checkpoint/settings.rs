//! The JSON files of a checkpoint, read key by key, with errors that name the key.

use std::path::Path;

use litesmith_ir::{Error, Result, error};
use serde_json::{Map, Value};

/// No model comes near this in any of its sizes, and products of two stay far from overflow.
const MAX_SIZE: u64 = 1 << 28;

/// A JSON object. A key that is `null` counts as absent.
#[derive(Clone, Default)]
pub struct Settings {
    /// As in "`config.json`", for messages.
    place: String,
    entries: Map<String, Value>,
}

pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|cause| unreadable(path, cause))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!("cannot read `{}`: {cause}", path.display())
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&path.file_name().unwrap_or_default().to_string_lossy(), &read_text(path)?)
    }

    /// Empty if there is no such file.
    pub fn read_if_present(path: &Path) -> Result<Self> {
        if path.exists() { Self::read(path) } else { Ok(Self::default()) }
    }

    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let entries = serde_json::from_str(text).map_err(|cause| error!("`{file}` is damaged: {cause}"))?;
        Ok(Self { place: format!("`{file}`"), entries })
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entries.get(key).filter(|value| !value.is_null())
    }

    /// Unlike [`Settings::get`], this counts `null`, which switches off what has a default.
    pub fn mentions(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str).filter(|key| self.get(key).is_some())
    }

    /// An error about `key`, of which `complaint` is the predicate.
    pub fn fault(&self, key: &str, complaint: impl std::fmt::Display) -> Error {
        error!("`{}` in {} {complaint}", key.escape_debug(), self.place)
    }

    fn typed<'a, T>(
        &'a self,
        key: &str,
        kind: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let checked = |value| read(value).ok_or_else(|| self.fault(key, format!("must be {kind}")));
        self.get(key).map(checked).transpose()
    }

    pub fn require<T>(&self, key: &str, read: impl Fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| self.fault(key, "is missing"))
    }

    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        self.typed(key, "a whole number", |value| {
            Some(value.as_u64().filter(|&count| count <= MAX_SIZE)? as usize)
        })
    }

    pub fn size(&self, key: &str) -> Result<Option<usize>> {
        match self.count(key)? {
            Some(0) => Err(self.fault(key, "must be above zero")),
            size => Ok(size),
        }
    }

    pub fn positive(&self, key: &str) -> Result<Option<f64>> {
        self.typed(key, "a number above zero", |value| value.as_f64().filter(|&number| number > 0.0))
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        self.typed(key, "a number", Value::as_f64)
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.typed(key, "true or false", Value::as_bool)
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.typed(key, "text", Value::as_str)
    }

    pub fn numbers(&self, key: &str) -> Result<Option<Vec<f64>>> {
        self.typed(key, "a list of numbers", |value| value.as_array()?.iter().map(Value::as_f64).collect())
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<&str>>> {
        self.typed(key, "a list of names", |value| value.as_array()?.iter().map(Value::as_str).collect())
    }

    /// One token's number, or a list of them.
    pub fn token_ids(&self, key: &str) -> Result<Vec<u32>> {
        let id = |value: &Value| u32::try_from(value.as_u64()?).ok();
        let ids = self.typed(key, "a token's number, or a list of them", |value| match value {
            Value::Array(all) => all.iter().map(id).collect(),
            one => Some(vec![id(one)?]),
        });
        Ok(ids?.unwrap_or_default())
    }

    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        let entries = self.typed(key, "an object", |value| value.as_object().cloned())?;
        Ok(entries.map(|entries| Self { place: format!("`{key}` of {}", self.place), entries }))
    }

    /// Fails if any of `keys` is set to more than false, zero or nothing.
    pub fn refuse(&self, keys: &[&str]) -> Result<()> {
        let is_set = |value: &Value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
            other => *other != false && *other != 0,
        };
        let set = keys.iter().filter(|key| self.get(key).is_some_and(is_set));
        Error::collect(set.map(|key| self.unsupported(key)))
    }

    pub fn unsupported(&self, key: &str) -> Error {
        self.fault(key, "changes the model's results in a way that litesmith does not follow")
    }
}
