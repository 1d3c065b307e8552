//! The pass that turns float ops between quantize and dequantize ops into integer ones.

use litesmith_ir::def::traits::IS_VARIABLE;
use litesmith_ir::def::{QuantRule, assign_ports};
use litesmith_ir::rewrite::{Driver, Match, Naming, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attr, Config, Location, Module, Op, OpDef, Pass, Result, Session, Type, Value, rewrites};
use litesmith_tensor::Granularity;
use litesmith_tfl::ops::{CUSTOM, DEQUANTIZE, EMBEDDING_LOOKUP, QUANTIZE, TRANSPOSE_CONV};

use super::hybrid;
use super::propagate::shares_params;
use crate::constants;
use crate::pairs::{self, float_operands, float_results};
use crate::precision::{Precision, wants_integers};
use crate::weights::{self, CustomOps};

pub static QUANTIZE_OPS: Pass<QuantizeOps> = Pass {
    rewrites: &[CLEAN_UP],
    ..Pass::new("Fuse quantize and dequantize ops into integer kernels and constants", run)
};

#[derive(Clone, Default)]
pub struct QuantizeOps {
    /// Gives integer weights to ops with float activations.
    pub hybrid_kernels: bool,
    /// Turns such weights back to float when the model loads.
    pub widens_weights: bool,
    pub custom_ops_widen_weights: CustomOps<bool>,
    /// Kinds of ops, and then layers, that compute in float.
    pub float_ops: Vec<&'static OpDef>,
    pub float_layers: Vec<String>,
}

const CLEAN_UP: &[Rewrite] = rewrites![convert_grids_directly: [QUANTIZE], store_rounded_constant: [QUANTIZE], store_rounded_state: [QUANTIZE]];

fn run(module: &mut Module, config: &Config<QuantizeOps>, session: &mut Session) -> Result<()> {
    let (kinds, layers) = (&config.float_ops, &config.float_layers);
    let weights_only = config.widens_weights;
    let hybrid = config.hybrid_kernels;
    let custom = &config.custom_ops_widen_weights;
    for op in module.all_ops() {
        let is_blocked = || {
            let named = !layers.is_empty()
                && module.location(op).layer().is_some_and(|layer| layers.contains(&layer));
            named || kinds.contains(&module.def(op))
        };
        if module.is_erased(op) || is_blocked() || fuse(module, op) {
            continue;
        }
        let weights_only = weights_only
            || Precision::of(module, op) == Some(Precision::WeightsOnly)
            || hybrid && hybrid::overflows(module, op)?;
        let hybrid = hybrid && !weights_only;
        // These two gain from integer weights unless told otherwise: the one in size, the other in speed.
        if hybrid || module.is(op, &EMBEDDING_LOOKUP) || module.is(op, &TRANSPOSE_CONV) && !weights_only {
            let takes_integers = custom.setting(module, op) == Some(&false);
            take_integer_weights(
                module,
                op,
                if takes_integers { float_operands(module, op) } else { weights::of_kernel(module, op) },
            );
        }
    }
    Driver::new(&[CLEAN_UP]).run(module, session)
}

/// Makes `op` compute in integers, if all its float operands and results have scales that its kernel takes.
fn fuse(module: &mut Module, op: Op) -> bool {
    let (operands, results) = (float_operands(module, op), float_results(module, op));
    let sources: Option<Vec<_>> =
        operands.iter().map(|&index| pairs::source(module, module.operand(op, index))).collect();
    let Some(sources) = sources.filter(|sources| !sources.is_empty() && wants_integers(module, op)) else {
        return false;
    };
    let element = |&result: &_| match pairs::sink(module, result) {
        Some(sink) => Some(module.ty(module.result(sink)).element()).filter(|ty| ty.quantization().is_some()),
        None => {
            (!module.is_used(result) && shares_params(module, op)).then(|| module.ty(sources[0]).element())
        }
    };
    let Some(elements) = results.iter().map(element).collect::<Option<Vec<_>>>() else { return false };
    let (def, mut values) = (module.def(op), module.operands(op).to_vec());
    operands.iter().zip(&sources).for_each(|(&index, &source)| values[index] = source);
    if !kernel_takes(module, def, &values, &operands, &elements) {
        return false;
    }
    let floats = module.operands(op).to_vec();
    module.set_operands(op, &values);
    // Comparisons take only some scales.
    if results.is_empty() && def.limits.is_some_and(|limits| limits(module.op(op)).is_err()) {
        module.set_operands(op, &floats);
        return false;
    }
    for (result, element) in results.into_iter().zip(elements) {
        module.set_type(result, module.ty(result).with_element(element));
        pairs::sink(module, result).into_iter().for_each(|sink| module.replace_op(sink, &[result]));
    }
    true
}

/// Whether the kernel of `def` takes `values`, of which `operands` are quantized, and gives results of `elements`.
fn kernel_takes(
    module: &Module,
    def: &OpDef,
    values: &[Value],
    operands: &[usize],
    elements: &[Type],
) -> bool {
    let takes = assign_ports(def.operands, values.len()).is_some_and(|ports| {
        ports.iter().zip(values).all(|(port, &value)| port.takes_element(module.ty(value)))
    });
    let per_tensor = |index: usize| {
        module.ty(values[index]).quantization().is_none_or(|params| params.granularity == Granularity::Tensor)
    };
    let fits = match def.quant {
        QuantRule::Affine { input, weights, axis, .. } => {
            per_tensor(input)
                && (per_tensor(weights)
                    || module.ty(values[weights]).quantization().map(|params| params.granularity)
                        == axis.map(Granularity::Axis))
        }
        _ => {
            operands.iter().all(|&index| per_tensor(index))
                || module.constant(values[0]).is_some() && operands.len() == 1
        }
    };
    let is_activation = |index: usize| match def.quant {
        QuantRule::Affine { input, .. } => index == input,
        rule => rule != QuantRule::Float,
    };
    let mut activations = operands
        .iter()
        .filter(|&&index| is_activation(index))
        .map(|&index| module.ty(values[index]))
        .chain(elements.iter().copied());
    let first = activations.next().and_then(Type::storage);
    let gives = |&element: &Type| def.results.first().is_some_and(|port| port.takes_element(element));
    takes && fits && activations.all(|ty| ty.storage() == first) && elements.iter().all(gives)
}

/// Hands a float op the quantized form of its weights, if they all have one.
fn take_integer_weights(module: &mut Module, op: Op, operands: Vec<usize>) {
    let constant_source = |&index: &usize| {
        let value = module.operand(op, index);
        let source = pairs::source(module, value)?;
        let is_asked_for = pairs::rounded_constant(module, value)
            .is_some_and(|(quantize, _)| !pairs::is_volatile(module, quantize));
        (module.constant(source).is_some() || is_asked_for).then_some((index, source))
    };
    let sources: Vec<_> = operands.iter().filter_map(constant_source).collect();
    if sources.len() == operands.len() || module.is(op, &CUSTOM) {
        sources.into_iter().for_each(|(index, source)| module.set_operand(op, index, source));
    }
}

/// quantize(dequantize(x))  =>  x, or a quantize from the one scale to the other
fn convert_grids_directly(ir: &mut Rewriter, op: Op) -> Match {
    let source = pairs::source(ir, ir.operand(op, 0)).or_skip()?;
    if ir.ty(source).element() == ir.ty(ir.result(op)).element() {
        return ir.replace(op, source);
    }
    let exact = ir
        .defining_op(source)
        .filter(|&first| pairs::is_volatile(ir, first))
        .map(|first| ir.operand(first, 0));
    let per_tensor = |value| {
        ir.ty(value)
            .quantization()
            .is_some_and(|params| params.granularity == Granularity::Tensor && params.bits <= 16)
    };
    expect(exact.is_some() || per_tensor(source) && per_tensor(ir.result(op)))?;
    ir.set_operand(op, 0, exact.unwrap_or(source));
    Ok(())
}

/// quantize(constant)  =>  a quantized constant; or the float one, where no kernel took up a volatile scale
fn store_rounded_constant(ir: &mut Rewriter, op: Op) -> Match {
    let (value, result) = (ir.operand(op, 0), ir.result(op));
    let (data, ty) = (pairs::float_constant(ir, value).or_skip()?, ir.ty(result));
    let users: Vec<Op> = ir.users(result).collect();
    if pairs::is_volatile(ir, op) && users.iter().any(|&user| ir.is(user, &DEQUANTIZE)) {
        for user in users {
            if ir.is(user, &DEQUANTIZE) {
                ir.replace_op(user, &[value]);
            }
        }
        return Ok(());
    }
    let stored = constants::stored(&data, ty.quantization().or_skip()?)?;
    // The layer's result carries its name, which would take more room here than a bias does.
    ir.naming = Naming::At(Location::UNKNOWN);
    let constant = pairs::quantized_constant(ir, ty, stored)?;
    ir.replace(op, constant)
}

/// quantize(variable tensor)  =>  a quantized variable tensor, so that its kernel's state lasts between calls
fn store_rounded_state(ir: &mut Rewriter, op: Op) -> Match {
    let variable = ir
        .defining_op(ir.operand(op, 0))
        .filter(|&own| ir.attrs(own).get(IS_VARIABLE).is_some())
        .or_skip()?;
    require(ir.has_one_use(ir.result(variable)), "other ops read the state")?;
    let ty = ir.ty(ir.result(op));
    let stored = constants::stored(&ir.op(variable).tensor("value")?, ty.quantization().or_skip()?)?;
    let state = pairs::quantized_constant(ir, ty, stored)?;
    ir.defining_op(state).into_iter().for_each(|own| ir.set_attr(own, IS_VARIABLE, Attr::Unit));
    ir.replace(op, state)
}
