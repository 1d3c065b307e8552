//! Taking a model back to float32, so that it can be quantized as asked.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use litesmith_ir::def::traits;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{
    Config, Diagnostic, Meaning, Module, Op, Pass, Place, Result, Session, Severity, Signature, Type, Value,
    attrs,
};
use litesmith_ops::Cast;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops::{
    BITCAST, CAST, CUSTOM, CUSTOM_TF, DENSIFY, DEQUANTIZE, EXTERNAL_CONST, PSEUDO_CONST, PSEUDO_QCONST,
    PSEUDO_SPARSE_CONST, PSEUDO_SPARSE_QCONST, QUANTIZE,
};

use crate::pairs;

pub static WIDEN: Pass<Widen> =
    Pass::new("Turn half floats, and the sparse or integer weights of float layers, into float32", run);

#[derive(Clone, Default)]
pub struct Widen {
    /// Also gives float16 inputs and outputs the type float32.
    pub inputs_and_outputs: bool,
}

const GELU_CUBIC: f64 = 0.044715;
const HARD_SWISH_SLOPE: f64 = 1.0 / 6.0;

fn is_half(ty: Type) -> bool {
    ty.is_tensor() && matches!(ty.dtype(), Some(DType::F16 | DType::BF16))
}

/// Whether the op depends on how its operands and results are stored, or has data that we do not hold.
fn pins_types(module: &Module, op: Op) -> bool {
    let def = module.def(op);
    [&BITCAST, &litesmith_tf::ops::BITCAST, &CUSTOM, &CUSTOM_TF, &EXTERNAL_CONST].contains(&def)
        || def.has(traits::UNREGISTERED)
}

/// Whether all quantized values are weights of LiteRT's own ops, or are moved out of such weights.
pub(crate) fn can_widen_weights(module: &Module) -> bool {
    let rounds_or_pins = |op: Op| {
        let is_builtin = module.def(op).dialect() == "tfl" || module.def(op).dialect() == "func";
        module.op(op).is_quantized() && (!is_builtin || module.is(op, &QUANTIZE) || pins_types(module, op))
    };
    let signatures = Signature::all(module);
    let mut ends = signatures.iter().flat_map(|signature| signature.inputs.iter().chain(&signature.outputs));
    !module.all_ops().into_iter().any(rounds_or_pins) && ends.all(|end| end.ty.quantization().is_none())
}

fn run(module: &mut Module, config: &Config<Widen>, session: &mut Session) -> Result<()> {
    let widens_weights = can_widen_weights(module);
    for op in module.all_ops() {
        densify(module, op).map_err(|error| module.op(op).blame(error))?;
    }
    let pinned = Pinned::of(module, config.inputs_and_outputs, session);
    for op in module.all_ops() {
        for value in module.defined_by(op).collect::<Vec<_>>() {
            let ty = module.ty(value);
            let is_narrow = is_half(ty) || widens_weights && ty.quantization().is_some();
            if is_narrow && !pinned.values.contains(&value) {
                widen(module, op, value).map_err(|error| module.op(op).blame(error))?;
            }
        }
    }
    pinned.add_casts(module);
    for op in module.all_ops() {
        drop_needless_conversion(module, op);
    }
    for function in module.functions() {
        module.sync_function_type(function);
    }
    Ok(())
}

/// Where half floats stay, with a cast between them and the rest.
#[derive(Default)]
struct Pinned {
    values: Vec<Value>,
    /// Operands by their position, with their element type.
    operands: Vec<(Op, usize, Type)>,
}

impl Pinned {
    fn of(module: &Module, widens_ends: bool, session: &mut Session) -> Self {
        let mut pinned = Self::default();
        for op in module.all_ops().into_iter().filter(|&op| pins_types(module, op)) {
            pinned.values.extend(module.results(op).iter().filter(|&&result| is_half(module.ty(result))));
            let halves =
                module.types(module.operands(op)).into_iter().enumerate().filter(|&(_, ty)| is_half(ty));
            pinned.operands.extend(halves.map(|(index, ty)| (op, index, ty.element())));
        }
        // Callers rely on the type of an input or output, but LiteRT's bindings cannot pass bfloat16 at all.
        let mut stays_half = |ty: Type, name: &str| {
            let stays = ty.dtype() == Some(DType::F16) && !widens_ends;
            if let Some(dtype) = ty.dtype().filter(|_| is_half(ty) && !stays) {
                let message = format!("`{name}` is no longer {dtype}, and is treated as float32");
                session.remarks.push(Diagnostic::new(Severity::Note, message));
            }
            stays
        };
        for signature in Signature::all(module) {
            let Some(body) = module.body(signature.function) else { continue };
            for (&input, name) in module.arguments(body).iter().zip(signature.input_names()) {
                if stays_half(module.ty(input), &name) {
                    pinned.values.push(input);
                }
            }
            let Some(end) = module.terminator(body) else { continue };
            for (index, (&output, name)) in
                module.operands(end).iter().zip(signature.output_names()).enumerate()
            {
                if stays_half(module.ty(output), &name) {
                    pinned.operands.push((end, index, DType::F16.into()));
                }
            }
        }
        pinned
    }

    fn add_casts(self, module: &mut Module) {
        for value in self.values {
            let wide = cast(&mut pairs::after(module, value), value, DType::F32.into());
            let own = module.defining_op(wide);
            module.replace_uses_if(value, wide, |_, used| Some(used.op) != own);
        }
        for (op, index, element) in self.operands {
            let wide = module.operand(op, index);
            let location = module.value_location(wide).clone();
            let narrow = cast(&mut Rewriter::new(module, Place::Before(op), location), wide, element);
            module.set_operand(op, index, narrow);
        }
    }
}

/// Makes a sparse constant a dense one, and drops the op that does so at run time.
fn densify(module: &mut Module, op: Op) -> Result<()> {
    let def = module.def(op);
    if def == &DENSIFY && module.constant(module.operand(op, 0)).is_some() {
        module.replace_op(op, &[module.operand(op, 0)]);
    } else if def == &PSEUDO_SPARSE_CONST || def == &PSEUDO_SPARSE_QCONST {
        let densified = def.meaning.or(def.integer).expect("a sparse constant can be evaluated");
        let dense = densified(module.op(op))?.eval(&[])?.swap_remove(0);
        let ty = module.ty(module.result(op));
        let ir = &mut Rewriter::before(module, op);
        let constant = match ty.quantization() {
            Some(_) => pairs::quantized_constant(ir, ty, dense)?,
            None => ir.make_constant(dense),
        };
        module.replace_op(op, &[constant]);
    }
    Ok(())
}

/// Gives `value`, which `op` defines, the type float32. Data is converted only when it is needed.
fn widen(module: &mut Module, op: Op, value: Value) -> Result<()> {
    let ty = module.ty(value);
    module.set_type(value, ty.with_element(DType::F32));
    if !module.def(op).has(traits::CONSTANT) {
        return Ok(());
    }
    let convert = move |stored: &[Tensor]| match ty.quantization() {
        Some(parameters) => parameters.dequantize(&stored[0]),
        None => match (Cast { to: DType::F32 }).eval(stored) {
            Ok(mut results) => Ok(results.swap_remove(0)),
            Err(error) => Err(litesmith_tensor::Error(error.message().into())),
        },
    };
    let stored = module.op(op).tensor("value")?;
    let wide = match stored.stored_splat().or_else(|| stored.reshaped(&[]).ok()).filter(|_| is_half(ty)) {
        Some(element) => Tensor::scalar(unrounded(&element)?).splat_to(stored.shape())?,
        None => Tensor::deferred(DType::F32, stored.shape(), vec![stored.clone()], convert)?,
    };
    if module.is(op, &PSEUDO_QCONST) {
        module.set_def(op, &PSEUDO_CONST);
        module.attrs_mut(op).remove("qtype");
    }
    module.set_attr(op, "value", wide);
    Ok(())
}

/// The number that a half float stands for. Formulas are recognised by their constants, which must be exact for that.
fn unrounded(half: &Tensor) -> Result<f32> {
    let value = half.to_f64()?;
    for exact in [FRAC_1_SQRT_2, SQRT_2, FRAC_2_PI.sqrt(), GELU_CUBIC, HARD_SWISH_SLOPE] {
        if Tensor::full(half.dtype(), &[], exact)?.to_f64()? == value.abs() {
            return Ok(exact.copysign(value) as f32);
        }
    }
    Ok(value as f32)
}

fn cast(ir: &mut Rewriter, value: Value, element: Type) -> Value {
    let ty = ir.ty(value).with_element(element);
    let op = ir.add_op(&CAST, &[value], &[ty], attrs![]);
    ir.result(op)
}

fn drop_needless_conversion(module: &mut Module, op: Op) {
    let converts = [&CAST, &litesmith_tf::ops::CAST, &DEQUANTIZE].contains(&module.def(op));
    if converts
        && pairs::is_float(module, module.operand(op, 0))
        && pairs::is_float(module, module.result(op))
    {
        module.replace_op(op, &[module.operand(op, 0)]);
    }
}
