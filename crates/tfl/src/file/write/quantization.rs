//! A tensor's scales and zero points, or its recorded range.

use litesmith_ir::{Result, Type, Value, error};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor, f16};

use super::builder::Field;
use super::graph::Graph;
use crate::file::schema::{
    self, blockwise_quantization as blockwise, quantization_parameters as parameters, tensor,
};
use crate::quantfork;

impl Graph<'_, '_> {
    pub fn quantization(&mut self, name: &str, ty: Type, quantization: &Quantization) -> Result<Field> {
        let axis = match quantization.granularity {
            Granularity::Tensor => 0,
            Granularity::Axis(axis) => axis,
            Granularity::Blocks(size) => return self.blockwise(name, ty, quantization, size),
        };
        if let Some(&table) = self.writer.quantizations.get(&ty.element()) {
            return Ok(table);
        }
        let scales: Vec<_> = quantization.scales.iter().map(|&scale| scale as f32).collect();
        let builder = &mut self.writer.builder;
        let fields = [
            (parameters::SCALE, builder.vector(&scales)),
            (parameters::ZERO_POINT, builder.zero_points(&quantization.zero_points)),
            (parameters::QUANTIZED_DIMENSION, Field::index(axis)),
        ];
        let table = builder.child(&fields);
        self.writer.quantizations.insert(ty.element(), table);
        Ok(table)
    }

    /// The kernels want the scales in float16.
    fn blockwise(&mut self, name: &str, ty: Type, quantization: &Quantization, size: usize) -> Result<Field> {
        let mut shape = ty.static_shape().ok_or_else(|| error!("{ty} has blocks, but no fixed shape"))?;
        shape.last_mut().into_iter().for_each(|last| *last /= size.max(1));
        let fits_half = quantization.scales.iter().all(|&scale| f16::from_f64(scale).to_f64() == scale);
        let dtype = if fits_half { DType::F16 } else { DType::F32 };
        let scales = Tensor::from_f64s(dtype, &shape, &quantization.scales)?;
        let has_zero_points = quantization.zero_points.iter().any(|&zero_point| zero_point != 0);
        let zero_points =
            has_zero_points.then(|| Tensor::from_i64s(DType::I32, &shape, &quantization.zero_points));
        self.blocks(name, scales, zero_points.transpose()?, size)
    }

    /// The scales of blocks, and their zero points, are tensors of their own.
    pub fn blocks(
        &mut self,
        name: &str,
        scales: Tensor,
        zero_points: Option<Tensor>,
        size: usize,
    ) -> Result<Field> {
        let mut add = |suffix, data: Tensor| {
            let name = self.unused_name(&format!("{name}_{suffix}"));
            let ty = Type::static_tensor(data.dtype(), data.shape());
            let buffer = self.buffer(&data, ty)?;
            self.add(&name, ty, None, vec![buffer])
        };
        let scales = add("scales", scales)?;
        let zero_points = zero_points.map_or(Ok(schema::NO_TENSOR), |data| add("zero_points", data))?;
        let builder = &mut self.writer.builder;
        let details = builder.child(&[
            (blockwise::SCALES, Field::Int(scales)),
            (blockwise::ZERO_POINTS, Field::Int(zero_points)),
            (blockwise::BLOCK_SIZE, Field::Int(size as i32)),
        ]);
        Ok(builder.child(&[
            (parameters::DETAILS_TYPE, Field::Byte(schema::BLOCKWISE)),
            (parameters::DETAILS, details),
        ]))
    }

    /// The range that a `quantfork.stats` op records for a float value.
    pub fn statistics(&mut self, value: Value) -> Result<Option<(u16, Field)>> {
        let module = self.writer.module;
        let stats = module.users(value).find(|&user| module.is(user, &quantfork::STATS));
        let Some(stats) = stats.filter(|_| module.ty(value).quantization().is_none()) else {
            return Ok(None);
        };
        let stats = module.op(stats);
        let pairs = stats.tensor("axisStats").or_else(|_| stats.tensor("layerStats"))?.to_f64s()?;
        let bounds = |side| pairs.iter().skip(side).step_by(2).map(|&bound| bound as f32).collect::<Vec<_>>();
        let builder = &mut self.writer.builder;
        let fields = [
            (parameters::MIN, builder.vector(&bounds(0))),
            (parameters::MAX, builder.vector(&bounds(1))),
            (parameters::QUANTIZED_DIMENSION, Field::index(stats.size("axis").unwrap_or(0))),
        ];
        Ok(Some((tensor::QUANTIZATION, builder.child(&fields))))
    }
}
