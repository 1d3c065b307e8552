//! Inputs, dense layers, embeddings and masking.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::einsum::einsum;
use litesmith_lower::toolkit::matmul::linear;
use litesmith_lower::toolkit::scalar;
use litesmith_lower::toolkit::term::Term;
use litesmith_ops::Unary;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::activation;
use crate::call::{Call, KerasTensor, Outputs};

/// The input of a nested model. Keras casts what it is given, and adds or drops a last axis of size 1.
pub fn input<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let given = call.input()?;
    let mut term =
        call.get("dtype").optional(|dtype| dtype.dtype())?.map_or(given.term, |dtype| given.term.cast(dtype));
    let (declared, shape) = (call.any(&["batch_shape", "batch_input_shape"]), term.shape()?);
    if declared.is_list() {
        let sizes = declared.items();
        if shape.len() == sizes.len() + 1 && shape.last() == Some(&1) {
            term = term.without_axes(&[sizes.len()])?;
        } else if shape.len() + 1 == sizes.len() && sizes[shape.len()].item.as_number() == Some(1.0) {
            term = term.with_axis(shape.len())?;
        }
    }
    call.ignore(&["optional"]);
    Ok(vec![if term.value == given.term.value { given } else { KerasTensor::new(term, given.mask.get()) }])
}

pub fn identity<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    call.ignore_all();
    Ok(call.inputs())
}

pub fn last_size(x: Term) -> Match<i64> {
    x.shape()?.last().copied().or_miss("its input is a scalar")
}

/// `x` times a kernel of `[inputs, outputs]`.
pub fn project<'e>(x: Term<'e>, kernel: Term<'e>) -> Match<Term<'e>> {
    linear(x, kernel.transpose(&[1, 0])?)
}

pub fn dense<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, units) = (call.floats()?, call.get("units").count()?);
    let product = project(x, call.weight("kernel", &[last_size(x)?, units])?)?;
    activation::apply(call, "activation", call.with_bias(product, &[units])?)
}

/// Its kernel is rounded to -1, 0 and 1 in each call.
pub fn ternary_dense<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, units) = (call.floats()?, call.get("units").count()?);
    let kernel = call.weight("kernel", &[last_size(x)?, units])?;
    let rounded = |threshold: Term<'e>| {
        Match::Ok(scalar::unary(Unary::Sign, kernel)?.when(kernel.abs().gt(threshold), 0.0))
    };
    let mean = kernel.abs().reduce(&tfl::MEAN, &[0, 1])?;
    let kernel = match call.get("threshold").optional(|threshold| threshold.floats())? {
        Some(threshold) => rounded(threshold)?,
        None => rounded(mean * 0.5)? * mean,
    };
    activation::apply(call, "activation", call.with_bias(project(x, kernel)?, &[units])?)
}

pub fn einsum_dense<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let equation = call.get("equation").text()?.replace(' ', "");
    let sides = equation.split_once(',').and_then(|(_, rest)| rest.split_once("->"));
    let (kernel_labels, output_labels) = sides.or_miss("its equation does not have two operands")?;
    let kernel = call.weight("kernel", &vec![DYNAMIC; kernel_labels.len()])?;
    let mut result = einsum(&equation, &[call.floats()?, kernel], DType::F32)?;
    let shape = result.shape()?;

    // `output_shape` has the sizes of the labelled axes but for the batch.
    let labels = output_labels.replace("...", "");
    let elided = shape.len().checked_sub(labels.len()).or_skip()?;
    let first_labelled = if output_labels.starts_with("...") { elided } else { 0 };
    let labelled = &shape[first_labelled..][..labels.len()];
    let declared = call.get("output_shape").each(|size| size.int_or(DYNAMIC))?;
    let agree = |(&own, &declared): (&i64, &i64)| own == declared || own == DYNAMIC || declared == DYNAMIC;
    require(
        labelled.iter().rev().zip(declared.iter().rev()).all(agree),
        "its kernel does not give its `output_shape`",
    )?;

    if let Some(bias_labels) = call.get("bias_axes").optional(|axes| axes.text())? {
        let sizes = labels.chars().zip(labelled).skip_while(|&(label, _)| !bias_labels.contains(label));
        let sizes = sizes.map(|(label, &size)| if bias_labels.contains(label) { size } else { 1 });
        let trailing = std::iter::repeat_n(1, elided - first_labelled);
        result = call.with_bias(result, &Vec::from_iter(sizes.chain(trailing)))?;
    }
    call.ignore(&["gptq_unpacked_column_size"]);
    activation::apply(call, "activation", result)
}

pub fn embedding<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let (tokens, width) = (call.get("input_dim").count()?, call.get("output_dim").count()?);
    let (table, masks_zero) = (call.weight("embeddings", &[tokens, width])?, call.get("mask_zero").flag()?);
    let cap = call.get("logit_soft_cap").optional(|cap| cap.number())?;
    call.ignore(&["tie_weights", "reverse_dtype"]);
    if !call.argument(1, &["reverse"]).flag()? {
        let ids = call.input()?.term;
        return Ok(vec![KerasTensor::new(table.gather(0, ids, 0)?, masks_zero.then(|| ids.ne(0)))]);
    }
    require(!masks_zero, "litesmith does not convert `reverse=True` together with `mask_zero`")?;
    let logits = match call.weight_in("", "reverse_embeddings", &[width, tokens])? {
        Some(kernel) => project(call.floats()?, kernel)?,
        None => linear(call.floats()?, table)?,
    };
    Ok(vec![cap.map_or(logits, |cap| (logits / cap).tanh() * cap).into()])
}

pub fn masking<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let x = call.input()?.term;
    let last = x.rank()?.checked_sub(1).or_miss("its input is a scalar")?;
    let differs = x.cast(DType::F32).ne(call.get("mask_value").floats()?);
    let mask = differs.reduce(&tfl::REDUCE_ANY, &[last])?;
    Ok(vec![KerasTensor::new(x.when(mask.with_axis(last)?, 0), Some(mask))])
}

/// ConvNeXt's factor for each channel.
pub fn layer_scale<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.ignore(&["init_values"]);
    Ok(call.floats()? * call.weight("", &[call.get("projection_dim").count()?])?)
}
