//! What a checkpoint means: a decoder of like layers, in no family's terms.

mod families;
mod load;
mod rope;

use litesmith_ir::Result;
use litesmith_tensor::Tensor;
pub use load::load;
pub use rope::Rope;

use crate::checkpoint::{Matrix, Rows};

pub struct Decoder {
    /// The `model_type` of its settings.
    pub family: &'static str,
    pub embedding: Matrix,
    pub embedding_scale: f32,
    pub layers: Vec<Layer>,
    pub final_norm: Norm,
    /// Where it is tied to the embedding, it has that matrix, under the same name.
    pub head: Linear,
    /// The most tokens that the model sees at once.
    pub context: usize,
    /// What users should know about the conversion.
    pub notes: Vec<String>,
}

pub struct Layer {
    pub name: String,
    pub attention_norm: Norm,
    pub query: Linear,
    pub key: Linear,
    pub value: Linear,
    pub attention: Attention,
    pub output: Linear,
    pub mlp_norm: Norm,
    pub gate: Linear,
    pub up: Linear,
    pub activation: Activation,
    pub down: Linear,
    /// For the results of the attention and of the MLP, before they are added.
    pub result_norms: Option<[Norm; 2]>,
}

pub struct Attention {
    pub heads: Heads,
    /// For each head of the query, and of the key.
    pub head_norms: Option<[Norm; 2]>,
    pub rope: Option<Rope>,
    /// The number of latest tokens that a token sees, itself included.
    pub window: Option<usize>,
    pub scale: f64,
}

#[derive(Clone, Copy)]
pub struct Heads {
    pub query: usize,
    /// Divides the number of query heads.
    pub key_value: usize,
    pub size: usize,
}

pub struct Linear {
    pub weights: Matrix,
    pub bias: Option<Tensor>,
}

/// `gain * x / sqrt(mean(x²) + epsilon)`
#[derive(Clone)]
pub struct Norm {
    pub gain: Tensor,
    pub epsilon: f32,
}

#[derive(Clone, Copy)]
pub enum Activation {
    Silu,
    Gelu,
    GeluTanh,
}

/// What a decoder computes with: the ops of a graph, or numbers, while it is quantized.
pub trait Arithmetic {
    type Value: Clone;

    fn normalize(&mut self, x: Self::Value, norm: &Norm) -> Result<Self::Value>;

    /// Several linear layers on one input, which `norm` normalizes first.
    fn project(
        &mut self,
        x: Self::Value,
        norm: Option<&Norm>,
        linears: &[&Linear],
    ) -> Result<Vec<Self::Value>>;

    /// `inputs` are the query, the key and the value.
    fn attend(&mut self, inputs: Vec<Self::Value>, attention: &Attention) -> Result<Self::Value>;

    /// The activation of the first input, times the second.
    fn gate(&mut self, inputs: Vec<Self::Value>, activation: Activation) -> Result<Self::Value>;

    fn add(&mut self, stream: Self::Value, branch: Self::Value) -> Result<Self::Value>;
}

impl Layer {
    pub fn apply<A: Arithmetic>(&self, math: &mut A, stream: A::Value) -> Result<A::Value> {
        let [attention_result, mlp_result] = match &self.result_norms {
            Some(norms) => norms.each_ref().map(Some),
            None => [None; 2],
        };
        let heads =
            math.project(stream.clone(), Some(&self.attention_norm), &[&self.query, &self.key, &self.value])?;
        let attended = math.attend(heads, &self.attention)?;
        let stream = add_branch(math, stream, attended, &self.output, attention_result)?;

        let halves = math.project(stream.clone(), Some(&self.mlp_norm), &[&self.gate, &self.up])?;
        let gated = math.gate(halves, self.activation)?;
        add_branch(math, stream, gated, &self.down, mlp_result)
    }
}

fn add_branch<A: Arithmetic>(
    math: &mut A,
    stream: A::Value,
    x: A::Value,
    linear: &Linear,
    norm: Option<&Norm>,
) -> Result<A::Value> {
    let mut branch = math.project(x, None, &[linear])?.remove(0);
    if let Some(norm) = norm {
        branch = math.normalize(branch, norm)?;
    }
    math.add(stream, branch)
}

impl Decoder {
    pub fn is_tied(&self) -> bool {
        self.head.weights.name == self.embedding.name
    }

    pub fn vocabulary(&self) -> usize {
        self.embedding.shape()[0]
    }

    /// Each matrix once.
    pub fn matrices(&self) -> impl Iterator<Item = &Matrix> {
        let linears = self.layers.iter().flat_map(|layer| {
            [&layer.query, &layer.key, &layer.value, &layer.output, &layer.gate, &layer.up, &layer.down]
        });
        let table = (!self.is_tied()).then_some(&self.embedding);
        linears.chain([&self.head]).map(|linear| &linear.weights).chain(table)
    }
}
