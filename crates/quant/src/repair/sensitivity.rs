//! A rough measure of how much noise in each channel of an activation reaches the model's outputs.
//!
//! Channels are taken to be independent, and functions other than products to pass noise on unchanged.
//! Only the ratios between the channels of neighbouring tensors are relied on.

use litesmith_ir::def::traits::ELEMENTWISE;
use litesmith_ir::{Module, Op, Result, Value};
use litesmith_ops::{MatMul, Unary};
use litesmith_tensor::Tensor;
use litesmith_tfl::ops::{MEAN, MUL, RANK, RSQRT, SHAPE, SQRT};
use rustc_hash::FxHashMap;

use super::channels::keeps_channels;
use crate::calibration::Statistics;
use crate::layer::{Layer, channel_count, compute};
use crate::pairs::{float_constant, float_operands, float_results};

/// The noise power at the outputs for each unit of it in a channel. Lists repeat to cover all channels.
#[derive(Default)]
pub struct Sensitivity(FxHashMap<Value, Vec<f64>>);

impl Sensitivity {
    pub fn new(module: &Module, statistics: &Statistics) -> Result<Self> {
        let mut this = Self(FxHashMap::default());
        for op in
            module.all_ops().into_iter().rev().filter(|&op| !module.is(op, &SHAPE) && !module.is(op, &RANK))
        {
            let after =
                float_results(module, op).first().map_or(vec![1.0], |&result| this.of(result).to_vec());
            for index in float_operands(module, op) {
                let value = module.operand(op, index);
                if module.constant(value).is_none() {
                    let own = through(module, op, index, &after, statistics)?;
                    let len = statistics.activations.get(&value).map_or(1, |activation| activation.len());
                    let totals = this.0.entry(value).or_insert_with(|| vec![0.0; len]);
                    totals.iter_mut().zip(resized(&own, len)).for_each(|(total, own)| *total += own);
                }
            }
        }
        Ok(this)
    }

    pub fn of(&self, value: Value) -> &[f64] {
        self.0.get(&value).map_or(&[1.0], Vec::as_slice)
    }

    /// For `len` channels, with the few highest cut down to the next. A transformer's outlier channels seem to outweigh
    /// all others, but are near zero, or normalized away, in most rows.
    pub fn trimmed(&self, value: Value, len: usize) -> Vec<f64> {
        const CHANNELS_PER_OUTLIER: usize = 128;
        let mut list = resized(self.of(value), len);
        let cap = *list.clone().select_nth_unstable_by(len / CHANNELS_PER_OUTLIER, |a, b| b.total_cmp(a)).1;
        list.iter_mut().for_each(|own| *own = own.min(cap));
        list
    }

    /// Follows the multiplication of `value` by `factors`.
    pub fn scale(&mut self, value: Value, factors: &[f32]) {
        let own = self.0.get_mut(&value).into_iter().flatten();
        own.zip(factors.iter().cycle()).for_each(|(own, &factor)| *own /= f64::from(factor).powi(2));
    }

    pub fn copy(&mut self, from: Value, to: Value) {
        self.0.insert(to, self.of(from).to_vec());
    }
}

/// `list` for `len` channels: repeated or averaged where one length divides the other, and else its mean.
pub fn resized(list: &[f64], len: usize) -> Vec<f64> {
    let period = if list.len().is_multiple_of(len) {
        len
    } else if len.is_multiple_of(list.len()) {
        list.len()
    } else {
        1
    };
    let mean =
        |first: usize| list[first..].iter().step_by(period).sum::<f64>() / (list.len() / period) as f64;
    (0..period).map(mean).collect::<Vec<_>>().repeat(len / period)
}

/// The sensitivity of one operand, given that of the op's result.
fn through(
    module: &Module,
    op: Op,
    index: usize,
    after: &[f64],
    statistics: &Statistics,
) -> Result<Vec<f64>> {
    let mut through_layers: Option<Vec<f64>> = None;
    for layer in Layer::all_of(module, op).into_iter().filter(|layer| layer.input == index) {
        let Some(weights) = float_constant(module, module.operand(op, layer.weights)) else { continue };
        let own = through_layer(&layer, &weights, after)?;
        let totals = through_layers.get_or_insert_with(|| vec![0.0; own.len()]);
        totals.iter_mut().zip(own).for_each(|(total, own)| *total += own);
    }
    if let Some(totals) = through_layers {
        return Ok(totals);
    }
    // The moments that a normalization takes average the noise away.
    if [&RSQRT, &SQRT].contains(&module.def(op)) || module.is(op, &MEAN) && !keeps_channels(module, op) {
        return Ok(vec![0.0]);
    }
    if module.is(op, &MUL) {
        let other = module.operand(op, 1 - index);
        let squares = match (float_constant(module, other), statistics.activations.get(&other)) {
            (Some(data), _) if !data.is_empty() => resized(
                &compute(Unary::Square, &[&data])?.to_f64s()?,
                data.shape().last().copied().unwrap_or(1),
            ),
            (_, Some(own)) => own.channels.squares.iter().map(|&sum| f64::from(sum) / own.count).collect(),
            _ => vec![1.0],
        };
        let len = squares.len().max(after.len());
        return Ok(resized(after, len)
            .iter()
            .zip(resized(&squares, len))
            .map(|(after, square)| after * square)
            .collect());
    }
    let same_channels = module.results(op).first().is_some_and(|&result| {
        channel_count(module, result) == channel_count(module, module.operand(op, index))
    });
    Ok(if module.def(op).has(ELEMENTWISE) || same_channels || keeps_channels(module, op) {
        after.to_vec()
    } else {
        resized(after, 1)
    })
}

pub fn through_layer(layer: &Layer, weights: &Tensor, after: &[f64]) -> Result<Vec<f64>> {
    let (share, after) = (layer.outputs / layer.groups, resized(after, layer.outputs));
    // Sensitivities multiply from layer to layer, and may leave the range of float32.
    let unit = after.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let after = Tensor::new(&[layer.groups, 1, share], after.iter().map(|&x| (x / unit) as f32).collect())?;
    let squares = compute(Unary::Square, &[&layer.matrix(weights)?])?.reshaped(&[
        layer.groups,
        share,
        layer.columns(),
    ])?;
    let columns = compute(MatMul::default(), &[&after, &squares])?.to_f64s()?;
    let of_group = |columns: &[f64]| {
        resized(columns, layer.depth).into_iter().map(|mean| mean * layer.taps as f64 * unit)
    };
    Ok(columns.chunks(layer.columns()).flat_map(of_group).collect())
}
