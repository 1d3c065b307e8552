//! Where an op came from: a place in a file, or a layer of the user's model.

use std::sync::Arc;

use crate::Attr;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location(Option<Arc<LocationKind>>);

#[derive(Debug, PartialEq)]
pub enum LocationKind {
    /// `end` is the line and column at which a range ends.
    File {
        file: Arc<str>,
        line: u32,
        column: u32,
        end: Option<(u32, u32)>,
    },
    Name {
        name: Arc<str>,
        child: Location,
    },
    CallSite {
        callee: Location,
        caller: Location,
    },
    Fused {
        metadata: Option<Attr>,
        parts: Vec<Location>,
    },
}

impl Location {
    pub const UNKNOWN: Self = Self(None);

    pub fn new(kind: LocationKind) -> Self {
        Self(Some(Arc::new(kind)))
    }

    pub fn file(file: Arc<str>, line: u32, column: u32) -> Self {
        Self::new(LocationKind::File { file, line, column, end: None })
    }

    pub fn name(name: &str) -> Self {
        Self::new(LocationKind::Name { name: name.into(), child: Self::UNKNOWN })
    }

    /// This location, in a function that was inlined at `caller`.
    pub fn called_from(&self, caller: &Self) -> Self {
        match (self.kind(), caller.kind()) {
            (None, _) => caller.clone(),
            (_, None) => self.clone(),
            _ => Self::new(LocationKind::CallSite { callee: self.clone(), caller: caller.clone() }),
        }
    }

    /// This location, for an op whose results stand for those with these numbers of the op that was here.
    pub(crate) fn standing_for(&self, originals: impl Iterator<Item = Option<usize>>) -> Self {
        let numbers = originals.map(|original| original.map_or(-1, |number| number as i64));
        Self::new(LocationKind::Fused { metadata: Some(Attr::array(numbers)), parts: vec![self.clone()] })
    }

    /// For an op of a formula, which result of the formula's op its own `result` is.
    pub fn original_result(&self, result: usize) -> Option<usize> {
        let LocationKind::Fused { metadata, .. } = self.kind()? else { return None };
        usize::try_from(*metadata.as_ref()?.as_ints()?.get(result)?).ok()
    }

    pub fn kind(&self) -> Option<&LocationKind> {
        self.0.as_deref()
    }

    pub fn is_unknown(&self) -> bool {
        self.0.is_none()
    }

    /// How messages name an op of kind `name` at this location.
    pub(crate) fn describe_op(&self, name: &str) -> String {
        match self.layer() {
            Some(layer) => format!("`{}` ({name})", layer.escape_debug()),
            None => format!("`{name}`"),
        }
    }

    /// The innermost file, line and column.
    pub fn position(&self) -> Option<(&str, u32, u32)> {
        match self.kind()? {
            LocationKind::File { file, line, column, .. } => Some((file, *line, *column)),
            LocationKind::Name { child, .. } => child.position(),
            LocationKind::CallSite { callee, caller } => callee.position().or_else(|| caller.position()),
            LocationKind::Fused { parts, .. } => parts.iter().find_map(Self::position),
        }
    }

    /// The user's name for the layer, inside the name scopes of the calls that led to it.
    pub fn layer(&self) -> Option<String> {
        match self.kind()? {
            LocationKind::File { .. } => None,
            LocationKind::Name { name, .. } => Some(name.to_string()),
            // Exporters put the op's type, as in "Conv2D:", before its name.
            LocationKind::Fused { parts, .. } => {
                parts.iter().filter_map(Self::layer).find(|name| !name.ends_with(':'))
            }
            LocationKind::CallSite { callee, caller } => match (callee.layer(), caller.layer()) {
                (Some(name), Some(call)) => Some(match call.rsplit_once('/') {
                    Some((scope, _)) if !name.starts_with(scope) => format!("{scope}/{name}"),
                    _ => name,
                }),
                (name, call) => name.or(call),
            },
        }
    }
}
