//! Computing in float where a runtime has no kernel for an op's types.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Diagnostic, Module};
use litesmith_tfl::builtin::Builtin;

use super::build::*;
use crate::Runtime;
use crate::runtime::is_operator;

pub static REWRITES: &[Rewrite] = rewrites![
    widen_weights_at_load: [],
    store_widened_weights: [DEQUANTIZE, DENSIFY],
    compute_in_float: [],
    move_integers_as_floats: [],
];

/// Says so if the rewrites that `fired` undid the compression of weights.
pub(super) fn growth(fired: &[&str], runtime: Runtime) -> Option<Diagnostic> {
    let count = fired.iter().filter(|&&name| name == stringify!(store_widened_weights)).count();
    let message = format!(
        "{count} compressed constants are stored as float32, as {} cannot use them",
        runtime.describe()
    );
    let help = Some("quantize the float model with `--quantize int8`".into());
    (count > 0).then(|| Diagnostic { help, ..Diagnostic::warning(message) })
}

/// Gives the float ops from `first_new` on, which stand for a quantized one, the reason that reports name.
pub(super) fn explain_float(module: &mut Module, first_new: usize, reason: &str) {
    for op in module.ops_created_since(first_new) {
        if !module.is_erased(op) && is_operator(module, op) && !module.op(op).is_quantized() {
            module.set_attr(op, litesmith_tfl::FLOAT_REASON, reason);
        }
    }
}

fn is_quantized(ir: &Rewriter, value: Value) -> bool {
    ir.ty(value).quantization().is_some()
}

fn dequantize(ir: &mut Rewriter, value: Value) -> Match<Value> {
    let real = ir.ty(value).with_element(DType::F32);
    ir.build_as(&DEQUANTIZE, &[value], attrs![], real)
}

/// A float constant for a quantized one.
fn widened(ir: &mut Rewriter, constant: Value) -> Match<Value> {
    let real = ir.ty(constant).quantization().or_skip()?.dequantize(ir.constant(constant).or_skip()?)?;
    Ok(ir.make_constant(real))
}

/// Gives `op` the floats that `widen` makes of its quantized operands.
fn widen_operands(ir: &mut Rewriter, op: Op, widen: fn(&mut Rewriter, Value) -> Match<Value>) -> Match {
    expect(![&QUANTIZE, &DEQUANTIZE].contains(&ir.def(op)))?;
    for (index, operand) in ir.operands(op).to_vec().into_iter().enumerate() {
        if is_quantized(ir, operand) {
            let real = widen(ir, operand)?;
            ir.set_operand(op, index, real);
        }
    }
    ir.attrs_mut(op).retain(|name, _| !["asymmetric_quantize_inputs", "quantized_bias_type"].contains(&name));
    Ok(())
}

/// layer(x, integer weights)  =>  layer(x, dequantize(weights)), for float x
fn widen_weights_at_load(ir: &mut Rewriter, op: Op) -> Match {
    let is_computed = |&value: &Value| is_quantized(ir, value) && ir.constant(value).is_none();
    expect(ir.op(op).is_quantized() && !ir.operands(op).iter().chain(ir.results(op)).any(is_computed))?;
    widen_operands(ir, op, dequantize)
}

/// dequantize(constant)  =>  a float constant
fn store_widened_weights(ir: &mut Rewriter, op: Op) -> Match {
    let stored = ir.operand(op, 0);
    let real = match ir.constant(stored) {
        Some(_) if is_quantized(ir, stored) => widened(ir, stored)?,
        Some(_) if ir.is(op, &DEQUANTIZE) => cast(ir, stored, DType::F32)?,
        _ => {
            let sparse = ir.producer(stored, &PSEUDO_SPARSE_CONST)?;
            let dense = ir.op(sparse).meaning()?.eval(&[])?.swap_remove(0);
            ir.make_constant(dense)
        }
    };
    ir.replace(op, real)
}

/// op(x)  =>  quantize(op(dequantize(x)))
fn compute_in_float(ir: &mut Rewriter, op: Op) -> Match {
    let has_state = Builtin::of(ir.def(op)).is_none_or(|builtin| !builtin.states.is_empty());
    expect(ir.op(op).is_quantized() && ir.def(op).meaning.is_some() && !has_state)?;
    if ir.is(op, &CAST) {
        let result = ir.ty(ir.result(op)).quantization();
        let stores_itself = result.is_none_or(|own| own.scales == [1.0] && own.zero_points == [0]);
        require(stores_itself, "a cast writes its integers whatever they stand for")?;
    }
    widen_operands(ir, op, |ir, value| widened(ir, value).or_else(|_| dequantize(ir, value)))?;
    let is_narrow = |ty: Type| ty.quantization().is_some();
    let is_unbounded = ir.is(op, &LOG) || ir.is(op, &EXP);
    replace_in_float(ir, op, is_narrow, if is_unbounded { clamp_and_quantize } else { quantize })
}

/// `quantize` overflows on a value such as `log(0)`, where the integer kernel saturates.
fn clamp_and_quantize(ir: &mut Rewriter, value: Value, ty: Type) -> Match<Value> {
    let params = ty.quantization().or_skip()?;
    let is_log = ir.producer(value, &LOG).is_ok();
    let (def, level) = if is_log { (&MAXIMUM, params.min) } else { (&MINIMUM, params.max) };
    let bound = ir.make_scalar(DType::F32, (level - params.zero_points[0]) as f64 * params.scales[0])?;
    let clamped = ir.build(def, &[value, bound], attrs![])?;
    quantize(ir, clamped, ty)
}

/// Replaces `op`, whose operands are floats by now, by one that gives floats too, which `narrow` takes back.
fn replace_in_float(
    ir: &mut Rewriter,
    op: Op,
    is_narrow: impl Fn(Type) -> bool,
    narrow: fn(&mut Rewriter, Value, Type) -> Match<Value>,
) -> Match {
    let (def, operands, attrs) = (ir.def(op), ir.operands(op).to_vec(), ir.attrs(op).clone());
    let types = ir.types(ir.results(op));
    let wide: Vec<_> =
        types.iter().map(|&ty| if is_narrow(ty) { ty.with_element(DType::F32) } else { ty }).collect();
    let new = ir.add_op(def, &operands, &wide, attrs);
    let results = ir.results(new).to_vec();
    let back = |(value, ty): (Value, Type)| if is_narrow(ty) { narrow(ir, value, ty) } else { Ok(value) };
    let results = results.into_iter().zip(types).map(back).collect::<Match<Vec<_>>>()?;
    ir.replace_all(op, &results)
}

/// For an op that only picks elements: booleans, narrow integers and tables of small ones are exact as floats.
fn move_integers_as_floats(ir: &mut Rewriter, op: Op) -> Match {
    const LARGEST_EXACT: u64 = 1 << 24;
    let picking =
        [(&REDUCE_ANY, &REDUCE_MAX), (&REDUCE_ALL, &REDUCE_MIN)].into_iter().find(|(def, _)| ir.is(op, def));
    let def = picking.map_or(ir.def(op), |(_, on_floats)| on_floats);
    expect(matches!(def.quant, QuantRule::SameScale | QuantRule::Lookup { .. }) && def != &RESHAPE)?;
    let dtype =
        ir.ty(*ir.results(op).first().or_skip()?).dtype().filter(|dtype| !dtype.is_float()).or_skip()?;
    let ports = litesmith_ir::def::assign_ports(def.operands, ir.operands(op).len()).or_skip()?;
    for (index, _) in ports.iter().enumerate().filter(|(_, port)| port.takes_element(DType::F32.into())) {
        let data = ir.operand(op, index);
        let is_small =
            || ir.ints(data).is_ok_and(|all| all.iter().all(|own| own.unsigned_abs() <= LARGEST_EXACT));
        require(dtype.size() <= 2 || is_small(), "floats do not hold all its integers")?;
        let real = cast(ir, data, DType::F32)?;
        ir.set_operand(op, index, real);
    }
    ir.set_def(op, def);
    replace_in_float(
        ir,
        op,
        |ty| ty.dtype() == Some(dtype),
        |ir, value, ty| cast(ir, value, ty.dtype().or_skip()?),
    )
}
