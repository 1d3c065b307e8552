//! The shapes that users give to inputs.

use std::fmt;
use std::str::FromStr;

use litesmith_ir::DYNAMIC;

/// The shape to give an input, written `name=1,224,224,3`. A `?` or `-1` leaves a dimension as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputShape {
    /// `None` for a model's only input.
    pub(crate) name: Option<String>,
    pub(crate) dims: Vec<i64>,
}

impl FromStr for InputShape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, dims) =
            text.rsplit_once('=').map_or((None, text), |(name, dims)| (Some(name.trim().to_owned()), dims));
        let size = |word: &str| match word.to_lowercase().as_str() {
            "?" | "-1" | "none" => Ok(DYNAMIC),
            number => (number.parse().ok().filter(|&size: &i32| size >= 0).map(i64::from))
                .ok_or_else(|| format!("`{word}` is not a size; write a shape as name=1,224,224,3")),
        };
        let words =
            dims.trim().trim_matches(['(', ')', '[', ']']).split_terminator([',', 'x', 'X']).map(str::trim);
        Ok(Self { name, dims: words.map(size).collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for InputShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.iter().try_for_each(|name| write!(f, "{name}="))?;
        f.write_str(&self.dims.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
    }
}
