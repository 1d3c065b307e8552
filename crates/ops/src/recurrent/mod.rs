//! LiteRT's recurrent layers, with its order of operands. After its outputs, each gives its new states.

mod cells;
mod integer_lstm;
mod svdf;

pub use cells::Cell;
use cells::Step;
pub use integer_lstm::IntegerLstm;
use litesmith_ir::{Dim, Fact, Meaning, Result, ensure};
use litesmith_tensor::{DType, Tensor};
pub use svdf::Svdf;

use crate::movement::data;
use crate::numeric::support::apply;
use crate::{Activation, BinaryFn, FullyConnected};

/// A cell run over a sequence, or for one step if the input is a matrix.
pub struct Recurrent {
    pub cell: Cell,
    pub activation: Activation,
    pub time_major: bool,
    pub directions: Directions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Directions {
    One,
    /// Whether the two outputs are joined along their last axis.
    Both {
        merged: bool,
    },
}

impl Recurrent {
    /// For each direction, where its weights and its states are among the operands.
    fn layouts(&self) -> Vec<(Vec<usize>, Vec<usize>)> {
        let list = |range: std::ops::Range<usize>| range.collect::<Vec<_>>();
        match (self.cell, self.directions) {
            (Cell::Simple, Directions::One) => vec![(list(1..4), vec![4])],
            (Cell::Simple, _) => vec![(list(1..4), vec![4]), (list(5..8), vec![8])],
            (_, Directions::One) => vec![((1..18).chain(20..24).collect(), vec![18, 19])],
            _ => vec![(list(1..18), vec![35, 36]), (list(18..35), vec![37, 38])],
        }
    }

    /// A state of fixed size does not follow a change of the batch, and LiteRT then refuses to load the model.
    fn check_state(&self, input: &Fact, state: &Fact, width: Dim) -> Result<()> {
        let batch = input.dim(usize::from(self.time_major && input.rank() != Some(2)));
        let held = state.dims().map(Dim::product).and_then(Dim::known);
        if let (Some(batch), Some(width), Some(held)) = (batch.known(), width.known(), held) {
            ensure!(
                batch.checked_mul(width) == Some(held),
                "its state has {held} values, but needs {width} for each of a batch of {batch}"
            );
        }
        Ok(())
    }

    fn run(
        &self,
        input: &Tensor,
        step: &Step,
        states: &mut Vec<Tensor>,
        is_backward: bool,
    ) -> Result<Tensor> {
        let &[outer, inner, features] = input.shape() else {
            *states = step(input, states)?;
            return Ok(states[0].clone());
        };
        let (axis, steps, batch) = if self.time_major { (0, outer, inner) } else { (1, inner, outer) };
        ensure!(steps > 0 && batch > 0, "the sequence {input} is empty");
        for state in states.iter_mut() {
            *state = state.reshaped(&[batch, state.len() / batch])?;
        }
        let mut outputs = vec![Tensor::absent(); steps];
        for turn in 0..steps {
            let time = if is_backward { steps - 1 - turn } else { turn };
            *states = step(&data::slice_axis(input, axis, time, 1)?.reshaped(&[batch, features])?, states)?;
            let mut shape = states[0].shape().to_vec();
            shape.insert(axis, 1);
            outputs[time] = states[0].reshaped(&shape)?;
        }
        data::concat(&outputs, axis)
    }
}

impl Meaning for Recurrent {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let layouts = self.layouts();
        let width = |(weights, states): &(Vec<usize>, Vec<usize>)| {
            let (recurrent, state) = (&inputs[weights[self.cell.recurrent_weights()]], &inputs[states[0]]);
            if recurrent.rank() == Some(2) { recurrent.dim(1) } else { state.dim(1) }
        };
        let mut widths: Vec<Dim> = layouts.iter().map(width).collect();
        for ((_, states), &width) in layouts.iter().zip(&widths) {
            self.check_state(&inputs[0], &inputs[states[0]], width)?;
        }
        if self.directions == (Directions::Both { merged: true }) {
            widths = vec![widths[0] + widths[1]];
        }
        let output = |width| {
            let leading = inputs[0].dims().and_then(<[Dim]>::split_last);
            Fact::shaped(
                DType::F32,
                leading.map(|(_, leading)| leading.iter().copied().chain([width]).collect()),
            )
        };
        let states =
            layouts.iter().flat_map(|(_, states)| states).map(|&state| inputs[state].like(DType::F32));
        Ok(widths.into_iter().map(output).chain(states).collect())
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (layouts, mut outputs, mut new_states) = (self.layouts(), Vec::new(), Vec::new());
        if let [_, (_, last_states)] = &layouts[..] {
            let auxiliary = &inputs[last_states[last_states.len() - 1] + 1];
            ensure!(auxiliary.is_absent(), "litesmith cannot compute a layer with an auxiliary input");
        }
        for (direction, (weights, states)) in layouts.iter().enumerate() {
            let pick =
                |indices: &[usize]| indices.iter().map(|&index| inputs[index].clone()).collect::<Vec<_>>();
            let mut states = pick(states);
            let step = self.cell.prepare(&pick(weights), self.activation)?;
            outputs.push(self.run(&inputs[0], &step, &mut states, direction == 1)?);
            new_states.extend(states);
        }
        if self.directions == (Directions::Both { merged: true }) {
            outputs = vec![data::concat(&outputs, outputs[0].rank() - 1)?];
        }
        Ok([outputs, new_states].concat())
    }
}

/// A product with weights that stay the same for many steps. Weights with one axis are a diagonal.
struct Dense {
    product: FullyConnected,
    weights: Tensor,
}

impl Dense {
    fn new(weights: &Tensor) -> Result<Self> {
        let mut product = FullyConnected::default();
        product.prepare(&[None, Some(weights.clone())])?;
        Ok(Self { product, weights: weights.clone() })
    }

    fn apply(&self, input: &Tensor) -> Result<Tensor> {
        if self.weights.rank() == 1 {
            return BinaryFn::Mul.of(input, &self.weights);
        }
        apply(&self.product, &[input, &self.weights])
    }
}
