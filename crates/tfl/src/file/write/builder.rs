//! Building a flatbuffer's tables from lists of fields.

use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset, field_index_to_field_offset};
use rustc_hash::FxHashMap;

pub type Offset = WIPOffset<UnionWIPOffset>;

#[derive(Clone, Copy)]
pub enum Field {
    Long(i64),
    Int(i32),
    Float(f32),
    Pointer(Offset),
    Byte(u8),
    /// Takes no space, and reads as the schema's default.
    Absent,
}

impl Field {
    /// Absent if it is the number `default`.
    pub fn unless(self, default: u8) -> Self {
        let is_default = match self {
            Self::Long(value) => value == default.into(),
            Self::Int(value) => value == default.into(),
            Self::Float(value) => value.to_bits() == f32::from(default).to_bits(),
            Self::Byte(value) => value == default,
            Self::Pointer(_) | Self::Absent => false,
        };
        if is_default { Self::Absent } else { self }
    }

    /// A position in one of the file's lists.
    pub fn index(index: usize) -> Self {
        Self::Int(index as i32).unless(0)
    }

    pub fn flag(value: bool) -> Self {
        Self::Byte(value.into()).unless(0)
    }

    fn bits(self) -> u64 {
        match self {
            Self::Long(value) => value.cast_unsigned(),
            Self::Int(value) => value.cast_unsigned().into(),
            Self::Float(value) => value.to_bits().into(),
            Self::Pointer(value) => u64::from(value.value()) << u32::BITS,
            Self::Byte(value) => value.into(),
            Self::Absent => 0,
        }
    }

    fn size(self) -> usize {
        match self {
            Self::Long(_) => 8,
            Self::Int(_) | Self::Float(_) | Self::Pointer(_) => 4,
            Self::Byte(_) => 1,
            Self::Absent => 0,
        }
    }
}

#[derive(Default)]
pub struct Builder {
    inner: FlatBufferBuilder<'static>,
    shapes: FxHashMap<Vec<i32>, Field>,
    /// By their common value and their number.
    zero_points: FxHashMap<(i64, usize), Field>,
    texts: FxHashMap<String, Field>,
    /// By the slot, the size and the bits of each field.
    children: FxHashMap<Vec<(u16, usize, u64)>, Field>,
}

impl Builder {
    pub fn table(&mut self, fields: &[(u16, Field)]) -> Offset {
        let start = self.inner.start_table();
        // The widest come first, so that none needs padding.
        for size in [8, 4, 1] {
            for &(slot, field) in fields.iter().filter(|(_, field)| field.size() == size) {
                let slot = field_index_to_field_offset(slot);
                match field {
                    Field::Long(value) => self.inner.push_slot_always(slot, value),
                    Field::Int(value) => self.inner.push_slot_always(slot, value),
                    Field::Float(value) => self.inner.push_slot_always(slot, value),
                    Field::Pointer(value) => self.inner.push_slot_always(slot, value),
                    Field::Byte(value) => self.inner.push_slot_always(slot, value),
                    Field::Absent => {}
                }
            }
        }
        self.inner.end_table(start).as_union_value()
    }

    pub fn child(&mut self, fields: &[(u16, Field)]) -> Field {
        Field::Pointer(self.table(fields))
    }

    /// A table that is stored once, however often it is asked for.
    pub fn shared_child(&mut self, fields: &[(u16, Field)]) -> Field {
        let key: Vec<_> = fields.iter().map(|&(slot, field)| (slot, field.size(), field.bits())).collect();
        if let Some(&child) = self.children.get(&key) {
            return child;
        }
        let child = self.child(fields);
        self.children.insert(key, child);
        child
    }

    pub fn vector<T: Push<Output: 'static>>(&mut self, items: &[T]) -> Field {
        Field::Pointer(self.inner.create_vector(items).as_union_value())
    }

    /// Absent if there are no items.
    pub fn optional_vector<T: Push<Output: 'static>>(&mut self, items: &[T]) -> Field {
        if items.is_empty() { Field::Absent } else { self.vector(items) }
    }

    /// A vector that is stored once, however often it is asked for.
    pub fn shape(&mut self, sizes: Vec<i32>) -> Field {
        let inner = &mut self.inner;
        *self
            .shapes
            .entry(sizes)
            .or_insert_with_key(|sizes| Field::Pointer(inner.create_vector(sizes).as_union_value()))
    }

    /// Those of weights and biases are all zero and take 8 bytes a channel, so equal lists are stored once.
    pub fn zero_points(&mut self, values: &[i64]) -> Field {
        let Some(&common) = values.first().filter(|first| values.iter().all(|value| value == *first)) else {
            return self.vector(values);
        };
        let inner = &mut self.inner;
        let store = || Field::Pointer(inner.create_vector(values).as_union_value());
        *self.zero_points.entry((common, values.len())).or_insert_with(store)
    }

    /// A string that is stored once, however often it is asked for.
    pub fn shared_text(&mut self, text: &str) -> Field {
        let inner = &mut self.inner;
        let store = || Field::Pointer(inner.create_string(text).as_union_value());
        *self.texts.entry(text.into()).or_insert_with(store)
    }

    /// Serves for a vector of bytes too.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> Field {
        Field::Pointer(self.inner.create_byte_string(text.as_ref()).as_union_value())
    }

    /// Takes in a whole flatbuffer, and returns the way from a position in it to an offset that new tables can hold.
    pub fn embed(&mut self, flatbuffer: &[u8]) -> impl Fn(usize) -> Offset + use<> {
        // Whole words keep what is in it aligned.
        let mut words = vec![0u64; flatbuffer.len().div_ceil(size_of::<u64>())];
        bytemuck::cast_slice_mut(&mut words)[..flatbuffer.len()].copy_from_slice(flatbuffer);
        // Offsets count from the end, and a vector's length comes before its elements.
        let start = self.inner.create_vector(&words).value() - size_of::<u32>() as u32;
        move |position| Offset::new(start - position as u32)
    }

    pub fn len(&self) -> usize {
        self.inner.unfinished_data().len()
    }

    pub fn finish(mut self, root: Offset, identifier: &str) -> Vec<u8> {
        self.inner.finish(root, Some(identifier));
        self.inner.finished_data().to_vec()
    }
}
