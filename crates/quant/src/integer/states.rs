//! Keeping the states of recurrent layers in integers, so that no step converts them to float and back.

use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attr, Op, Type, Value, attrs, rewrites};
use litesmith_tensor::Granularity;
use litesmith_tfl::IS_VARIABLE;
use litesmith_tfl::ops::{DEQUANTIZE, FILL, QUANTIZE, WHILE, initial_state};

use crate::pairs;
use crate::params::{Range, covering};

pub(super) const INTEGER_STATES: &[Rewrite] =
    rewrites![clear_state_in_integers: [QUANTIZE], carry_integers: [WHILE]];

/// Where a tensor of zeros comes from.
#[derive(Clone, Copy)]
enum Zeros {
    Constant,
    Fill(Op),
}

impl Zeros {
    /// Looks through conversions, as every range holds zero.
    fn of(ir: &Rewriter, mut value: Value) -> Option<Self> {
        while let Ok(conversion) = ir.producer(value, &QUANTIZE).or_else(|_| ir.producer(value, &DEQUANTIZE))
        {
            value = ir.operand(conversion, 0);
        }
        let fill = ir.producer(value, &FILL).ok();
        let element = fill.map_or(value, |fill| ir.operand(fill, 1));
        let stored = ir.constant(element)?.uniform_element()?;
        let real =
            ir.ty(element).quantization().map_or(Ok(stored.clone()), |own| own.dequantize(&stored)).ok()?;
        (real.uniform_value() == Some(0.0)).then_some(fill.map_or(Self::Constant, Self::Fill))
    }

    /// The same zeros in the quantized type `ty`.
    fn build(self, ir: &mut Rewriter, ty: Type) -> Match<Value> {
        let Self::Fill(fill) = self else {
            return Ok(pairs::quantized_constant(ir, ty, initial_state(ty)?)?);
        };
        let (sizes, zero) = (ir.operand(fill, 0), Self::Constant.build(ir, ty.with_shape(&[]))?);
        let attrs = if ir.starts_state(fill) { attrs![IS_VARIABLE => Attr::Unit] } else { attrs![] };
        ir.build_as(&FILL, &[sizes, zero], attrs, ty)
    }
}

/// quantize(fill(sizes, 0))  =>  fill(sizes, quantized 0), for the state of a fused op
fn clear_state_in_integers(ir: &mut Rewriter, op: Op) -> Match {
    let (zeros, ty) = (Zeros::of(ir, ir.operand(op, 0)).or_skip()?, ir.ty(ir.result(op)));
    expect(matches!(zeros, Zeros::Fill(fill) if ir.starts_state(fill)) && ty.quantization().is_some())?;
    let state = zeros.build(ir, ty)?;
    ir.replace(op, state)
}

/// A loop value that one step dequantizes, only for the next to quantize it, stays an integer.
fn carry_integers(ir: &mut Rewriter, op: Op) -> Match {
    let mut misses = Vec::new();
    for index in 0..ir.operands(op).len() {
        match carry(ir, op, index) {
            Ok(()) => return Ok(()),
            Err(miss) => misses.push(miss),
        }
    }
    misses.into_iter().find(|miss| miss.0.is_some()).map_or(expect(false), Err)
}

fn carry(ir: &mut Rewriter, op: Op, index: usize) -> Match {
    let (condition, body) = ir.entry(op, 0).zip(ir.entry(op, 1)).or_skip()?;
    let (tested, argument) =
        (*ir.arguments(condition).get(index).or_skip()?, *ir.arguments(body).get(index).or_skip()?);
    let end = ir.terminator(body).or_skip()?;
    let stored = pairs::source(ir, *ir.operands(end).get(index).or_skip()?).or_skip()?;
    let element = ir.ty(stored).element();
    expect(element.quantization().is_some_and(|params| params.granularity == Granularity::Tensor))?;
    let is_only_quantized = ir.users(argument).all(|user| ir.is(user, &QUANTIZE));
    require(is_only_quantized && !ir.is_used(tested), "float ops read the state")?;
    // Any other first value may lie outside the range of what the steps give.
    let zeros = Zeros::of(ir, ir.operand(op, index)).or_miss("the first state is not zero")?;
    let ty = ir.ty(ir.operand(op, index)).with_element(element);
    let first = zeros.build(ir, ty)?;
    carry_stored(ir, op, index, first, stored)
}

/// As [`carry_integers`] for any first state, on parameters that hold it too. Each step then rounds once more.
pub(super) fn carry_rounded(ir: &mut Rewriter, op: Op, index: usize) -> Match {
    let body = ir.entry(op, 1).or_skip()?;
    let (argument, end) = (ir.arguments(body)[index], ir.terminator(body).or_skip()?);
    expect(pairs::is_float(ir, argument))?;
    let condition = ir.entry(op, 0).or_skip()?;
    let readers: Vec<Op> = ir.users(argument).chain(ir.users(ir.arguments(condition)[index])).collect();
    require(readers.iter().all(|&user| ir.is(user, &QUANTIZE)), "float ops read the state")?;
    let last = pairs::source(ir, ir.operand(end, index)).or_skip()?;
    let values = readers.iter().map(|&reader| ir.result(reader)).chain([last]);
    let params = covering(values.filter_map(|value| ir.ty(value).quantization()), Range::ZERO).or_skip()?;

    let initial = ir.operand(op, index);
    let first = pairs::converted(ir, initial, &params)?;
    let stored = pairs::converted(&mut Rewriter::before(ir, end), last, &params)?;
    carry_stored(ir, op, index, first, stored)
}

/// Lets the loop start from `first` and pass on `stored`, which have one quantized type.
fn carry_stored(ir: &mut Rewriter, op: Op, index: usize, first: Value, stored: Value) -> Match {
    let (condition, body) = ir.entry(op, 0).zip(ir.entry(op, 1)).or_skip()?;
    let (tested, argument) = (ir.arguments(condition)[index], ir.arguments(body)[index]);
    let (end, result) = (ir.terminator(body).or_skip()?, ir.results(op)[index]);
    let element = ir.ty(stored).element();
    ir.set_operand(op, index, first);
    ir.set_operand(end, index, stored);
    let float_uses: Vec<_> = ir.uses(result).filter(|used| !ir.is(used.op, &QUANTIZE)).collect();
    for value in [tested, argument, result] {
        let ty = ir.ty(value).with_element(element);
        ir.set_type(value, ty);
    }
    if !float_uses.is_empty() {
        let real = pairs::dequantize(&mut pairs::after(ir, result), result);
        float_uses.into_iter().for_each(|used| ir.set_operand(used.op, used.index(), real));
    }
    for value in [argument, result] {
        let keeps_params = |&user: &Op| ir.is(user, &QUANTIZE) && ir.ty(ir.result(user)).element() == element;
        for user in ir.users(value).filter(keeps_params).collect::<Vec<_>>() {
            ir.replace_op(user, &[value]);
        }
    }
    Ok(())
}
