//! Putting a checkpoint's tensors into the places that its family has for them.

use std::path::Path;

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::Tensor;

use super::families::{self, Design, LayerDesign};
use super::{Attention, Decoder, Heads, Layer, Linear, Norm};
use crate::checkpoint::{Checkpoint, EMBEDDING, HEAD, Settings};

/// Each token takes time in proportion to the context, however little of it is filled.
const DEFAULT_CONTEXT: usize = 4096;

/// The model in `folder`, with `adapter` merged into it, for texts of up to `context` tokens.
pub fn load(folder: &Path, adapter: Option<&Path>, context: Option<usize>) -> Result<Decoder> {
    let mut checkpoint = Checkpoint::open(folder)?;
    let (family, design) = families::design(&checkpoint.config)?;
    let (context, notes) = choose_context(&design, context)?;
    checkpoint.load_tensors(folder)?;
    if design.is_tied {
        checkpoint.tie_embeddings();
    }
    if let Some(adapter) = adapter {
        checkpoint.merge_adapter(adapter)?;
    }

    let mut loader = Loader::new(checkpoint, &design, context)?;
    // Fine-tuning may add tokens, and an adapter then brings a longer table.
    let stated = loader.checkpoint.config.require("vocab_size", Settings::size)?;
    let vocabulary = loader.checkpoint.rows_of(EMBEDDING).filter(|&rows| adapter.is_some() && rows > 0);
    let table_shape = [vocabulary.unwrap_or(stated), loader.hidden];
    let embedding = loader.checkpoint.take_matrix(EMBEDDING, table_shape)?;
    let layers = design.layers.iter().enumerate().map(|(index, layer)| loader.layer(index, layer));
    let layers = layers.collect::<Result<_>>()?;
    let final_norm = loader.norm("norm", loader.hidden)?;
    let head = loader.checkpoint.take_matrix(HEAD, table_shape)?;
    let head = Linear { weights: if head.equals(&embedding) { embedding.clone() } else { head }, bias: None };
    let embedding_scale = if design.scales_embeddings { (loader.hidden as f32).sqrt() } else { 1.0 };
    loader.checkpoint.finish()?;
    Ok(Decoder { family, embedding, embedding_scale, layers, final_norm, head, context, notes })
}

fn choose_context(design: &Design, asked: Option<usize>) -> Result<(usize, Vec<String>)> {
    let (mut longest, mut switch_point) = (design.max_positions, None);
    for rope in design.layers.iter().filter_map(|layer| layer.rope.as_ref()) {
        longest = longest.max(rope.max_positions(design.max_positions)?);
        switch_point = rope.switch_point(design.max_positions);
    }
    let context = asked.unwrap_or(DEFAULT_CONTEXT.min(switch_point.unwrap_or(longest)));
    if context > longest {
        return Err(error!(
            "the model was made for at most {longest} tokens, so it cannot have a context of {context}"
        )
        .help(format!("give `--context {longest}` or less")));
    }
    let note = switch_point.filter(|&point| context > point).map(|point| {
        format!(
            "with a context above {point}, every text gets the position encoding that transformers keeps for texts \
             longer than that"
        )
    });
    Ok((context, note.into_iter().collect()))
}

struct Loader<'a> {
    checkpoint: Checkpoint,
    design: &'a Design,
    context: usize,
    hidden: usize,
    /// The width inside an MLP.
    inner: usize,
    heads: Heads,
}

impl<'a> Loader<'a> {
    fn new(checkpoint: Checkpoint, design: &'a Design, context: usize) -> Result<Self> {
        let size = |key| checkpoint.config.require(key, Settings::size);
        let (hidden, inner, query) =
            (size("hidden_size")?, size("intermediate_size")?, size("num_attention_heads")?);
        let key_value = design.key_value_heads.unwrap_or(query);
        ensure!(
            query.is_multiple_of(key_value),
            "`num_attention_heads` is {query}, which is no multiple of `num_key_value_heads`, {key_value}"
        );
        let heads = Heads { query, key_value, size: design.head_size.unwrap_or(hidden / query) };
        ensure!(heads.size > 0, "`num_attention_heads` is above `hidden_size`");
        Ok(Self { checkpoint, design, context, hidden, inner, heads })
    }

    fn layer(&mut self, index: usize, own: &LayerDesign) -> Result<Layer> {
        let (design, hidden, inner, heads) = (self.design, self.hidden, self.inner, self.heads);
        let name = format!("layers.{index}");
        let (attention, mlp) = (format!("{name}.self_attn"), format!("{name}.mlp"));
        let (query_width, key_width) = (heads.query * heads.size, heads.key_value * heads.size);

        let parts = [("q_proj", query_width), ("k_proj", key_width), ("v_proj", key_width)];
        let [query, key, value] =
            self.projections(&attention, "qkv_proj", parts, design.biases.attention_inputs)?;
        let output = self.linear(
            &format!("{attention}.o_proj"),
            [hidden, query_width],
            design.biases.attention_output,
        )?;
        let parts = [("gate_proj", inner), ("up_proj", inner)];
        let [gate, up] = self.projections(&mlp, "gate_up_proj", parts, design.biases.mlp)?;
        let down = self.linear(&format!("{mlp}.down_proj"), [hidden, inner], design.biases.mlp)?;

        let mut norm = |part: &str| self.norm(&format!("{name}.{part}"), hidden);
        let attention_norm = norm("input_layernorm")?;
        let post_attention = norm("post_attention_layernorm")?;
        let (mlp_norm, result_norms) = match design.has_result_norms {
            true => (
                norm("pre_feedforward_layernorm")?,
                Some([post_attention, norm("post_feedforward_layernorm")?]),
            ),
            false => (post_attention, None),
        };
        let (attention, activation) = (self.attention(&attention, own)?, design.activation);
        Ok(Layer {
            name,
            attention_norm,
            query,
            key,
            value,
            attention,
            output,
            mlp_norm,
            gate,
            up,
            activation,
            down,
            result_norms,
        })
    }

    fn attention(&mut self, name: &str, own: &LayerDesign) -> Result<Attention> {
        let (design, heads, context) = (self.design, self.heads, self.context);
        let mut norm = |part: &str| self.norm(&format!("{name}.{part}"), heads.size);
        let head_norms = if design.has_head_norms { Some([norm("q_norm")?, norm("k_norm")?]) } else { None };
        let rope = own.rope.as_ref().map(|rope| rope.resolve(heads.size, design.max_positions, context));
        Ok(Attention {
            heads,
            head_norms,
            rope: rope.transpose()?,
            window: own.window.filter(|&window| window < context),
            scale: design.score_divisor.unwrap_or(heads.size as f64).powf(-0.5),
        })
    }

    /// The linear layers that read the hidden state, with their names and widths in `parts`.
    fn projections<const N: usize>(
        &mut self,
        scope: &str,
        joined_name: &str,
        parts: [(&str, usize); N],
        has_bias: bool,
    ) -> Result<[Linear; N]> {
        let mut linears = Vec::new();
        if self.design.joins_projections {
            let shape = [parts.iter().map(|(_, width)| width).sum(), self.hidden];
            let joined = self.checkpoint.take_matrix(&format!("{scope}.{joined_name}.weight"), shape)?;
            let mut start = 0;
            for (part, width) in parts {
                let weights = joined.part(&format!("{scope}.{part}"), start..start + width);
                linears.push(Linear { weights, bias: None });
                start += width;
            }
        } else {
            for (part, width) in parts {
                linears.push(self.linear(&format!("{scope}.{part}"), [width, self.hidden], has_bias)?);
            }
        }
        Ok(linears.try_into().ok().expect("there is one for each part"))
    }

    fn linear(&mut self, name: &str, shape: [usize; 2], has_bias: bool) -> Result<Linear> {
        let weights = self.checkpoint.take_matrix(&format!("{name}.weight"), shape)?;
        let bias = has_bias.then(|| self.checkpoint.take_vector(&format!("{name}.bias"), shape[0]));
        Ok(Linear { weights, bias: bias.transpose()?.map(Tensor::vector) })
    }

    fn norm(&mut self, name: &str, len: usize) -> Result<Norm> {
        let mut gain = self.checkpoint.take_vector(&format!("{name}.weight"), len)?;
        gain.iter_mut().for_each(|gain| *gain += self.design.gain_offset);
        Ok(Norm { gain: Tensor::vector(gain), epsilon: self.design.epsilon as f32 })
    }
}
