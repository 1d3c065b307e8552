//! Attributes and types, each decoded when it is first needed.

use std::ops::{Deref, DerefMut};

use litesmith_tensor::{Blob, Bytes};

use super::cursor::{Cursor, damaged, look_up};
use super::sections::{Sections, Stored};
use super::{Decode, Encoding, builtin};
use crate::extent::Extent;
use crate::{Attr, Location, Registry, Result, Type, bail, ensure, error};

/// Decoding recurses, and a damaged entry may refer to itself.
const DEEPEST_NESTING: usize = 200;

pub(super) struct Entries<'a> {
    file: &'a Blob,
    sections: &'a Sections<'a>,
    pub registry: &'a Registry,
    encodings: &'a [Encoding],
    attrs: Vec<Option<(Attr, Extent)>>,
    types: Vec<Option<(Type, Extent)>>,
    depth: usize,
    /// What the entry that is being decoded amounts to, counted in entries.
    extent: Extent,
}

impl<'a> Entries<'a> {
    pub fn new(
        file: &'a Blob,
        sections: &'a Sections<'a>,
        registry: &'a Registry,
        encodings: &'a [Encoding],
    ) -> Self {
        let (attrs, types) = (vec![None; sections.attrs.len()], vec![None; sections.types.len()]);
        Self { file, sections, registry, encodings, attrs, types, depth: 0, extent: Extent::default() }
    }

    pub fn attr(&mut self, index: usize) -> Result<Attr> {
        let (attr, extent) = match look_up(&self.attrs, index)? {
            Some(known) => known,
            None => {
                let decoded =
                    self.decode(self.sections.attrs[index], Attr::from_text, |encoding| encoding.attr)?;
                self.attrs[index].insert(decoded).clone()
            }
        };
        self.extent.include(extent, 1);
        Ok(attr)
    }

    pub fn ty(&mut self, index: usize) -> Result<Type> {
        let (ty, extent) = match look_up(&self.types, index)? {
            Some(known) => known,
            None => {
                let decoded = self.decode(self.sections.types[index], parse_type, |encoding| encoding.ty)?;
                *self.types[index].insert(decoded)
            }
        };
        self.extent.include(extent, 1);
        Ok(ty)
    }

    pub fn location(&mut self, index: usize) -> Result<Location> {
        match self.attr(index)? {
            Attr::Location(location) => Ok(location),
            _ => Err(damaged("an attribute should be a location")),
        }
    }

    pub fn encoding(&self, dialect: &str) -> Option<&'a Encoding> {
        builtin::ENCODINGS.iter().chain(self.encodings).find(|encoding| encoding.dialect == dialect)
    }

    fn decode<T>(
        &mut self,
        mut stored: Stored<'a>,
        parse: fn(&str, &Registry) -> Result<T>,
        decoder: fn(&Encoding) -> Decode<T>,
    ) -> Result<(T, Extent)> {
        const ONE_ENTRY: Extent = Extent { depth: 0, size: 1 };
        if stored.is_text {
            return Ok((
                parse(&String::from_utf8_lossy(stored.data.until_nul()?), self.registry)?,
                ONE_ENTRY,
            ));
        }
        let Some(encoding) = self.encoding(stored.dialect) else {
            bail!("litesmith cannot read the bytecode of the dialect `{}`", stored.dialect.escape_debug());
        };
        ensure!(self.depth < DEEPEST_NESTING, "attributes are nested more than {DEEPEST_NESTING} deep");
        let outer = std::mem::replace(&mut self.extent, ONE_ENTRY);
        self.depth += 1;
        let decoded =
            decoder(encoding)(&mut Entry { dialect: stored.dialect, data: stored.data, entries: self });
        self.depth -= 1;
        let (decoded, extent) = (decoded?, std::mem::replace(&mut self.extent, outer));
        ensure!(extent.suits(self.file.len()), "an attribute or a type nests too many others");
        Ok((decoded, extent))
    }
}

fn parse_type(text: &str, registry: &Registry) -> Result<Type> {
    Attr::from_text(text, registry)?.as_type().ok_or_else(|| damaged("an attribute should be a type"))
}

/// The data of one attribute or type, which may refer to others.
pub struct Entry<'a, 'e> {
    pub dialect: &'a str,
    data: Cursor<'a>,
    entries: &'e mut Entries<'a>,
}

impl<'a> Deref for Entry<'a, '_> {
    type Target = Cursor<'a>;

    fn deref(&self) -> &Cursor<'a> {
        &self.data
    }
}

impl DerefMut for Entry<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.data
    }
}

impl Entry<'_, '_> {
    pub fn attr(&mut self) -> Result<Attr> {
        self.entries.attr(self.data.size()?)
    }

    pub fn optional_attr(&mut self) -> Result<Option<Attr>> {
        let (index, is_present) = self.data.flagged()?;
        is_present.then(|| self.entries.attr(index)).transpose()
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.entries.ty(self.data.size()?)
    }

    /// The type that MLIR spells as `text`.
    pub fn type_named(&self, text: &str) -> Result<Type> {
        parse_type(text, self.entries.registry)
    }

    pub(super) fn text_of(&self, attr: &Attr) -> String {
        attr.to_text(self.entries.registry)
    }

    pub(super) fn location(&mut self) -> Result<Location> {
        self.entries.location(self.data.size()?)
    }

    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.size()?).map(|_| item(self)).collect()
    }

    pub fn string(&mut self) -> Result<Bytes> {
        let text = look_up(&self.entries.sections.strings, self.data.size()?)?;
        Ok(Bytes::from_owner(self.share(text)))
    }

    /// A string attribute that has to be text.
    pub(super) fn name(&mut self) -> Result<String> {
        Ok(self.attr()?.as_str().ok_or_else(|| damaged("a name is not text"))?.to_owned())
    }

    pub fn dictionary(&mut self) -> Result<Attr> {
        let entries = self.list(|entry| Ok((entry.name()?, entry.attr()?)))?;
        Ok(entries.into_iter().collect::<crate::Attrs>().into())
    }

    pub fn blob(&mut self) -> Result<Blob> {
        let bytes = self.data.sized()?;
        Ok(self.share(bytes))
    }

    /// `None` for a resource whose data was left out of the file.
    pub(super) fn resource(&mut self) -> Result<Option<Blob>> {
        let mut data = look_up(&self.entries.sections.resources, self.data.size()?)?;
        if data.is_empty() {
            return Ok(None);
        }
        let (alignment, len) = (data.size()?, data.size()?);
        data.align(alignment)?;
        Ok(Some(self.share(data.take(len)?)))
    }

    /// The error for an attribute or a type whose `code` we do not know.
    pub fn unknown(&self, what: &str, code: u64) -> crate::Error {
        error!("litesmith does not know {what} number {code} of the dialect `{}`", self.dialect)
    }

    fn share(&self, part: &[u8]) -> Blob {
        self.entries.file.slice_of(part).expect("cursors stay inside the file")
    }
}
