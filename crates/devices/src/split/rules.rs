//! How each kind of op can compute a part of its result, with the same arithmetic for each element.

use litesmith_ir::def::traits::ELEMENTWISE;
use litesmith_ir::def::{AxisRule, QuantRule, View};
use litesmith_ir::{OpRef, Value};
use litesmith_ops::Padding;
use litesmith_tfl::ops::{
    self, BlockOp, CONV_2D, ConvOp, DEPTH_TO_SPACE, DEPTHWISE_CONV_2D, FullyConnectedOp, PadOp, PoolOp,
    RESIZE_BILINEAR, ReduceOp, ResizeOp, TRANSPOSE, TRANSPOSE_CONV,
};
use litesmith_tfl::passes::support::axis_index;

use super::mapping::{Mapping, Window, ceil_div, same_padding};
use super::region::MAX_RANK;
use crate::memory::kernels::{concatenation_axis, is_reshape, sliced};

const BATCH: usize = 0;
const SPATIAL: [usize; 2] = [1, 2];
const CHANNELS: usize = 3;

/// What has to change in a copy of the op, besides its operands and the shape of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    /// No copy is needed: the part is a slice of the operand with this index.
    Slice(usize),
    Reshape,
    /// Its padding may be dropped, and if `can_be_padded`, a pad op may stand in for it.
    Windowed {
        can_be_padded: bool,
    },
    /// An operand gives the size of the result.
    Resize,
    TransposedConv,
    Pad,
}

/// For each axis of an operand, the axis of the result that it follows. An axis without one is needed whole.
pub(super) type Links = [Option<usize>; MAX_RANK];

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub kind: Kind,
    /// For each axis of the result.
    pub mappings: [Mapping; MAX_RANK],
    /// For each operand.
    pub links: Vec<Links>,
}

impl Rule {
    /// For the result with the index `result`. All of the op's tensors have fixed shapes of at most [`MAX_RANK`].
    pub fn of(op: OpRef, result: usize) -> Option<Self> {
        let shape = op.result_type(result).ok()?.shape()?;
        let links = vec![[None; MAX_RANK]; op.operands().len()];
        let mut builder = Builder {
            op,
            shape,
            rule: Self { kind: Kind::Plain, mappings: [Mapping::Whole; MAX_RANK], links },
        };
        builder.follow_op(result)?;
        // A tile may go without its slice or pad op, so that must not give the stored values another scale.
        let passed_on = match builder.rule.kind {
            Kind::Slice(operand) => Some(op.operand_type(operand).element()),
            Kind::Pad => Some(op.operand_type(0).element()),
            _ => None,
        };
        let element = op.result_type(result).ok()?.element();
        passed_on.is_none_or(|own| own == element).then_some(builder.rule)
    }
}

struct Builder<'m> {
    op: OpRef<'m>,
    /// The result's.
    shape: &'static [i64],
    rule: Rule,
}

impl Builder<'_> {
    fn follow_op(&mut self, result: usize) -> Option<()> {
        let op = self.op;
        let rank = self.shape.len();
        if let Some((data, starts)) = sliced(op) {
            let operand = op.operands().iter().position(|&own| own == data)?;
            self.rule.kind = Kind::Slice(operand);
            (0..rank).for_each(|axis| self.link(operand, axis, axis, Mapping::Shifted(starts[result][axis])));
        } else if op.results().len() > 1 {
            return None;
        } else if op.def().has(ELEMENTWISE) || op.def().axes == AxisRule::Any {
            self.broadcast();
        } else if op.def().axes == (AxisRule::Last { operands: 1, axes: 1 }) {
            (0..rank.saturating_sub(1)).for_each(|axis| self.link(0, axis, axis, Mapping::Same));
        } else if is_reshape(op) {
            self.rule.kind = Kind::Reshape;
            self.regroup(self.operand_shape(0), self.shape);
        } else if let Some(joined) = concatenation_axis(op) {
            for operand in 0..op.operands().len() {
                let others = (0..rank).filter(|&axis| axis != joined);
                others.for_each(|axis| self.link(operand, axis, axis, Mapping::Same));
            }
        } else if op.def() == &TRANSPOSE {
            for (axis, &source) in self.ints(op.operands()[1])?.iter().enumerate() {
                self.link(0, axis_index(source, rank)?, axis, Mapping::Same);
            }
        } else if op.def() == &TRANSPOSE_CONV {
            self.transposed_convolution()?;
        } else if let Some(conv) = ConvOp::of(op) {
            self.convolution(&conv)?;
        } else if let Some(pool) = PoolOp::of(op) {
            self.slide([pool.filter_height, pool.filter_width], false)?;
            self.link(0, CHANNELS, CHANNELS, Mapping::Same);
        } else if let Some(dense) = FullyConnectedOp::of(op) {
            self.dense(&dense)?;
        } else if let Some(reduce) = ReduceOp::of(op) {
            self.reduction(&reduce)?;
        } else if let Some(pad) = PadOp::of(op) {
            self.pad(&pad)?;
        } else if let Some(resize) = ResizeOp::of(op) {
            self.resize(&resize);
        } else {
            self.blocks(&BlockOp::of(op)?);
        }
        Some(())
    }

    fn link(&mut self, operand: usize, own_axis: usize, result_axis: usize, mapping: Mapping) {
        self.rule.links[operand][own_axis] = Some(result_axis);
        self.rule.mappings[result_axis] = mapping;
    }

    fn operand_shape(&self, operand: usize) -> &'static [i64] {
        self.op.operand_type(operand).shape().unwrap_or_default()
    }

    fn ints(&self, value: Value) -> Option<Vec<i64>> {
        self.op.module.constant(value)?.to_i64s().ok()
    }

    fn broadcast(&mut self) {
        for operand in 0..self.op.operands().len() {
            let own = self.operand_shape(operand);
            for (own_axis, axis) in (0..own.len()).rev().zip((0..self.shape.len()).rev()) {
                if own[own_axis] == self.shape[axis] {
                    self.link(operand, own_axis, axis, Mapping::Same);
                }
            }
        }
    }

    /// Links the axes that a reshape of the first operand neither splits nor merges.
    fn regroup(&mut self, from: &[i64], to: &[i64]) {
        let place = |shape: &[i64], axis: usize| (shape[..axis].iter().product::<i64>(), shape[axis]);
        for axis in (0..to.len()).filter(|&axis| to[axis] > 1) {
            if let Some(own_axis) = (0..from.len()).find(|&own| place(from, own) == place(to, axis)) {
                self.link(0, own_axis, axis, Mapping::Same);
            }
        }
    }

    fn slide(&mut self, size: [i64; 2], can_be_padded: bool) -> Option<()> {
        let geometry = ops::window(self.op).ok()?;
        self.rule.kind = Kind::Windowed { can_be_padded };
        self.link(0, BATCH, BATCH, Mapping::Same);
        for (index, axis) in SPATIAL.into_iter().enumerate() {
            let (input_len, stride) = (self.operand_shape(0)[axis], geometry.strides[index]);
            let span = (size[index] - 1) * geometry.dilations.get(index).unwrap_or(&1) + 1;
            let padding =
                if geometry.padding == Padding::Same { same_padding(input_len, span, stride) } else { 0 };
            self.link(0, axis, axis, Mapping::Window(Window { input_len, span, stride, padding }));
        }
        Some(())
    }

    fn convolution(&mut self, conv: &ConvOp) -> Option<()> {
        let (input, filter) = (self.operand_shape(0), self.operand_shape(1));
        // For a depthwise layer, a padded copy of the input costs more than the few wrong rows that it spares.
        self.slide([filter[1], filter[2]], self.op.def() == &CONV_2D)?;
        let is_depthwise = self.op.def() == &DEPTHWISE_CONV_2D;
        let has_simple_groups = input[CHANNELS] == filter[CHANNELS];
        if has_simple_groups && self.op.module.constant(conv.filter).is_some() {
            self.output_channels(Mapping::Same);
            if is_depthwise {
                self.link(0, CHANNELS, CHANNELS, Mapping::Same);
            }
        }
        Some(())
    }

    /// Each channel of a layer's result has weights and a bias of its own.
    fn output_channels(&mut self, mapping: Mapping) {
        let QuantRule::Affine { weights, axis: Some(axis), bias: Some(bias), .. } = self.op.def().quant
        else {
            return;
        };
        let channels = self.shape.len() - 1;
        let has_bias = self.op.has_operand(bias);
        if has_bias && self.operand_shape(bias) != [self.shape[channels]] {
            return;
        }
        self.link(weights, axis, channels, mapping);
        if has_bias {
            self.link(bias, 0, channels, mapping);
        }
    }

    fn transposed_convolution(&mut self) -> Option<()> {
        const WEIGHTS: usize = 1;
        const INPUT: usize = 2;
        let geometry = ops::window(self.op).ok()?;
        self.op.constant_operand(WEIGHTS)?;
        self.rule.kind = Kind::TransposedConv;
        self.link(INPUT, BATCH, BATCH, Mapping::Same);
        self.output_channels(Mapping::Same);
        for (axis, stride) in SPATIAL.into_iter().zip(geometry.strides) {
            let (len, input_len) = (self.shape[axis], self.operand_shape(INPUT)[axis]);
            let span = self.operand_shape(WEIGHTS)[axis];
            let (positions, padding) = match geometry.padding {
                Padding::Same => (ceil_div(len, stride), same_padding(len, span, stride)),
                _ => (ceil_div(len - span + 1, stride), 0),
            };
            if positions == input_len {
                self.link(
                    INPUT,
                    axis,
                    axis,
                    Mapping::Transposed(Window { input_len, span, stride, padding }),
                );
            }
        }
        Some(())
    }

    fn dense(&mut self, dense: &FullyConnectedOp) -> Option<()> {
        let (depth, rows) = self.operand_shape(0).split_last()?;
        let (_, result_rows) = self.shape.split_last()?;
        if self.operand_shape(1).last() == Some(depth) {
            self.regroup(rows, result_rows);
        }
        if self.op.module.constant(dense.filter).is_some() {
            self.output_channels(Mapping::AtLeastTwo);
        }
        Some(())
    }

    fn reduction(&mut self, reduce: &ReduceOp) -> Option<()> {
        let rank = self.operand_shape(0).len();
        let reduced: Vec<usize> =
            self.ints(reduce.axes)?.into_iter().map(|axis| axis_index(axis, rank)).collect::<Option<_>>()?;
        for (position, axis) in (0..rank).filter(|axis| !reduced.contains(axis)).enumerate() {
            self.link(0, axis, if reduce.keep_dims { axis } else { position }, Mapping::Same);
        }
        Some(())
    }

    fn pad(&mut self, pad: &PadOp) -> Option<()> {
        self.rule.kind = Kind::Pad;
        for (axis, &[before, after]) in self.ints(pad.paddings)?.as_chunks().0.iter().enumerate() {
            let input_len = self.operand_shape(0)[axis];
            self.link(0, axis, axis, Mapping::Padded { input_len, before, after });
        }
        Some(())
    }

    fn resize(&mut self, resize: &ResizeOp) {
        /// The 8-bit bilinear kernel holds its scale in ten bits after the point.
        const MAX_BILINEAR_FACTOR: i64 = 256;
        self.rule.kind = Kind::Resize;
        self.link(0, BATCH, BATCH, Mapping::Same);
        self.link(0, CHANNELS, CHANNELS, Mapping::Same);
        let is_bilinear = self.op.def() == &RESIZE_BILINEAR;
        for axis in SPATIAL {
            let (len, input_len) = (self.shape[axis], self.operand_shape(0)[axis]);
            let factor = len / input_len;
            if resize.align_corners || factor * input_len != len {
                continue;
            }
            // Positions are computed with a rounded scale, which must not depend on where a part starts.
            let is_exact = match is_bilinear {
                true => factor.count_ones() == 1 && factor <= MAX_BILINEAR_FACTOR,
                false => repeats_evenly(input_len, factor, resize.half_pixel_centers),
            };
            if is_exact {
                self.link(0, axis, axis, Mapping::Upsampled { input_len, factor, halo: is_bilinear.into() });
            }
        }
    }

    fn blocks(&mut self, blocks: &BlockOp) {
        self.link(0, BATCH, BATCH, Mapping::Same);
        for axis in SPATIAL {
            let (input_len, size) = (self.operand_shape(0)[axis], blocks.block_size);
            let mapping = match self.op.def() == &DEPTH_TO_SPACE {
                true => Mapping::Upsampled { input_len, factor: size, halo: 0 },
                false => Mapping::Window(Window { input_len, span: size, stride: size, padding: 0 }),
            };
            self.link(0, axis, axis, mapping);
        }
    }
}

/// Whether the nearest-neighbour kernel, which finds positions in float32, repeats each index `factor` times.
fn repeats_evenly(input_len: i64, factor: i64, half_pixel_centers: bool) -> bool {
    let (scale, offset) = (1.0 / factor as f32, if half_pixel_centers { 0.5 } else { 0.0 });
    (0..input_len * factor).all(|index| ((index as f32 + offset) * scale).floor() as i64 == index / factor)
}
