//! Running passages through a model one layer at a time. The ops between the matrices are those of the graph.

use litesmith_ir::eval::Evaluator;
use litesmith_ir::rewrite::Match;
use litesmith_ir::{Module, Result, Type};
use litesmith_kernels::quantize::scale_columns;
use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::{DType, Tensor};
use rayon::prelude::*;

use super::Progress;
use super::text::Passage;
use crate::checkpoint::Rows;
use crate::graph::attention::{HIDDEN, Positions, cache_shape};
use crate::graph::blocks::{add_function, gated, rms_norm};
use crate::model::{Activation, Arithmetic, Attention, Decoder, Linear, Norm};

/// What happens at the matrices. Each tensor is `[1, tokens, features]`, with one passage after another.
pub(super) trait Projector {
    fn project(&mut self, x: &Tensor, linears: &[&Linear]) -> Result<Vec<Tensor>>;

    /// Sees the result of the matrices since the last call, and the stream with that added.
    fn joined(&mut self, _branch: &Tensor, _stream: &Tensor) -> Result<()> {
        Ok(())
    }
}

pub(super) fn embed(passages: &[Passage], table: &impl Rows, factors: Option<&[f32]>) -> Result<Tensor> {
    let tokens = passages.concat();
    let mut values = table.gather(tokens.iter().map(|&token| token as usize));
    if let Some(factors) = factors {
        scale_columns(&mut values, factors);
    }
    Ok(Tensor::new(&[1, tokens.len(), table.shape()[1]], values)?)
}

/// The input of the head. `step` names the work for `progress`.
pub(super) fn run(
    decoder: &Decoder,
    passages: &[Passage],
    embeddings: Tensor,
    projector: &mut dyn Projector,
    (step, progress): (&'static str, &Progress),
) -> Result<Tensor> {
    let mut numbers = Numbers { lengths: passages.iter().map(Vec::len).collect(), projector };
    let mut stream = embeddings;
    for (index, layer) in decoder.layers.iter().enumerate() {
        progress(step, index, decoder.layers.len());
        stream = layer.apply(&mut numbers, stream)?;
    }
    numbers.normalize(stream, &decoder.final_norm)
}

/// `len` tokens of `x`, from `start` on.
pub(super) fn tokens_of(x: &Tensor, start: usize, len: usize) -> Result<Tensor> {
    let (width, bytes) = (x.shape()[2], x.shape()[2] * size_of::<f32>());
    let part = x.blob()?.slice(start * bytes, len * bytes).expect("it has those tokens");
    Ok(Tensor::from_blob(DType::F32, &[1, len, width], part)?)
}

fn evaluate(
    inputs: Vec<Tensor>,
    build: impl for<'e> FnOnce(&[Term<'e>]) -> Match<Term<'e>>,
) -> Result<Tensor> {
    let types: Vec<Type> =
        inputs.iter().map(|input| Type::static_tensor(input.dtype(), input.shape())).collect();
    let mut module = Module::new();
    let function = add_function(&mut module, "main", &types, |arguments| Ok(vec![build(arguments)?]))?;
    Ok(Evaluator::new(&module, function)?.run(inputs)?.remove(0))
}

fn normalized<'e>(x: Term<'e>, norm: &Norm) -> Match<Term<'e>> {
    rms_norm(x, x.e.constant(Match::Ok(norm.gain.clone())), norm.epsilon)
}

/// `inputs` are the query, the key and the value of one passage.
fn attend_within(mut inputs: Vec<Tensor>, attention: &Attention) -> Result<Tensor> {
    let len = inputs[0].shape()[1];
    inputs.push(Tensor::vector(Vec::from_iter(0..len as i32)));
    inputs.push(Tensor::build(&[1, 1, len, len], |mask: &mut [f32]| {
        for (token, row) in mask.chunks_exact_mut(len).enumerate() {
            row[..=token].fill(0.0);
            row[token + 1..].fill(HIDDEN);
        }
    })?);
    inputs.push(Tensor::full(DType::F32, &cache_shape(attention.heads, len), 0.0)?);
    evaluate(inputs, |inputs| {
        let &[query, key, value, positions, mask, empty] = inputs else { unreachable!("there are six") };
        let mut positions = Positions::new(positions, mask)?;
        Ok(positions.attend(attention, [query, key, value], [empty; 2], normalized)?.0)
    })
}

struct Numbers<'p> {
    /// Of the passages.
    lengths: Vec<usize>,
    projector: &'p mut dyn Projector,
}

impl Arithmetic for Numbers<'_> {
    type Value = Tensor;

    fn normalize(&mut self, x: Tensor, norm: &Norm) -> Result<Tensor> {
        evaluate(vec![x], |inputs| normalized(inputs[0], norm))
    }

    fn project(&mut self, mut x: Tensor, norm: Option<&Norm>, linears: &[&Linear]) -> Result<Vec<Tensor>> {
        if let Some(norm) = norm {
            x = self.normalize(x, norm)?;
        }
        self.projector.project(&x, linears)
    }

    fn attend(&mut self, inputs: Vec<Tensor>, attention: &Attention) -> Result<Tensor> {
        let lengths = &self.lengths;
        let on_passage = |index: usize| {
            let start = lengths[..index].iter().sum();
            let own = inputs.iter().map(|input| tokens_of(input, start, lengths[index]));
            attend_within(own.collect::<Result<_>>()?, attention)
        };
        let parts = (0..lengths.len()).into_par_iter().map(on_passage).collect::<Result<Vec<_>>>()?;
        let values = parts.iter().map(Tensor::values::<f32>).collect::<Result<Vec<_>, _>>()?;
        Ok(Tensor::new(inputs[0].shape(), values.concat())?)
    }

    fn gate(&mut self, inputs: Vec<Tensor>, activation: Activation) -> Result<Tensor> {
        evaluate(inputs, |inputs| gated(inputs[0], inputs[1], activation))
    }

    fn add(&mut self, stream: Tensor, branch: Tensor) -> Result<Tensor> {
        let sum = evaluate(vec![stream, branch.clone()], |inputs| Ok(inputs[0] + inputs[1]))?;
        self.projector.joined(&branch, &sum)?;
        Ok(sum)
    }
}
