//! The graph that LiteRT-LM runs: `prefill_N` fills the cache from N tokens at once, and `decode` predicts the next.

pub(crate) mod attention;
pub(crate) mod blocks;
mod constants;

use std::cell::RefCell;

use litesmith_ir::rewrite::{Match, Naming};
use litesmith_ir::{Attr, Attrs, Endpoint, Location, Module, Result, Signature, Type, attrs, ensure, error};
use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::{Bytes, DType, Tensor};
use litesmith_tfl::ops as tfl;

use self::attention::{Cache, Positions, cache_shape};
use self::blocks::{add_function, gated, rms_norm, unbuilt};
use crate::checkpoint::{Matrix, Rows};
use crate::model::{Activation, Arithmetic, Attention, Decoder, Linear, Norm};
use crate::weights::{Stored, Weights};

pub const DECODE: &str = "decode";
pub const TOKENS: &str = "tokens";
pub const POSITIONS: &str = "input_pos";
pub const MASK: &str = "mask";
pub const LOGITS: &str = "logits";
pub const CACHE_PREFIX: &str = "kv_cache_";

/// The runtime covers a prompt with the longest that fit, and pads the last. The shortest is also the room that
/// must be left in the context for another turn.
const DEFAULT_PREFILLS: [usize; 3] = [32, 128, 512];
/// Each costs time and memory when the model loads.
const MAX_PREFILLS: usize = 16;
/// LiteRT-LM takes a prime length from this one on for a placeholder, and rewrites the graph around it.
const FIRST_PLACEHOLDER: usize = 11;
/// GPUs compute it in one kernel, without the overflow that its squares cause in float16.
const RMS_NORM: &str = "odml.rms_norm";

/// The lengths of the prefill signatures, in order.
pub fn prefill_lengths(asked: &[usize], context: usize) -> Result<Vec<usize>> {
    let mut lengths = asked.to_vec();
    if lengths.is_empty() {
        lengths.extend(DEFAULT_PREFILLS.into_iter().filter(|&len| 2 * len <= context));
    }
    if lengths.is_empty() {
        lengths.push((context / 4).next_power_of_two());
    }
    lengths.sort_unstable();
    lengths.dedup();
    ensure!(lengths.len() <= MAX_PREFILLS, "`--prefill` takes at most {MAX_PREFILLS} lengths");
    for &len in &lengths {
        ensure!(
            (1..=context).contains(&len),
            "`--prefill {len}` must be from 1 to the context, which is {context}"
        );
    }
    let is_prime = |&len: &usize| (2..=len.isqrt()).all(|divisor| !len.is_multiple_of(divisor));
    if let Some(prime) =
        lengths.iter().copied().chain([context]).filter(|&len| len >= FIRST_PLACEHOLDER).find(is_prime)
    {
        return Err(error!(
            "LiteRT-LM gives lengths that are prime numbers, as {prime} is, a special meaning"
        )
        .help(format!("use {}", prime - 1)));
    }
    Ok(lengths)
}

pub fn build(decoder: &Decoder, weights: &Weights, prefills: &[usize]) -> Result<Module> {
    let mut module = Module::new();
    let norms = RefCell::default();
    for &tokens in prefills {
        add_signature(&mut module, decoder, weights, &norms, Call::Prefill(tokens))?;
    }
    add_signature(&mut module, decoder, weights, &norms, Call::Decode)?;
    for (index, (ty, epsilon)) in norms.take().into_iter().enumerate() {
        let gain = ty.with_shape(ty.shape().map_or(&[], |shape| &shape[shape.len() - 1..]));
        add_function(&mut module, &norm_function(index), &[ty, gain], |inputs| {
            Ok(vec![rms_norm(inputs[0], inputs[1], epsilon)?])
        })?;
    }
    Ok(module)
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Prefill(usize),
    Decode,
}

/// The input type and the epsilon of each function that stands in for [`RMS_NORM`] where no kernel takes it.
type Norms = RefCell<Vec<(Type, f32)>>;

fn norm_function(index: usize) -> String {
    format!("{RMS_NORM}.{index}")
}

fn add_signature(
    module: &mut Module,
    decoder: &Decoder,
    weights: &Weights,
    norms: &Norms,
    call: Call,
) -> Result<()> {
    let (key, tokens) = match call {
        Call::Prefill(tokens) => (format!("prefill_{tokens}"), tokens),
        Call::Decode => (DECODE.to_owned(), 1),
    };
    let mut caches = Vec::new();
    for (index, layer) in decoder.layers.iter().enumerate() {
        let ty = Type::static_tensor(DType::F32, &cache_shape(layer.attention.heads, decoder.context));
        caches.extend(["k", "v"].map(|kind| (format!("{CACHE_PREFIX}{kind}_{index}"), ty)));
    }
    let mut inputs = vec![
        (TOKENS.to_owned(), Type::static_tensor(DType::I32, &[1, tokens])),
        (POSITIONS.to_owned(), Type::static_tensor(DType::I32, &[tokens])),
        (MASK.to_owned(), Type::static_tensor(DType::F32, &[1, 1, tokens, decoder.context])),
    ];
    inputs.extend(caches.iter().cloned());
    let mut outputs = caches;
    if call == Call::Decode {
        outputs.push((LOGITS.to_owned(), Type::static_tensor(DType::F32, &[1, 1, decoder.vocabulary()])));
    }

    let types: Vec<Type> = inputs.iter().map(|(_, ty)| *ty).collect();
    let function = add_function(module, &key, &types, |arguments| {
        let (&[tokens, positions, mask], caches) = arguments.split_first_chunk().expect("these come first");
        let positions = Positions::new(positions, mask)?;
        let mut ops =
            Ops { weights, norms, positions, old_caches: caches.as_chunks().0, new_caches: Vec::new() };
        let mut stream = ops.embed(tokens, decoder)?;
        for layer in &decoder.layers {
            name_ops(stream, &layer.name);
            stream = layer.apply(&mut ops, stream)?;
        }
        let mut results = ops.new_caches.concat();
        if call == Call::Decode {
            results.extend(ops.project(stream, Some(&decoder.final_norm), &[&decoder.head])?);
        }
        Ok(results)
    })?;

    let endpoints = |ends: Vec<(String, Type)>, side: &str| {
        let endpoint =
            |(name, ty)| Endpoint { tensor: Some(format!("{key}_{name}{side}")), key: Some(name), ty };
        ends.into_iter().map(endpoint).collect()
    };
    let (inputs, outputs) = (endpoints(inputs, ""), endpoints(outputs, "_output"));
    Signature { function, key: Some(key), aliases: Vec::new(), inputs, outputs }.write(module);
    Ok(())
}

/// Gives the ops that are built from here on their layer's name.
fn name_ops(beside: Term, name: &str) {
    beside.e.with_ir(|ir| ir.naming = Naming::At(Location::name(name)));
}

/// Builds the ops of one signature.
struct Ops<'a, 'e> {
    weights: &'a Weights,
    norms: &'a Norms,
    positions: Positions<'e>,
    /// One for each layer.
    old_caches: &'a [Cache<'e>],
    /// One for each layer that has been built.
    new_caches: Vec<Cache<'e>>,
}

impl<'e> Ops<'_, 'e> {
    fn stored(&self, matrix: &Matrix) -> &Stored {
        &self.weights.matrices[&matrix.name]
    }

    fn embed(&self, tokens: Term<'e>, decoder: &Decoder) -> Match<Term<'e>> {
        name_ops(tokens, &decoder.embedding.name);
        let (e, tokens) = (tokens.e, tokens.flatten()?);
        let ty = Type::tensor(DType::F32, &[tokens.len(0)?, decoder.embedding.shape()[1] as i64]);
        let rows = e.with_ir(|ir| {
            let table = constants::constant(ir, self.stored(&decoder.embedding))?;
            ir.build_as(&tfl::EMBEDDING_LOOKUP, &[tokens.value, table], Attrs::new(), ty)
        })?;
        let rows = e.term(rows)?.with_rank(3)?;
        Ok(self.weights.embedding_factors(decoder).map_or(rows, |factors| rows * vector(rows, factors)))
    }

    fn scaled_input(&self, x: Term<'e>, norm: Option<&Norm>, factors: Option<&[f32]>) -> Match<Term<'e>> {
        match (norm, factors) {
            (None, None) => Ok(x),
            (None, Some(factors)) => Ok(x * vector(x, factors.to_vec())),
            (Some(norm), None) => composite_norm(self.norms, x, norm),
            (Some(Norm { gain, epsilon }), Some(factors)) => {
                let gain =
                    gain.values::<f32>()?.iter().zip(factors).map(|(gain, factor)| gain * factor).collect();
                composite_norm(self.norms, x, &Norm { gain: Tensor::vector(gain), epsilon: *epsilon })
            }
        }
    }

    fn linear(&self, x: Term<'e>, linear: &Linear) -> Match<Term<'e>> {
        name_ops(x, &linear.weights.name);
        let stored = self.stored(&linear.weights);
        let ty = Type::tensor(DType::F32, &[1, x.len(1)?, linear.weights.shape()[0] as i64]);
        let rounds_input = matches!(stored, Stored::Rounded(_));
        x.e.term(x.e.with_ir(|ir| {
            let weights = constants::constant(ir, stored)?;
            let bias = match &linear.bias {
                Some(bias) => ir.make_constant(bias.clone()),
                None => tfl::no_value(ir),
            };
            let attrs = attrs!["keep_num_dims" => true, "asymmetric_quantize_inputs" => rounds_input];
            ir.build_as(&tfl::FULLY_CONNECTED, &[x.value, weights, bias], attrs, ty)
        })?)
    }
}

fn vector(beside: Term, values: Vec<f32>) -> Term {
    beside.e.constant(Tensor::new(&[values.len()], values))
}

fn composite_norm<'e>(norms: &Norms, x: Term<'e>, norm: &Norm) -> Match<Term<'e>> {
    let (mut norms, kind) = (norms.borrow_mut(), (x.ty(), norm.epsilon));
    let index = norms.iter().position(|&own| own == kind).unwrap_or_else(|| {
        norms.push(kind);
        norms.len() - 1
    });
    let settings = litesmith_tfl::flexbuffer_options([("epsilon", &Attr::from(norm.epsilon))])?;
    let attrs = attrs![
        "name" => RMS_NORM,
        "decomposition" => Attr::symbol(&norm_function(index)),
        "composite_attributes" => Attr::Str(Bytes::from(settings)),
    ];
    let gain = x.e.constant(Match::Ok(norm.gain.clone()));
    x.e.build_as(&tfl::STABLEHLO_COMPOSITE, &[x, gain], attrs, x.ty())
}

impl<'e> Arithmetic for Ops<'_, 'e> {
    type Value = Term<'e>;

    fn normalize(&mut self, x: Term<'e>, norm: &Norm) -> Result<Term<'e>> {
        composite_norm(self.norms, x, norm).map_err(unbuilt)
    }

    fn project(&mut self, x: Term<'e>, norm: Option<&Norm>, linears: &[&Linear]) -> Result<Vec<Term<'e>>> {
        let factors = self.weights.input_factors(&linears[0].weights);
        let x = self.scaled_input(x, norm, factors).map_err(unbuilt)?;
        linears.iter().map(|linear| self.linear(x, linear).map_err(unbuilt)).collect()
    }

    fn attend(&mut self, inputs: Vec<Term<'e>>, attention: &Attention) -> Result<Term<'e>> {
        let (inputs, cache) = ([inputs[0], inputs[1], inputs[2]], self.old_caches[self.new_caches.len()]);
        let normalize = |x, norm: &Norm| composite_norm(self.norms, x, norm);
        let (result, cache) = self.positions.attend(attention, inputs, cache, normalize).map_err(unbuilt)?;
        self.new_caches.push(cache);
        Ok(result)
    }

    fn gate(&mut self, inputs: Vec<Term<'e>>, activation: Activation) -> Result<Term<'e>> {
        gated(inputs[0], inputs[1], activation).map_err(unbuilt)
    }

    fn add(&mut self, stream: Term<'e>, branch: Term<'e>) -> Result<Term<'e>> {
        Ok(stream + branch)
    }
}
