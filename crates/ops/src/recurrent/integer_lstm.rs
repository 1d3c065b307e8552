//! LiteRT's LSTM on 8-bit inputs and weights, with 16-bit gates and cell, as its reference kernel computes it.

use litesmith_ir::{Fact, Meaning, Result, bail, ensure, error};
use litesmith_kernels::fixed_point::Multiplier;
use litesmith_kernels::gates::{self, saturate, shift_right};
use litesmith_tensor::{Quantization, Tensor};

use super::cells::Step;
use super::{Cell, Recurrent};
use crate::numeric::support::optional;

// Positions among the operands. Each kind of weights comes in the order of the gates.
const INPUT: usize = 0;
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
/// The candidate has none.
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];
const BIASES: usize = 12;
const PROJECTION: usize = 16;
const PROJECTION_BIAS: usize = 17;
const OUTPUT_STATE: usize = 18;
const CELL_STATE: usize = 19;
const NORMALIZATIONS: usize = 20;
/// The intermediate tensor after those of the four gates.
const HIDDEN: usize = 4;

/// A gate's sum saturates at ±8.
const SUM_INTEGER_BITS: u32 = 3;
const GATE_FRACTION_BITS: u32 = 15;
const SUM_FRACTION_BITS: u32 = GATE_FRACTION_BITS - SUM_INTEGER_BITS;
const MAX_CELL_INTEGER_BITS: u32 = 6;
/// Normalized values are held as multiples of 1/1024.
const NORMALIZED_ONE: i64 = 1024;

type Parameters = Option<&'static Quantization>;

pub struct IntegerLstm {
    layer: Recurrent,
    operands: Vec<Parameters>,
    intermediates: [Parameters; 5],
    cell_integer_bits: u32,
}

fn scale_of(parameters: Parameters) -> Result<f32> {
    match parameters.map(|parameters| &parameters.scales[..]) {
        Some(&[scale]) => Ok(scale as f32),
        _ => Err(error!("each tensor of an integer LSTM must have one scale")),
    }
}

fn zero_point_of(parameters: Parameters) -> i64 {
    parameters.map_or(0, |parameters| parameters.zero_points[0])
}

/// The kernel works its factors out in float32.
fn multiplier(factor: f32) -> Multiplier {
    Multiplier::new(factor.into())
}

fn step_of(fraction_bits: u32) -> f32 {
    0.5f32.powi(fraction_bits as i32)
}

impl IntegerLstm {
    pub fn new(layer: Recurrent, operands: Vec<Parameters>, intermediates: [Parameters; 5]) -> Result<Self> {
        let integer_bits = scale_of(operands[CELL_STATE])?.log2().round() + GATE_FRACTION_BITS as f32;
        ensure!(
            (0.0..=MAX_CELL_INTEGER_BITS as f32).contains(&integer_bits),
            "the kernel takes a cell state with a range from ±1 to ±64"
        );
        Ok(Self { layer, operands, intermediates, cell_integer_bits: integer_bits as u32 })
    }

    fn scale(&self, operand: usize) -> Result<f32> {
        scale_of(self.operands[operand])
    }

    fn product(
        &self,
        inputs: &[Tensor],
        weights: usize,
        input: Parameters,
        output_scale: f32,
    ) -> Result<Product> {
        let &[rows, columns @ 1..=usize::MAX] = inputs[weights].shape() else {
            bail!("its weights must be matrices")
        };
        Ok(Product {
            weights: inputs[weights].values::<i8>()?.into_owned(),
            columns,
            bias: vec![0; rows],
            input_zero_point: zero_point_of(input),
            multiplier: multiplier(self.scale(weights)? * scale_of(input)? / output_scale),
        })
    }

    fn gate(&self, inputs: &[Tensor], index: usize, units: usize) -> Result<Gate> {
        let is_normalized = optional(inputs, NORMALIZATIONS + index).is_some();
        let sum_scale =
            if is_normalized { scale_of(self.intermediates[index])? } else { step_of(SUM_FRACTION_BITS) };
        let mut gate = Gate {
            input: self.product(inputs, INPUT_WEIGHTS + index, self.operands[INPUT], sum_scale)?,
            recurrent: self.product(
                inputs,
                RECURRENT_WEIGHTS + index,
                self.operands[OUTPUT_STATE],
                sum_scale,
            )?,
            peephole: None,
            normalization: None,
        };
        ensure!(
            [&gate.input, &gate.recurrent].iter().all(|product| product.bias.len() == units),
            "its gates differ in size"
        );
        let bias = list(inputs, BIASES + index, units)?;
        if is_normalized {
            let (coefficients, scale) =
                (list(inputs, NORMALIZATIONS + index, units)?, self.scale(NORMALIZATIONS + index)?);
            gate.normalization = Some(Normalization {
                coefficients,
                bias,
                multiplier: multiplier(scale / step_of(SUM_FRACTION_BITS)),
                fallback_variance: ((10_000.0 * scale) as i64).max(1),
            });
        } else {
            gate.input.bias = bias;
        }
        if let Some(peephole) = PEEPHOLES[index].filter(|&peephole| optional(inputs, peephole).is_some()) {
            let factor = self.scale(CELL_STATE)? * self.scale(peephole)? / sum_scale;
            gate.peephole = Some((list(inputs, peephole, units)?, multiplier(factor)));
        }
        Ok(gate)
    }

    fn kernel(&self, inputs: &[Tensor]) -> Result<Kernel> {
        let Cell::Lstm { cell_clip, projection_clip } = self.layer.cell else { bail!("it is no LSTM") };
        let units = inputs[INPUT_WEIGHTS + 1].shape().first().copied().unwrap_or(0);
        let (hidden, output_scale) = (self.intermediates[HIDDEN], self.scale(OUTPUT_STATE)?);
        let (mut projection, mut hidden_zero_point) = (None, zero_point_of(hidden));
        if optional(inputs, PROJECTION).is_some() {
            // Before a projection, the kernel takes the zero point to have the opposite sign.
            hidden_zero_point = -hidden_zero_point;
            let product = self.product(inputs, PROJECTION, hidden, output_scale)?;
            let bias = list(inputs, PROJECTION_BIAS, product.bias.len())?;
            projection = Some(Product { bias, input_zero_point: hidden_zero_point, ..product });
        }
        Ok(Kernel {
            admit: optional(inputs, INPUT_WEIGHTS).map(|_| self.gate(inputs, 0, units)).transpose()?,
            forget: self.gate(inputs, 1, units)?,
            candidate: self.gate(inputs, 2, units)?,
            emit: self.gate(inputs, 3, units)?,
            cell_integer_bits: self.cell_integer_bits,
            cell_clip: (cell_clip / self.scale(CELL_STATE)?) as i16,
            hidden_multiplier: multiplier(step_of(2 * GATE_FRACTION_BITS) / scale_of(hidden)?),
            hidden_zero_point,
            projection,
            output_zero_point: zero_point_of(self.operands[OUTPUT_STATE]),
            projection_clip: (projection_clip / output_scale) as i8,
        })
    }
}

/// An operand with one number for each of `len` units. One that is left out is zeros.
fn list(inputs: &[Tensor], operand: usize, len: usize) -> Result<Vec<i64>> {
    let values = optional(inputs, operand).map_or(Ok(vec![0; len]), Tensor::to_i64s)?;
    ensure!(values.len() == len, "operand {operand} has {} values, but needs {len}", values.len());
    Ok(values)
}

impl Meaning for IntegerLstm {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.layer.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let kernel = self.kernel(inputs)?;
        let step: Step = Box::new(move |input, states| kernel.step(input, states));
        let mut states = vec![inputs[OUTPUT_STATE].clone(), inputs[CELL_STATE].clone()];
        let output = self.layer.run(&inputs[INPUT], &step, &mut states, false)?;
        Ok([vec![output], states].concat())
    }
}

struct Product {
    weights: Vec<i8>,
    columns: usize,
    bias: Vec<i64>,
    input_zero_point: i64,
    multiplier: Multiplier,
}

impl Product {
    fn apply(&self, input: &[i8]) -> Result<Vec<i64>> {
        ensure!(input.len() == self.columns, "its weights take {} values, not {}", self.columns, input.len());
        let row = |(weights, bias): (&[i8], &i64)| {
            let sum = gates::dot(weights, input, self.input_zero_point as i32);
            self.multiplier.apply(bias.wrapping_add(sum.into()))
        };
        Ok(self.weights.chunks(self.columns).zip(&self.bias).map(row).collect())
    }
}

struct Normalization {
    coefficients: Vec<i64>,
    bias: Vec<i64>,
    multiplier: Multiplier,
    /// Stands in for a variance that rounds to zero.
    fallback_variance: i64,
}

impl Normalization {
    fn apply(&self, sums: &mut [i16]) {
        let (count, one_squared) = (sums.len().max(1) as i64, NORMALIZED_ONE * NORMALIZED_ONE);
        let mean = sums.iter().map(|&sum| i64::from(sum)).sum::<i64>() * NORMALIZED_ONE / count;
        let squares: i64 = sums.iter().map(|&sum| i64::from(sum).pow(2)).sum();
        let variance = (squares * (one_squared / count) - mean * mean) / one_squared;
        let variance = if variance < 1 { self.fallback_variance } else { variance };
        let inverse_deviation = Multiplier::new((variance as f64).sqrt().recip());
        for ((sum, &coefficient), &bias) in sums.iter_mut().zip(&self.coefficients).zip(&self.bias) {
            let normalized = inverse_deviation.apply(i64::from(*sum) * NORMALIZED_ONE - mean);
            let scaled = normalized.wrapping_mul(coefficient).wrapping_add(bias) as i32;
            *sum = saturate(self.multiplier.apply(shift_right(scaled, NORMALIZED_ONE.ilog2()).into()));
        }
    }
}

struct Gate {
    input: Product,
    recurrent: Product,
    peephole: Option<(Vec<i64>, Multiplier)>,
    normalization: Option<Normalization>,
}

impl Gate {
    /// The sum saturates after each of its terms.
    fn apply(
        &self,
        input: &[i8],
        output: &[i8],
        cell: &[i16],
        activation: fn(i16, u32) -> i16,
    ) -> Result<Vec<i16>> {
        let mut sums: Vec<i16> = self.input.apply(input)?.into_iter().map(saturate).collect();
        for (sum, term) in sums.iter_mut().zip(self.recurrent.apply(output)?) {
            *sum = saturate(i64::from(*sum) + term);
        }
        if let Some((weights, multiplier)) = &self.peephole {
            for ((sum, weight), &cell) in sums.iter_mut().zip(weights).zip(cell) {
                *sum = saturate(i64::from(*sum) + multiplier.apply(weight.wrapping_mul(cell.into())));
            }
        }
        if let Some(normalization) = &self.normalization {
            normalization.apply(&mut sums);
        }
        Ok(sums.into_iter().map(|sum| activation(sum, SUM_INTEGER_BITS)).collect())
    }
}

struct Kernel {
    /// Without it, the cell admits as much as it forgets.
    admit: Option<Gate>,
    forget: Gate,
    candidate: Gate,
    emit: Gate,
    cell_integer_bits: u32,
    /// A clip of zero does not clip.
    cell_clip: i16,
    hidden_multiplier: Multiplier,
    hidden_zero_point: i64,
    projection: Option<Product>,
    output_zero_point: i64,
    projection_clip: i8,
}

fn saturate_to_byte(value: i64) -> i8 {
    value.clamp(i8::MIN.into(), i8::MAX.into()) as i8
}

impl Kernel {
    fn step(&self, input: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let (features, width) = (self.forget.input.columns, self.forget.recurrent.columns);
        let (batch, units) = (input.len() / features, self.forget.input.bias.len());
        let (input, mut outputs) = (input.values::<i8>()?, states[0].values::<i8>()?.into_owned());
        let mut cells = states[1].values::<i16>()?.into_owned();
        ensure!(
            units > 0 && outputs.len() == batch * width && cells.len() == batch * units,
            "its states do not fit a batch of {batch}"
        );
        for ((input, output), cell) in
            input.chunks(features).zip(outputs.chunks_mut(width)).zip(cells.chunks_mut(units))
        {
            self.update_cell(input, output, cell)?;
            let next = self.output(input, output, cell)?;
            ensure!(next.len() == width, "it gives {} values, but its state has {width}", next.len());
            output.copy_from_slice(&next);
        }
        Ok(vec![Tensor::new(&[batch, width], outputs)?, Tensor::new(&[batch, units], cells)?])
    }

    fn update_cell(&self, input: &[i8], output: &[i8], cell: &mut [i16]) -> Result<()> {
        let kept = self.forget.apply(input, output, cell, gates::logistic)?;
        let admitted = match &self.admit {
            Some(gate) => gate.apply(input, output, cell, gates::logistic)?,
            None => kept.iter().map(|kept| gates::ONE - kept).collect(),
        };
        let candidates = self.candidate.apply(input, output, cell, gates::tanh)?;
        let product = |a: i16, b: i16, bits| shift_right(i32::from(a) * i32::from(b), bits) as i16;
        for (unit, cell) in cell.iter_mut().enumerate() {
            let old = product(kept[unit], *cell, GATE_FRACTION_BITS);
            let new = product(admitted[unit], candidates[unit], GATE_FRACTION_BITS + self.cell_integer_bits);
            *cell = old.saturating_add(new);
            if self.cell_clip > 0 {
                *cell = (*cell).clamp(-self.cell_clip, self.cell_clip);
            }
        }
        Ok(())
    }

    fn output(&self, input: &[i8], previous: &[i8], cell: &[i16]) -> Result<Vec<i8>> {
        let emitted = self.emit.apply(input, previous, cell, gates::logistic)?;
        let hidden = |(&emitted, &cell): (&i16, &i16)| {
            let product = i64::from(emitted) * i64::from(gates::tanh(cell, self.cell_integer_bits));
            saturate_to_byte(self.hidden_multiplier.apply(product) + self.hidden_zero_point)
        };
        let hidden: Vec<i8> = emitted.iter().zip(cell).map(hidden).collect();
        let Some(projection) = &self.projection else { return Ok(hidden) };
        let stored = |sum: i64| match saturate_to_byte(sum + self.output_zero_point) {
            value if self.projection_clip > 0 => value.clamp(-self.projection_clip, self.projection_clip),
            value => value,
        };
        Ok(projection.apply(&hidden)?.into_iter().map(stored).collect())
    }
}
