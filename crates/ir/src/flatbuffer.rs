//! Reading a flatbuffer's tables, with every offset checked.
//!
//! The `flatbuffers` crate only writes our files. Its `Table::get` is `unsafe`: it is sound only after a verifier has
//! checked that field with that type, which takes code generated from the whole schema.

use bytemuck::Pod;

use crate::{Error, Result, error};

#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a [u8],
    position: usize,
    /// Where each field is, from `position`: two bytes a slot.
    slots: &'a [u8],
}

pub fn damaged() -> Error {
    error!("the file is cut short or damaged: an offset points outside it")
}

fn range(file: &[u8], start: usize, len: usize) -> Result<&[u8]> {
    file.get(start..).and_then(|rest| rest.get(..len)).ok_or_else(damaged)
}

fn read<T: Pod>(file: &[u8], position: usize) -> Result<T> {
    range(file, position, size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn follow(file: &[u8], position: usize) -> Result<usize> {
    position.checked_add(read::<u32>(file, position)? as usize).ok_or_else(damaged)
}

impl<'a> Table<'a> {
    /// Has no fields, so that each reads as its default.
    pub const EMPTY: Self = Self { file: &[], position: 0, slots: &[] };

    pub fn root(file: &'a [u8]) -> Result<Self> {
        Self::pointed_to(file, 0)
    }

    fn pointed_to(file: &'a [u8], pointer: usize) -> Result<Self> {
        let position = follow(file, pointer)?;
        let layout = usize::try_from(position as i64 - i64::from(read::<i32>(file, position)?));
        let layout = layout.map_err(|_| damaged())?;
        let slots = range(file, layout, read::<u16>(file, layout)?.into())?.get(4..).ok_or_else(damaged)?;
        Ok(Self { file, position, slots })
    }

    /// Where the field is in the file, unless it is left out.
    pub fn position_of(self, slot: u16) -> Option<usize> {
        let offset = read::<u16>(self.slots, 2 * usize::from(slot)).ok().filter(|&offset| offset != 0)?;
        Some(self.position + usize::from(offset))
    }

    pub fn has(self, slot: u16) -> bool {
        self.position_of(slot).is_some()
    }

    /// The highest slot that is set.
    pub fn last_slot(self) -> Option<u16> {
        (0..(self.slots.len() / 2) as u16).rfind(|&slot| self.has(slot))
    }

    pub fn get_or<T: Pod>(self, slot: u16, default: T) -> Result<T> {
        self.position_of(slot).map_or(Ok(default), |position| read(self.file, position))
    }

    /// A number whose default is zero.
    pub fn get<T: Pod>(self, slot: u16) -> Result<T> {
        self.get_or(slot, T::zeroed())
    }

    pub fn flag(self, slot: u16) -> Result<bool> {
        Ok(self.get::<u8>(slot)? != 0)
    }

    /// Where the table starts in the file.
    pub fn position(self) -> usize {
        self.position
    }

    /// Where the string, vector or table that a field points to starts in the file.
    pub fn target_of(self, slot: u16) -> Result<Option<usize>> {
        let Some(pointer) = self.position_of(slot) else { return Ok(None) };
        let target = follow(self.file, pointer)?;
        read::<u32>(self.file, target).map(|_| Some(target))
    }

    pub fn table(self, slot: u16) -> Result<Option<Self>> {
        self.position_of(slot).map(|pointer| Self::pointed_to(self.file, pointer)).transpose()
    }

    /// Where a vector's elements start, and their bytes. A vector that is left out is empty.
    fn elements(self, slot: u16, size: usize) -> Result<(usize, &'a [u8])> {
        let Some(pointer) = self.position_of(slot) else { return Ok((0, &[])) };
        let start = follow(self.file, pointer)?;
        let len = (read::<u32>(self.file, start)? as usize).checked_mul(size).ok_or_else(damaged)?;
        Ok((start + 4, range(self.file, start + 4, len)?))
    }

    /// The bytes of a vector whose elements each have `size` of them.
    pub fn raw_vector(self, slot: u16, size: usize) -> Result<&'a [u8]> {
        Ok(self.elements(slot, size)?.1)
    }

    pub fn bytes(self, slot: u16) -> Result<&'a [u8]> {
        self.raw_vector(slot, 1)
    }

    pub fn text(self, slot: u16) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(slot)?).into_owned())
    }

    pub fn vector<T: Pod>(self, slot: u16) -> Result<Vec<T>> {
        self.raw_vector(slot, size_of::<T>()).map(bytemuck::pod_collect_to_vec)
    }

    pub fn texts(self, slot: u16) -> Result<Vec<String>> {
        let (start, pointers) = self.elements(slot, 4)?;
        let text = |pointer| {
            let start = follow(self.file, pointer)?;
            let bytes = range(self.file, start + 4, read::<u32>(self.file, start)? as usize)?;
            Ok(String::from_utf8_lossy(bytes).into_owned())
        };
        (start..start + pointers.len()).step_by(4).map(text).collect()
    }

    pub fn tables(self, slot: u16) -> Result<Vec<Self>> {
        let (start, pointers) = self.elements(slot, 4)?;
        (start..start + pointers.len())
            .step_by(4)
            .map(|pointer| Self::pointed_to(self.file, pointer))
            .collect()
    }
}

/// Entry `index` of a list in the file, whose entries are called `what`.
pub fn entry<'l, T>(list: &'l [T], index: impl Into<i64>, what: &str) -> Result<&'l T> {
    let index = index.into();
    let found = usize::try_from(index).ok().and_then(|index| list.get(index));
    found.ok_or_else(|| error!("the file is damaged: it names {what} {index}, but has only {}", list.len()))
}
