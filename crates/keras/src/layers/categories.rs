//! Turning numbers into categories, and categories into vectors.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::merging::with_last_axis;
use crate::call::{Call, Setting};

const MAX_VOCABULARY: i64 = 1 << 16;
/// An index that no encoding counts.
const NO_INDEX: i64 = -1;

pub fn category_encoding<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    encode(call, call.input()?.term, call.get("num_tokens").count()?)
}

pub fn discretization<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.ignore(&["num_bins", "epsilon"]);
    let (x, boundaries) = (call.floats()?, call.get("bin_boundaries").floats()?);
    require(boundaries.rank()? == 1, "its `bin_boundaries` must be a list")?;
    let bins = with_last_axis(x)?.ge(boundaries).cast(DType::I32).reduce(&tfl::SUM, &[x.rank()?])?;
    match call.get("output_mode").text_or("int")? {
        "int" if call.version().has_32_bit_bins() => Ok(bins),
        "int" => Ok(bins.cast(DType::I64)),
        _ => encode(call, bins, boundaries.len(0)? + 1),
    }
}

/// It compares each value with the whole vocabulary, as LiteRT's tables map integers only to strings.
pub fn integer_lookup<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.ignore(&["vocabulary_dtype", "vocabulary_size", "has_input_vocabulary"]);
    require(
        call.get("oov_method").text_or("floormod")? == "floormod",
        "its `oov_method` must be `floormod`",
    )?;
    let gives_indices = call.get("output_mode").text_or("int")? == "int";
    let (mask, unknown) = (call.get("mask_token").optional(Setting::int)?, call.get("oov_token").int_or(-1)?);
    let (masked_count, unknown_count) =
        (i64::from(mask.is_some() && gives_indices), call.get("num_oov_indices").int_or(1)?);
    require((0..=MAX_VOCABULARY).contains(&unknown_count), "its `num_oov_indices` is negative or huge")?;

    // A vocabulary may begin with the special tokens.
    let mut special = Vec::from_iter(mask.filter(|_| gives_indices));
    special.extend(std::iter::repeat_n(unknown, unknown_count as usize));
    let listed = vocabulary(call)?;
    let tokens = listed.strip_prefix(&special[..]).unwrap_or(&listed);
    require(
        (1..=MAX_VOCABULARY).contains(&(tokens.len() as i64)),
        "its vocabulary is empty, or has more than 65,536 tokens",
    )?;
    let (first, size) = (special.len() as i64, (special.len() + tokens.len()) as i64);

    let x = call.input()?.term.cast(DType::I64);
    let matches = with_last_axis(x)?.eq(call.e.constant(Tensor::new(&[tokens.len()], tokens.to_vec())));
    let places = matches.cast(DType::I32) * (call.e.count(Size::Known(size - first), 0, 1)? + 1);
    let place = places.reduce(&tfl::SUM, &[x.rank()?])?;
    let otherwise = match unknown_count {
        // Keras fails here, which a .tflite file cannot.
        0 => call.e.integer(DType::I32, NO_INDEX),
        1 => call.e.integer(DType::I32, masked_count),
        _ => x.floor_mod(unknown_count).cast(DType::I32) + masked_count,
    };
    let indices = (place + (first - 1)).when(place.gt(0), otherwise);
    let indices =
        mask.map_or(indices, |mask| indices.unless(x.eq(mask), if gives_indices { 0 } else { NO_INDEX }));

    let (most, is_padded) = (call.get("max_tokens").int_or(size)?, call.get("pad_to_max_tokens").flag()?);
    if gives_indices {
        return Ok(indices.cast(DType::I64));
    }
    let encoded = encode(call, indices, if is_padded { most } else { size })?;
    Ok(if call.version().is_keras_2() { encoded } else { encoded.cast(DType::I64) })
}

/// The one that the layer was given, or else the one that it adapted.
fn vocabulary(call: &Call) -> Match<Vec<i64>> {
    if let Some(given) = call.get("vocabulary").optional(Setting::term)? {
        return Ok(given.data().or_skip()?.to_i64s()?);
    }
    let (_, adapted) = call
        .layer
        .weights
        .as_ref()
        .map_err(Clone::clone)?
        .first()
        .or_miss("its vocabulary is not in the file")?;
    Ok(adapted.to_i64s()?)
}

/// A last axis of `depth`, which is 1 at each index and 0 elsewhere.
pub fn one_hot(indices: Term, depth: i64) -> Match<Term> {
    Ok(with_last_axis(indices.cast(DType::I32))?
        .eq(indices.e.count(Size::Known(depth), 0, 1)?)
        .cast(DType::F32))
}

fn encode<'e>(call: &Call<'_, 'e>, indices: Term<'e>, depth: i64) -> Match<Term<'e>> {
    let (shape, mode) = (indices.shape()?, call.get("output_mode"));
    match (mode.text()?, shape) {
        ("one_hot", [_, .., 1]) => one_hot(indices.without_axes(&[shape.len() - 1])?, depth),
        ("one_hot", _) => one_hot(indices, depth),
        ("multi_hot", [_, _]) => one_hot(indices, depth)?.reduce(&tfl::REDUCE_MAX, &[1]),
        ("count", [_, _]) => one_hot(indices, depth)?.reduce(&tfl::SUM, &[1]),
        _ => Err(mode.unknown()),
    }
}
