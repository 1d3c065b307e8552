//! Attention that keeps a matrix for each head in place of all past keys and values.

use super::attention::{join_heads, split_heads};
use super::prelude::*;
use super::repeat::{Loop, Turn};

pub static OPERATORS: &[Operator] = &[many("LinearAttention", linear_attention)];

/// `x`, with each head along its second axis repeated so that there are `heads`.
fn repeated(x: Term, heads: i64) -> Match<Term> {
    let own = x.len(1)?;
    require(own > 0 && heads % own == 0, "its heads do not divide into groups")?;
    if own == heads { Ok(x) } else { x.gather(1, x.e.count(Size::Known(heads), 0, 1)? / (heads / own), 0) }
}

fn linear_attention<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let (query_heads, key_heads) = (n.count("q_num_heads", None)?, n.count("kv_num_heads", None)?);
    let heads = if n.int("v_num_heads", 0)? == 0 { key_heads } else { n.count("v_num_heads", None)? };
    let rule = match (n.has(4), n.has(5)) {
        (false, false) => "linear",
        (true, false) => "gated",
        (false, true) => "delta",
        (true, true) => "gated_delta",
    };
    require(n.text("update_rule", "gated_delta")? == rule, "its inputs do not suit its update rule")?;
    let query = repeated(split_heads(n.x()?, query_heads)?, query_heads.max(heads))?;
    let (key, value) =
        (repeated(split_heads(n.term(1)?, key_heads)?, heads)?, split_heads(n.term(2)?, heads)?);
    let decay = n.optional(4)?.map(|logarithms| split_heads(logarithms.exp(), heads)).transpose()?;
    let rate = n.optional(5)?.map(|rate| split_heads(rate, rate.len(2)?)).transpose()?;
    let ([batch, _, steps, depth], width) = (dims_of(key)?, value.dim(3)?);
    let blank = || n.e.number(DType::F32, 0.0).broadcast(&[batch, Size::Known(heads), depth, width]);
    let first_state = n.optional(3)?.map_or_else(blank, Ok)?;
    let scale = Some(n.float("scale", 0.0)?)
        .filter(|&scale| scale != 0.0)
        .unwrap_or((key.len(3)? as f64).sqrt().recip());

    let step = |turn: Term<'e>, states: &[Term<'e>]| {
        let column = |sequence: Term<'e>| sequence.gather(2, turn, 0)?.with_axis(3);
        let row = |sequence: Term<'e>| sequence.gather(2, turn, 0)?.with_axis(2);
        let read = |state: Term<'e>, by: Term<'e>| (state * by).reduce_over(&tfl::SUM, &[2], true);
        let state = decay.map_or(Ok(states[0]), |decay| column(decay).map(|decay| states[0] * decay))?;
        let (key, mut written) = (column(key)?, row(value)?);
        if let Some(rate) = rate {
            written = (written - read(state, key)?) * row(rate)?;
        }
        let state = state + key * written;
        let output = read(repeated(state, query.len(1)?)?, column(query)?)?.without_axes(&[2])?;
        Ok(Turn {
            goes_on: None,
            states: vec![state],
            rows: if n.wants(2) { vec![output, state] } else { vec![output] },
        })
    };
    let results = Loop { e: n.e, limit: Some(steps), starts: None, states: vec![first_state] }.run(&step)?;
    let mut outputs = vec![join_heads(results[1].move_axis(0, 2)?)? * scale, results[0]];
    outputs.extend(results.get(2).map(|states| states.move_axis(0, 1)).transpose()?);
    Ok(outputs)
}
