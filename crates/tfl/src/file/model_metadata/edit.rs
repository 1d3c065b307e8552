//! Rewriting the flatbuffer of the model metadata.
//!
//! The new tables point into a copy of the old buffer, so whatever a newer schema puts there survives.

use std::collections::BTreeSet;

use litesmith_ir::flatbuffer::Table;
use litesmith_ir::{Result, Type, ensure, error};

use super::description::normalization_unit;
use super::slots::*;
use crate::file::write::builder::{Builder, Field, Offset};

/// Far more than the schema has. The builder panics on a table of 64 KiB.
const MAX_SLOT: u16 = 255;
/// Tables can be shared, so a small damaged buffer could name any number of files.
const MAX_ENTRIES: usize = 1 << 16;

/// A subgraph of the new model, in terms of the one that the metadata describes.
pub struct Described {
    pub index: Option<usize>,
    pub inputs: Side,
    pub outputs: Side,
}

pub struct Side {
    pub count_before: usize,
    /// `None` for a tensor that is new.
    pub now: Vec<Option<Kept>>,
}

#[derive(Clone, Copy)]
pub struct Kept {
    pub position: usize,
    pub type_before: Type,
    pub type_now: Type,
    /// Whether it is an image input whose scale has moved into the model.
    pub has_become_pixels: bool,
}

impl Described {
    pub fn is_unchanged_at(&self, index: usize) -> bool {
        self.index == Some(index) && self.inputs.is_unchanged() && self.outputs.is_unchanged()
    }
}

impl Side {
    fn is_unchanged(&self) -> bool {
        let is_in_place = |(position, kept): (usize, &Option<Kept>)| {
            kept.is_some_and(|kept| kept.position == position && !kept.is_requantized())
        };
        self.now.len() == self.count_before && self.now.iter().enumerate().all(is_in_place)
    }

    fn keeps_all(&self) -> bool {
        self.now.iter().flatten().count() == self.count_before
    }
}

impl Kept {
    fn is_requantized(self) -> bool {
        self.type_before.quantization() != self.type_now.quantization()
    }

    /// What the tensor holds now, where it held `value`.
    fn restate(self, value: f32) -> f32 {
        let mut value = f64::from(value);
        if let Some(before) = self.type_before.quantization() {
            value = (value - before.zero_points[0] as f64) * before.scales[0];
        }
        if let Some(now) = self.type_now.quantization() {
            let stored = (value / now.scales[0]).round() + now.zero_points[0] as f64;
            value = stored.clamp(now.min as f64, now.max as f64);
        }
        value as f32
    }
}

pub struct Rewritten {
    pub metadata: Vec<u8>,
    /// The associated files that it no longer names.
    pub dropped_files: Vec<String>,
}

/// Fails with the reason why the metadata cannot follow.
pub fn rewrite(metadata: &[u8], subgraphs: &[Described]) -> Result<Rewritten> {
    ensure!(metadata.get(4..8) == Some(IDENTIFIER.as_bytes()), "its format is not known");
    let root = Table::root(metadata)?;
    let tables = root.tables(model::SUBGRAPHS)?;
    let described: Vec<_> = subgraphs.iter().map(|subgraph| tables.get(subgraph.index?)).collect();
    let last = described.iter().rposition(Option::is_some);
    let count = 1 + last.ok_or_else(|| error!("it describes no signature that is left"))?;

    let mut builder = Builder::default();
    let mut editor = Editor { offset_of: builder.embed(metadata), builder };
    let mut new_tables = Vec::new();
    for (table, subgraph) in described.into_iter().zip(subgraphs).take(count) {
        new_tables.push(editor.subgraph(table.copied().unwrap_or(Table::EMPTY), subgraph)?);
    }
    let new_tables = editor.builder.vector(&new_tables);
    let new_root = editor.copy(root, &[(model::SUBGRAPHS, new_tables)])?;
    let metadata = editor.builder.finish(new_root, IDENTIFIER);
    let dropped_files =
        named_files(root)?.difference(&named_files(Table::root(&metadata)?)?).cloned().collect();
    Ok(Rewritten { metadata, dropped_files })
}

struct Editor<F> {
    builder: Builder,
    offset_of: F,
}

impl<F: Fn(usize) -> Offset> Editor<F> {
    /// A table of pointers, with some of them replaced.
    fn copy(&mut self, table: Table, changes: &[(u16, Field)]) -> Result<Offset> {
        ensure!(table.last_slot() <= Some(MAX_SLOT), "it is damaged");
        let mut fields = changes.to_vec();
        for slot in table.last_slot().into_iter().flat_map(|last| 0..=last) {
            if changes.iter().all(|&(changed, _)| changed != slot) {
                let target = table.target_of(slot)?;
                fields.extend(target.map(|target| (slot, Field::Pointer((self.offset_of)(target)))));
            }
        }
        Ok(self.builder.table(&fields))
    }

    fn subgraph(&mut self, table: Table, described: &Described) -> Result<Offset> {
        let mut changes = self.side(table, &subgraph::INPUTS, &described.inputs)?;
        changes.extend(self.side(table, &subgraph::OUTPUTS, &described.outputs)?);
        // Its options, such as a detector's anchors, say how to decode the outputs.
        if !described.outputs.keeps_all() {
            changes.push((subgraph::CUSTOM, Field::Absent));
        }
        self.copy(table, &changes)
    }

    fn side(&mut self, table: Table, slots: &SideSlots, side: &Side) -> Result<Vec<(u16, Field)>> {
        let old = table.tables(slots.tensors)?;
        if old.is_empty() {
            return Ok(Vec::new());
        }
        ensure!(old.len() == side.count_before, "it does not describe the model's inputs and outputs");
        let (mut tensors, mut names) = (Vec::new(), BTreeSet::new());
        for kept in &side.now {
            // Readers insist on an entry for each tensor.
            tensors.push(match kept {
                Some(kept) => self.tensor(old[kept.position], *kept)?,
                None => self.builder.table(&[]),
            });
            names.extend(kept.map(|kept| old[kept.position].text(tensor::NAME)).transpose()?);
        }
        let mut groups = Vec::new();
        for own in table.tables(slots.groups)? {
            if own.texts(group::TENSOR_NAMES)?.iter().all(|name| names.contains(name)) {
                groups.push((self.offset_of)(own.position()));
            }
        }
        let mut changes = vec![
            (slots.tensors, self.builder.vector(&tensors)),
            (slots.groups, self.builder.optional_vector(&groups)),
        ];
        // They work on all of the tensors together, as a tokenizer does.
        if !side.keeps_all() {
            changes.push((slots.process_units, Field::Absent));
        }
        Ok(changes)
    }

    /// Normalization and thresholds apply to real numbers, whatever the type. Only the bounds are stored values.
    fn tensor(&mut self, table: Table, kept: Kept) -> Result<Offset> {
        if kept.has_become_pixels {
            let unit = normalization_unit(&mut self.builder, &[0.0], &[1.0]);
            let bounds =
                [(stats::MIN, self.builder.vector(&[0f32])), (stats::MAX, self.builder.vector(&[255f32]))];
            let changes = [
                (tensor::PROCESS_UNITS, self.builder.vector(&[unit])),
                (tensor::STATS, self.builder.child(&bounds)),
            ];
            return self.copy(table, &changes);
        }
        let Some(stats) = table.table(tensor::STATS)?.filter(|_| kept.is_requantized()) else {
            return Ok((self.offset_of)(table.position()));
        };
        let mut fields = Vec::new();
        for slot in [stats::MAX, stats::MIN] {
            let bounds: Vec<_> = stats.vector(slot)?.into_iter().map(|bound| kept.restate(bound)).collect();
            fields.push((slot, self.builder.optional_vector(&bounds)));
        }
        let stats = self.builder.child(&fields);
        self.copy(table, &[(tensor::STATS, stats)])
    }
}

/// The associated files that the metadata names anywhere.
fn named_files(root: Table) -> Result<BTreeSet<String>> {
    let (mut files, mut units) = (root.tables(model::FILES)?, Vec::new());
    for table in root.tables(model::SUBGRAPHS)? {
        files.extend(table.tables(subgraph::FILES)?);
        for slots in [subgraph::INPUTS, subgraph::OUTPUTS] {
            units.extend(table.tables(slots.process_units)?);
            for table in table.tables(slots.tensors)? {
                files.extend(table.tables(tensor::FILES)?);
                units.extend(table.tables(tensor::PROCESS_UNITS)?);
                ensure!(files.len() + units.len() <= MAX_ENTRIES, "it has too many entries");
            }
        }
    }
    for unit in units {
        let file_slots: &[u16] = match unit.get(process_unit::KIND)? {
            process_unit::BERT_TOKENIZER => &[0],
            process_unit::SENTENCE_PIECE_TOKENIZER => &[0, 1],
            process_unit::REGEX_TOKENIZER => &[1],
            _ => &[],
        };
        let options = unit.table(process_unit::OPTIONS)?.unwrap_or(Table::EMPTY);
        for &slot in file_slots {
            files.extend(options.tables(slot)?);
        }
        ensure!(files.len() <= MAX_ENTRIES, "it has too many entries");
    }
    files.into_iter().map(|own| own.text(file::NAME)).collect()
}
