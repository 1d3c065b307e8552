//! Layers that join a list of tensors, and their masks.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::dot;
use litesmith_lower::toolkit::term::Term;
use litesmith_ops::Dot;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::normalization::{EPSILON, MIN_SQUARE_SUM, to_unit_length};
use crate::call::{Call, KerasTensor, Outputs, axis_of};
use crate::operations::promoted;

fn operands<'e>(call: &Call<'_, 'e>) -> Match<Vec<Term<'e>>> {
    let terms = call.first().each(|operand| operand.term())?;
    require(!terms.is_empty(), "it has no inputs")?;
    let autocast = |term: Term<'e>| if term.dtype.is_float() { term.cast(DType::F32) } else { term };
    Ok(promoted(&Vec::from_iter(terms.into_iter().map(autocast))))
}

pub fn elementwise<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let (mut terms, masks) = (operands(call)?, call.masks());
    let rank = terms.iter().filter_map(|term| term.rank().ok()).max().unwrap_or(0);
    // An operand of a lower rank gets axes after its batch.
    for term in &mut terms {
        while (1..rank).contains(&term.rank()?) {
            *term = term.with_axis(1)?;
        }
    }
    let is_union = call.version().merges_masks_by_union();
    let present = || masks.iter().copied().flatten();
    let mask = match is_union {
        true if masks.iter().any(Option::is_none) => None,
        true => present().reduce(|a, b| a | b),
        false => present().reduce(|a, b| a & b),
    };
    let masked = || Match::Ok(Vec::from_iter(terms.iter().copied().zip(for_features(&masks, terms.len())?)));
    let skips_masked = is_union && present().next().is_some();
    let fold =
        |function: fn(Term<'e>, Term<'e>) -> Term<'e>| terms.iter().copied().reduce(function).or_skip();
    let result = match call.layer.class.as_str() {
        "Add" => fold(|a, b| a + b)?,
        "Average" => fold(|a, b| a + b)?.cast(DType::F32) * (1.0 / terms.len() as f64),
        "Subtract" => require(terms.len() == 2, "it takes two tensors").and_then(|()| fold(|a, b| a - b))?,
        "Multiply" if skips_masked => masked_product(&masked()?, mask)?,
        "Multiply" => fold(|a, b| a * b)?,
        "Maximum" if skips_masked => masked_extreme(&masked()?, Term::max)?,
        "Maximum" => fold(Term::max)?,
        _ if skips_masked => masked_extreme(&masked()?, Term::min)?,
        _ => fold(Term::min)?,
    };
    Ok(vec![KerasTensor::new(result, mask.filter(|_| call.version().lists_keep_masks()))])
}

type Masked<'e> = (Term<'e>, Option<Term<'e>>);

/// `count` masks, each with an axis for the features.
fn for_features<'e>(masks: &[Option<Term<'e>>], count: usize) -> Match<Vec<Option<Term<'e>>>> {
    require(masks.len() == count, "it does not have a mask for each input")?;
    masks.iter().map(|mask| mask.map(with_last_axis).transpose()).collect()
}

pub fn with_last_axis(mask: Term) -> Match<Term> {
    mask.with_axis(mask.rank()?)
}

/// A masked factor is left out. Where all are, the product is zero.
fn masked_product<'e>(factors: &[Masked<'e>], any: Option<Term<'e>>) -> Match<Term<'e>> {
    let counted = factors.iter().map(|&(factor, mask)| mask.map_or(factor, |mask| factor.when(mask, 1)));
    let product = counted.reduce(|a, b| a * b).or_skip()?;
    Ok(any.map(with_last_axis).transpose()?.map_or(product, |any| product.when(any, 0)))
}

/// A masked operand is left out. Where all are, the first one stays.
fn masked_extreme<'e>(
    operands: &[Masked<'e>],
    choose: fn(Term<'e>, Term<'e>) -> Term<'e>,
) -> Match<Term<'e>> {
    let merge = |(best, best_mask): Masked<'e>, (next, mask): Masked<'e>| {
        let next = mask.map_or(next, |mask| next.when(mask, best));
        let best = best_mask.map_or(best, |mask| best.when(mask, next));
        (choose(best, next), best_mask.zip(mask).map(|(a, b)| a | b))
    };
    Ok(operands.iter().copied().reduce(merge).or_skip()?.0)
}

pub fn concatenate<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let (terms, masks) = (operands(call)?, call.masks());
    let rank = terms[0].rank()?;
    let axis = call.get("axis").axis_or(-1, rank)?;
    let joined = call.e.concat(&terms, axis)?;
    if masks.iter().all(Option::is_none) || !call.version().lists_keep_masks() {
        return Ok(vec![joined.into()]);
    }
    require(masks.len() == terms.len(), "it does not have a mask for each input")?;
    let is_union = call.version().merges_masks_by_union();
    let reduction = if is_union { &tfl::REDUCE_ANY } else { &tfl::REDUCE_ALL };
    // Each input's mask of steps. One that has none counts everywhere.
    let own_mask = |(term, mask): (&Term<'e>, &Option<Term<'e>>)| match *mask {
        Some(mask) if mask.rank()? == rank => mask.reduce(reduction, &[rank - 1]),
        Some(mask) => Ok(mask),
        None => call.e.number(DType::Bool, 1.0).broadcast(&term.dims()?[..rank - 1]),
    };
    let own = terms.iter().zip(&masks).map(own_mask).collect::<Match<Vec<_>>>()?;
    let mask = match axis == rank - 1 {
        true => own.into_iter().reduce(|a, b| if is_union { a | b } else { a & b }),
        false => Some(call.e.concat(&own, axis)?),
    };
    Ok(vec![KerasTensor::new(joined, mask)])
}

pub fn dot<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let mut terms: [Term; 2] = operands(call)?.try_into().ok().or_miss("it takes two tensors")?;
    let axes = call.get("axes").per_axis(2, |axis| axis.int())?;
    let axes = [axis_of(axes[0], terms[0].rank()?)?, axis_of(axes[1], terms[1].rank()?)?];
    require(!axes.contains(&0), "it cannot sum over the batch")?;
    if call.get("normalize").flag()? {
        let min_square_sum = if call.version().is_keras_2() { MIN_SQUARE_SUM } else { EPSILON.powi(2) };
        for (term, axis) in terms.iter_mut().zip(axes) {
            *term = to_unit_length(term.cast(DType::F32), &[axis], min_square_sum)?;
        }
    }
    let contracted = axes.map(|axis| vec![axis as i64]);
    let along = Dot { batch: [vec![0], vec![0]], contracted, ..Dot::default() };
    let product = dot::dot(terms[0], terms[1], &along, terms[0].dtype)?;
    if product.rank()? == 1 { product.with_axis(1) } else { Ok(product) }
}

/// The residual connection of Inception-ResNet.
pub fn scaled_sum<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let [shortcut, branch] = operands(call)?.try_into().ok().or_miss("it takes two tensors")?;
    Ok(shortcut + branch * call.get("scale").number()?)
}
