//! A tensor's scales and zero points, or its recorded range.

use litesmith_ir::flatbuffer::Table;
use litesmith_ir::{Attrs, Result, Type, attrs, bail, ensure};
use litesmith_tensor::{Granularity, Quantization, Tensor};

use super::graph::Graph;
use super::tensor::{elements, shape_of};
use crate::file::schema::{
    self, blockwise_quantization as blockwise, element_type, quantization_parameters as parameters, tensor,
};

impl Graph<'_> {
    /// `format` with the tensor's scales, if it has any.
    pub fn quantization(
        &self,
        table: Table,
        format: Quantization,
        shape: &[i64],
    ) -> Result<Option<Quantization>> {
        let Some(table) = table.table(tensor::QUANTIZATION)? else { return Ok(None) };
        let (granularity, scales, mut zero_points) = match table.get::<u8>(parameters::DETAILS_TYPE)? {
            0 => {
                let scales: Vec<_> =
                    table.vector::<f32>(parameters::SCALE)?.into_iter().map(f64::from).collect();
                // Old files give a bias the axis of its filter.
                let axis =
                    if shape.len() == 1 { 0 } else { table.get::<u32>(parameters::QUANTIZED_DIMENSION)? };
                let granularity = match scales.len() {
                    0 => return Ok(None),
                    1 => Granularity::Tensor,
                    _ => Granularity::Axis(axis as usize),
                };
                (granularity, scales, table.vector::<i64>(parameters::ZERO_POINT)?)
            }
            schema::BLOCKWISE => {
                self.blocks(table.table(parameters::DETAILS)?.unwrap_or(Table::EMPTY), shape)?
            }
            other => bail!("litesmith does not read its kind of quantization, number {other}"),
        };
        if zero_points.len() <= 1 {
            zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
        }
        // Old converters let a zero point lie a little outside its type.
        ensure!(
            zero_points.iter().all(|point| point.unsigned_abs() >> (format.bits + 1).min(63) == 0),
            "a zero point is far outside the range of its {} bits",
            format.bits
        );
        let quantization = Quantization { granularity, scales, zero_points, ..format };
        let sizes: Vec<_> = shape.iter().map(|size| size.unsigned_abs() as usize).collect();
        litesmith_tensor::element_count(&sizes)?;
        quantization.run_length(&sizes)?;
        Ok(Some(quantization))
    }

    fn blocks(&self, details: Table, shape: &[i64]) -> Result<(Granularity, Vec<f64>, Vec<i64>)> {
        let mut block = details.vector::<i32>(blockwise::BLOCK_SHAPE)?;
        let size = block.pop().map_or(details.get(blockwise::BLOCK_SIZE), Ok)?;
        ensure!(
            block.iter().all(|&size| size == 1),
            "litesmith reads only blocks that lie along the last axis"
        );
        ensure!(
            size > 0 && shape.last().is_some_and(|last| last % i64::from(size) == 0),
            "its blocks of {size} do not fit its shape"
        );
        let contents = |index| {
            let table = self.tensor(index)?;
            let ty = Type::shaped(
                element_type(table.get(tensor::TYPE)?)?,
                shape_of(table, [tensor::SHAPE; 2], true)?,
            );
            elements(self.file.buffer(table.get(tensor::BUFFER)?)?, ty)
        };
        let zero_points = match details.get(blockwise::ZERO_POINTS)? {
            schema::NO_TENSOR => Vec::new(),
            index => contents(index)?.to_i64s()?,
        };
        Ok((
            Granularity::Blocks(size as usize),
            contents(details.get(blockwise::SCALES)?)?.to_f64s()?,
            zero_points,
        ))
    }
}

/// The attributes of a `quantfork.stats`, if the tensor has a range.
pub fn statistics(table: Table) -> Result<Option<Attrs>> {
    let table = table.table(tensor::QUANTIZATION)?.unwrap_or(Table::EMPTY);
    let (lows, highs) = (table.vector::<f32>(parameters::MIN)?, table.vector::<f32>(parameters::MAX)?);
    if lows.is_empty() || lows.len() != highs.len() {
        return Ok(None);
    }
    let whole = [
        lows.iter().copied().fold(f32::INFINITY, f32::min),
        highs.iter().copied().fold(f32::NEG_INFINITY, f32::max),
    ];
    let mut attrs = attrs!["layerStats" => Tensor::vector(whole.to_vec())];
    if lows.len() > 1 {
        let pairs = lows.iter().zip(&highs).flat_map(|(&low, &high)| [low, high]).collect();
        attrs.set("axisStats", Tensor::new(&[lows.len(), 2], pairs)?);
        attrs.set("axis", i64::from(table.get::<i32>(parameters::QUANTIZED_DIMENSION)?));
    }
    Ok(Some(attrs))
}
