//! Attention over a cache of earlier keys and values.

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, attrs};
use litesmith_lower::toolkit::activation::softmax;
use litesmith_lower::toolkit::term::{Term, sizes};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use crate::model::{Attention, Heads, Norm, Rope};

/// Added to a score, this takes its weight to zero, and leaves room in a GPU's float16.
pub(crate) const HIDDEN: f32 = -45_000.0;

/// The keys, and the values.
pub(crate) type Cache<'e> = [Term<'e>; 2];

/// That of the keys, and that of the values. With values in this order, XNNPACK decodes a tenth faster than with
/// tokens last.
pub(crate) fn cache_shape(heads: Heads, context: usize) -> [usize; 4] {
    [1, heads.key_value, context, heads.size]
}

/// Where the tokens of one call stand. It builds once what the layers share.
pub(crate) struct Positions<'e> {
    /// `[tokens]`. They follow each other; padding comes last.
    positions: Term<'e>,
    /// `[1, 1, tokens, context]`: zero for what a token sees, and far below it for the rest.
    mask: Term<'e>,
    /// Where the tokens go in a cache.
    start: Term<'e>,
    rotations: Vec<(Rope, Rotation<'e>)>,
    masks: Vec<(Option<usize>, Term<'e>)>,
}

/// Both are `[1, tokens, 1, features]`.
#[derive(Clone, Copy)]
struct Rotation<'e> {
    cosines: Term<'e>,
    /// Negative for the first of each pair.
    sines: Term<'e>,
}

impl<'e> Positions<'e> {
    pub fn new(positions: Term<'e>, mask: Term<'e>) -> Match<Self> {
        let e = positions.e;
        let start = e.concat(&[e.list(&[0, 0]), part(positions, 0, 0, 1)?, e.list(&[0])], 0)?;
        Ok(Self { positions, mask, start, rotations: Vec::new(), masks: Vec::new() })
    }

    /// The inputs and the result are `[1, tokens, features]`. Returns the cache with these tokens in it, too.
    pub fn attend(
        &mut self,
        attention: &Attention,
        [query, key, value]: [Term<'e>; 3],
        cache: Cache<'e>,
        normalize: impl Fn(Term<'e>, &Norm) -> Match<Term<'e>>,
    ) -> Match<(Term<'e>, Cache<'e>)> {
        let (heads, tokens) = (attention.heads, self.positions.len(0)?);
        let (size, shared) = (heads.size as i64, heads.key_value as i64);
        let in_heads = |x: Term<'e>, count: usize| x.reshape(&sizes(&[1, tokens, count as i64, size]));
        let (mut query, mut key) = (in_heads(query, heads.query)?, in_heads(key, heads.key_value)?);
        if let Some([for_query, for_key]) = &attention.head_norms {
            (query, key) = (normalize(query, for_query)?, normalize(key, for_key)?);
        }
        if let Some(rope) = &attention.rope {
            (query, key) = (self.rotate(query, rope)?, self.rotate(key, rope)?);
        }
        let keys = self.store(cache[0], key)?;
        let values = self.store(cache[1], in_heads(value, heads.key_value)?)?;

        // The heads that share their keys become the rows of one product, so the cache is never repeated.
        let group = (heads.query / heads.key_value) as i64;
        let query = reorder(query * attention.scale, [0, 2, 1, 3])?.reshape(&sizes(&[
            1,
            shared,
            group * tokens,
            size,
        ]))?;
        let scores = scores(query, keys, tokens)? + self.mask(attention.window, group)?;
        let mixed = product(softmax(scores, 3)?, values, false)?;
        let mixed = reorder(mixed.reshape(&sizes(&[1, shared * group, tokens, size]))?, [0, 2, 1, 3])?;
        Ok((mixed.reshape(&sizes(&[1, tokens, shared * group * size]))?, [keys, values]))
    }

    fn store(&self, cache: Term<'e>, new: Term<'e>) -> Match<Term<'e>> {
        new.e.build(
            &tfl::DYNAMIC_UPDATE_SLICE,
            &[cache, reorder(new, [0, 2, 1, 3])?, self.start],
            Attrs::new(),
        )
    }

    fn rotate(&mut self, x: Term<'e>, rope: &Rope) -> Match<Term<'e>> {
        let (pairs, size) = (rope.frequencies.len() as i64, x.len(3)?);
        let Rotation { cosines, sines } = self.rotation(rope, size as usize)?;
        let mut partners = vec![part(x, 3, pairs, pairs)?, part(x, 3, 0, pairs)?];
        if size > 2 * pairs {
            partners.push(part(x, 3, 2 * pairs, size - 2 * pairs)?);
        }
        Ok(x * cosines + x.e.concat(&partners, 3)? * sines)
    }

    fn rotation(&mut self, rope: &Rope, size: usize) -> Match<Rotation<'e>> {
        if let Some(&(_, rotation)) = self.rotations.iter().find(|(own, _)| own == rope) {
            return Ok(rotation);
        }
        let e = self.positions.e;
        let vector = |mut values: Vec<f32>, rest: f32| {
            values.resize(size, rest);
            e.constant(Tensor::new(&[size], values))
        };
        let backward = rope.frequencies.iter().map(|frequency| -frequency);
        let frequencies = vector(backward.chain(rope.frequencies.iter().copied()).collect(), 0.0);
        let angles = self.positions.cast(DType::F32).spread(&[1], 4)? * frequencies;
        let mut rotation = Rotation { cosines: angles.cos(), sines: angles.sin() };
        if rope.amplitude != 1.0 {
            let amplitudes = vector(vec![rope.amplitude; 2 * rope.frequencies.len()], 1.0);
            rotation =
                Rotation { cosines: rotation.cosines * amplitudes, sines: rotation.sines * amplitudes };
        }
        self.rotations.push((rope.clone(), rotation));
        Ok(rotation)
    }

    /// The mask for scores of which `group` heads lie one after another. All layers have the same heads.
    fn mask(&mut self, window: Option<usize>, group: i64) -> Match<Term<'e>> {
        if let Some(&(_, mask)) = self.masks.iter().find(|(own, _)| *own == window) {
            return Ok(mask);
        }
        let (e, mut mask) = (self.mask.e, self.mask);
        if let Some(window) = window {
            let last_seers: Vec<i64> = (0..mask.len(3)?).map(|key| key + window as i64 - 1).collect();
            let is_too_old = self.positions.spread(&[2], 4)?.gt(e.list(&last_seers));
            // A sum of two masks could overflow.
            mask = mask.min(is_too_old.cast(DType::F32) * f64::from(HIDDEN));
        }
        if mask.len(2)? > 1 {
            mask = e.concat(&vec![mask; group as usize], 2)?;
        }
        self.masks.push((window, mask));
        Ok(mask)
    }
}

/// `len` elements of `axis`. XNNPACK takes a slice in this form in every release.
fn part(x: Term, axis: usize, start: i64, len: i64) -> Match<Term> {
    let mut lengths = x.shape()?.to_vec();
    if lengths[axis] == len {
        return Ok(x);
    }
    let mut starts = vec![0; lengths.len()];
    (starts[axis], lengths[axis]) = (start, len);
    x.e.build(&tfl::SLICE, &[x, x.e.list(&starts), x.e.list(&lengths)], Attrs::new())
}

/// A transpose, or a reshape where only axes of size 1 move, as for a single token.
fn reorder(x: Term, order: [usize; 4]) -> Match<Term> {
    let shape = x.shape()?;
    if order.iter().filter(|&&axis| shape[axis] > 1).is_sorted() {
        return x.reshape(&sizes(&order.map(|axis| shape[axis])));
    }
    x.transpose(&order)
}

/// XNNPACK repacks the right side of a product in every call. For one token, that costs more than the product.
fn scores<'e>(query: Term<'e>, keys: Term<'e>, tokens: i64) -> Match<Term<'e>> {
    if tokens == 1 { reorder(product(keys, query, true)?, [0, 1, 3, 2]) } else { product(query, keys, true) }
}

fn product<'e>(left: Term<'e>, right: Term<'e>, transposes_right: bool) -> Match<Term<'e>> {
    let attrs = attrs!["adj_x" => false, "adj_y" => transposes_right, "asymmetric_quantize_inputs" => false];
    left.e.build(&tfl::BATCH_MATMUL, &[left, right], attrs)
}
