//! Dense layers and convolutions with constant weights, seen as one matrix product.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Meaning, Module, Op, Result, Value};
use litesmith_ops::movement::data;
use litesmith_tensor::Tensor;
use litesmith_tfl::ops::DEPTHWISE_CONV_2D;

use crate::integer::recurrent;
use crate::pairs::{self, float_constant};
use crate::tf::{self, WeightsLayout};
use crate::xla::call;

/// The most inputs whose correlations are kept together. Cost grows with it, and the gain levels off.
const BLOCK: usize = 144;
const LSTM_GATES: usize = 4;
/// The operands of an LSTM's first gate. Those of the others follow.
const LSTM_INPUT_WEIGHTS: usize = 1;
const LSTM_BIASES: usize = 12;

/// The weights are a matrix of `outputs` rows and `taps * depth` columns.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub op: Op,
    /// The positions of the operands.
    pub input: usize,
    pub weights: usize,
    pub bias: usize,
    pub outputs: usize,
    pub taps: usize,
    /// The input channels that one output sees.
    pub depth: usize,
    pub groups: usize,
    /// Whether the weights are stored with the outputs last.
    has_outputs_last: bool,
}

impl Layer {
    pub fn of(module: &Module, op: Op) -> Option<Self> {
        let geometry = call::geometry(module, op);
        let tf_weights = tf::weights_layout(module, op);
        let (input, weights, bias) = match module.def(op).quant {
            QuantRule::Affine { input, weights, axis: Some(_), bias: Some(bias) } => (input, weights, bias),
            _ if geometry.is_some() || tf_weights.is_some() => (0, 1, 2),
            _ => return None,
        };
        let value = *module.operands(op).get(weights)?;
        let data =
            float_constant(module, value).or_else(|| Some(pairs::rounded_constant(module, value)?.1))?;
        let (&first, &[next_to_last, last]) = data.shape().first().zip(data.shape().last_chunk())?;
        let is_hlo_kernel = geometry.and_then(|own| own.get("outputs_last")?.as_bool()) == Some(true);
        let (outputs, depth, has_outputs_last) = match module.is(op, &DEPTHWISE_CONV_2D) {
            true => (last, first, true),
            false if is_hlo_kernel || tf_weights == Some(WeightsLayout::OutputsLast) => {
                (last, next_to_last, true)
            }
            false => (first, last, false),
        };
        let channels =
            if data.rank() == 2 { depth } else { channel_count(module, module.operand(op, input))? };
        let (taps, groups) = (data.len().checked_div(outputs * depth)?, channels / depth);
        let fits = taps > 0 && groups > 0 && groups * depth == channels && outputs.is_multiple_of(groups);
        fits.then_some(Self { op, input, weights, bias, outputs, taps, depth, groups, has_outputs_last })
    }

    /// As [`Layer::of`], and for an LSTM the products of its input with each gate's weights.
    pub fn all_of(module: &Module, op: Op) -> Vec<Self> {
        if !recurrent::is_lstm(module, op) {
            return Self::of(module, op).into_iter().collect();
        }
        let gate = |number: usize| {
            let (weights, bias) = (LSTM_INPUT_WEIGHTS + number, LSTM_BIASES + number);
            let &[outputs, depth] = float_constant(module, module.operand(op, weights))?.shape() else {
                return None;
            };
            Some(Self {
                op,
                input: 0,
                weights,
                bias,
                outputs,
                taps: 1,
                depth,
                groups: 1,
                has_outputs_last: false,
            })
        };
        (0..LSTM_GATES).filter_map(gate).collect()
    }

    /// The axis of the stored weights that has an index for each output.
    pub fn output_axis(&self, weights: &Tensor) -> usize {
        if self.has_outputs_last { weights.rank() - 1 } else { 0 }
    }

    pub fn channels(&self) -> usize {
        self.depth * self.groups
    }

    pub fn columns(&self) -> usize {
        self.taps * self.depth
    }

    /// `weights` as the matrix.
    pub fn matrix(&self, weights: &Tensor) -> Result<Tensor> {
        match self.has_outputs_last {
            true => transposed(weights, self.columns(), self.outputs),
            false => Ok(weights.forced()?.reshaped(&[self.outputs, self.columns()])?),
        }
    }

    /// Undoes [`Layer::matrix`].
    pub fn stored(&self, matrix: &Tensor, shape: &[usize]) -> Result<Tensor> {
        Ok(if self.has_outputs_last {
            transposed(matrix, self.outputs, self.columns())?
        } else {
            matrix.clone()
        }
        .reshaped(shape)?)
    }

    /// The runs of input channels whose taps form one block each. None crosses from one group to the next.
    pub fn blocks(&self) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let (depth, width) =
            (self.depth, self.depth.div_ceil(self.depth.div_ceil((BLOCK / self.taps).max(1))));
        let of_group = move |start: usize| {
            (0..depth).step_by(width).map(move |first| start + first..start + depth.min(first + width))
        };
        (0..self.channels()).step_by(depth).flat_map(of_group)
    }

    /// Whether blocks are small enough to be worth keeping.
    pub fn has_blocks(&self) -> bool {
        self.taps <= 2 * BLOCK
    }
}

/// The size of the last axis, where it is known.
pub fn channel_count(module: &Module, value: Value) -> Option<usize> {
    usize::try_from(*module.ty(value).shape()?.last()?).ok()
}

pub fn transposed(matrix: &Tensor, rows: usize, columns: usize) -> Result<Tensor> {
    data::transpose(&matrix.reshaped(&[rows, columns])?, &[1, 0])?.forced().map_err(Into::into)
}

/// The result of an operation that has one.
pub fn compute(meaning: impl Meaning, operands: &[&Tensor]) -> Result<Tensor> {
    Ok(meaning.eval(&operands.iter().copied().cloned().collect::<Vec<_>>())?.swap_remove(0))
}
