//! The table that says which elements of a sparse tensor are stored.

use litesmith_ir::Result;
use litesmith_ir::flatbuffer::Table;

use crate::file::schema::{self, dimension_metadata as metadata, int32_vector, sparsity_parameters};
use crate::sparsity::{Dimension, Sparsity};

pub fn sparsity_of(table: Table) -> Result<Sparsity> {
    let dimensions = table.tables(sparsity_parameters::DIM_METADATA)?.into_iter().map(dimension);
    Ok(Sparsity {
        traversal_order: table.vector(sparsity_parameters::TRAVERSAL_ORDER)?,
        block_map: table.vector(sparsity_parameters::BLOCK_MAP)?,
        dimensions: dimensions.collect::<Result<_>>()?,
    })
}

fn dimension(table: Table) -> Result<Dimension> {
    Ok(Dimension {
        is_sparse: table.flag(metadata::FORMAT)?,
        dense_size: table.get(metadata::DENSE_SIZE)?,
        segments: list(table, metadata::ARRAY_SEGMENTS_TYPE, metadata::ARRAY_SEGMENTS)?,
        indices: list(table, metadata::ARRAY_INDICES_TYPE, metadata::ARRAY_INDICES)?,
    })
}

fn list(dimension: Table, type_slot: u16, slot: u16) -> Result<Vec<i32>> {
    let (table, values) = (dimension.table(slot)?.unwrap_or(Table::EMPTY), int32_vector::VALUES);
    Ok(match dimension.get::<u8>(type_slot)? {
        schema::UINT16_INDICES => table.vector::<u16>(values)?.into_iter().map(i32::from).collect(),
        schema::UINT8_INDICES => table.vector::<u8>(values)?.into_iter().map(i32::from).collect(),
        _ => table.vector(values)?,
    })
}
