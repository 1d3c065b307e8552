//! One step of a recurrent layer.

use litesmith_ir::{Result, error};
use litesmith_tensor::Tensor;

use super::Dense;
use crate::BinaryFn::{Add, Mul, Sub};
use crate::numeric::support::{apply, optional};
use crate::{Activation, Clip, Reduce, ReduceFn, Unary};

/// What LiteRT adds to the variance in a gate's layer normalization.
const NORMALIZATION_EPSILON: f32 = 1e-8;

#[derive(Clone, Copy)]
pub enum Cell {
    /// Its weights are those of the input, the recurrent ones and a bias. Its state is its output.
    Simple,
    /// Its states are its output and its cell. A clip of zero does not clip.
    Lstm { cell_clip: f32, projection_clip: f32 },
}

/// From the input and the states to the new states.
pub(super) type Step = Box<dyn Fn(&Tensor, &[Tensor]) -> Result<Vec<Tensor>>>;

struct Gate {
    input: Dense,
    recurrent: Dense,
    peephole: Option<Tensor>,
    normalization: Option<Tensor>,
    bias: Option<Tensor>,
}

impl Gate {
    /// With just the two products, whose weights are at these positions.
    fn plain(weights: &[Tensor], input: usize, recurrent: usize) -> Result<Self> {
        let dense = |index| {
            Dense::new(optional(weights, index).ok_or_else(|| error!("some of its weights are left out"))?)
        };
        Ok(Self {
            input: dense(input)?,
            recurrent: dense(recurrent)?,
            peephole: None,
            normalization: None,
            bias: None,
        })
    }

    fn apply(&self, input: &Tensor, states: &[Tensor], activation: Activation) -> Result<Tensor> {
        let mut sum = Add.of(&self.input.apply(input)?, &self.recurrent.apply(&states[0])?)?;
        if let Some(peephole) = &self.peephole {
            sum = Add.of(&sum, &Mul.of(peephole, &states[1])?)?;
        }
        if let Some(scale) = &self.normalization {
            sum = Mul.of(&normalized(&sum)?, scale)?;
        }
        activation.apply(biased(sum, self.bias.as_ref())?)
    }
}

fn biased(sum: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    bias.map_or(Ok(sum.clone()), |bias| Add.of(&sum, bias))
}

fn normalized(rows: &Tensor) -> Result<Tensor> {
    let mean = Reduce { function: ReduceFn::Mean, axes: Some(vec![-1]), keep_dims: true };
    let centred = Sub.of(rows, &apply(&mean, &[rows])?)?;
    let variance = apply(&mean, &[&Mul.of(&centred, &centred)?])?;
    let padded = Add.of(&variance, &Tensor::scalar(NORMALIZATION_EPSILON))?;
    Mul.of(&centred, &apply(&Unary::Rsqrt, &[&padded])?)
}

fn clipped(values: Tensor, bound: f32) -> Result<Tensor> {
    if bound <= 0.0 {
        return Ok(values);
    }
    apply(&Clip, &[&values, &Tensor::scalar(-bound), &Tensor::scalar(bound)])
}

impl Cell {
    /// Which of its weights has a column for each of its outputs.
    pub(super) fn recurrent_weights(self) -> usize {
        if let Self::Simple = self { 1 } else { 7 }
    }

    pub(super) fn prepare(self, weights: &[Tensor], activation: Activation) -> Result<Step> {
        Ok(match self {
            Self::Simple => {
                let gate = Gate { bias: optional(weights, 2).cloned(), ..Gate::plain(weights, 0, 1)? };
                Box::new(move |input, states| Ok(vec![gate.apply(input, states, activation)?]))
            }
            Self::Lstm { cell_clip, projection_clip } => {
                let lstm = Lstm::new(weights, activation, cell_clip, projection_clip)?;
                Box::new(move |input, states| lstm.step(input, states))
            }
        })
    }
}

struct Lstm {
    /// Without it, the cell admits as much as it forgets.
    admit: Option<Gate>,
    forget: Gate,
    candidate: Gate,
    emit: Gate,
    projection: Option<Dense>,
    projection_bias: Option<Tensor>,
    activation: Activation,
    cell_clip: f32,
    projection_clip: f32,
}

impl Lstm {
    fn new(weights: &[Tensor], activation: Activation, cell_clip: f32, projection_clip: f32) -> Result<Self> {
        let given = |index: usize| optional(weights, index).cloned();
        // Each kind of weights comes in the order: input, forget, cell, output. The cell has no peephole.
        let gate = |index: usize, peephole: Option<usize>| -> Result<Gate> {
            Ok(Gate {
                peephole: peephole.and_then(given),
                bias: given(11 + index),
                normalization: given(17 + index),
                ..Gate::plain(weights, index, 4 + index)?
            })
        };
        Ok(Self {
            admit: given(0).map(|_| gate(0, Some(8))).transpose()?,
            forget: gate(1, Some(9))?,
            candidate: gate(2, None)?,
            emit: gate(3, Some(10))?,
            projection: optional(weights, 15).map(Dense::new).transpose()?,
            projection_bias: given(16),
            activation,
            cell_clip,
            projection_clip,
        })
    }

    fn step(&self, input: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let sigmoid = Activation(Some(Unary::Logistic));
        let kept = self.forget.apply(input, states, sigmoid)?;
        let admitted = match &self.admit {
            Some(gate) => gate.apply(input, states, sigmoid)?,
            None => Sub.of(&Tensor::scalar(1f32), &kept)?,
        };
        let new = Mul.of(&admitted, &self.candidate.apply(input, states, self.activation)?)?;
        let cell = clipped(Add.of(&Mul.of(&kept, &states[1])?, &new)?, self.cell_clip)?;
        let emitted = self.emit.apply(input, &[states[0].clone(), cell.clone()], sigmoid)?;
        let mut output = Mul.of(&emitted, &self.activation.apply(cell.clone())?)?;
        if let Some(projection) = &self.projection {
            let projected = biased(projection.apply(&output)?, self.projection_bias.as_ref())?;
            output = clipped(projected, self.projection_clip)?;
        }
        Ok(vec![output, cell])
    }
}
