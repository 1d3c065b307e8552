//! Tidying up after quantization, and giving a model integer inputs and outputs.

use litesmith_ir::def::QuantRule;
use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{
    Config, Module, Op, Pass, Result, Session, Signature, Type, Value, ensure, error, rewrites,
};
use litesmith_tensor::{DType, Granularity, Quantization};
use litesmith_tfl::ops::{DEQUANTIZE, QUANTIZE, RESHAPE, TRANSPOSE};

use super::kernel_limits::{FITTINGS, least_scale};
use super::states::INTEGER_STATES;
use crate::pairs::{self, is_float};
use crate::params::with_sign;
use crate::weights::CustomOps;

const DROP_PAIRS: &[Rewrite] =
    rewrites![drop_unused_pair: [DEQUANTIZE], move_quantized_constant: [RESHAPE, TRANSPOSE]];
const MERGE: &[Rewrite] = rewrites![produce_on_final_grid: [QUANTIZE]];

pub static REMOVE_QDQ: Pass =
    Pass::rewriting("Drop the quantize and dequantize ops that no kernel took up", &[DROP_PAIRS]);

pub static POST_QUANTIZE: Pass<PostQuantize> = Pass {
    rewrites: &[DROP_PAIRS, MERGE, INTEGER_STATES, FITTINGS],
    ..Pass::new(
        "Give functions their quantized inputs and outputs, and drop needless conversions",
        post_quantize,
    )
};

#[derive(Clone, Default)]
pub struct PostQuantize {
    pub keeps_float_io: bool,
    /// Those that may be dropped when they are unused.
    pub pure_custom_ops: CustomOps<bool>,
}

pub static MODIFY_IO_NODES: Pass<ModifyIo> =
    Pass::new("Give a quantized model's entry points integer inputs and outputs", modify_io);

#[derive(Clone, Default)]
pub struct ModifyIo {
    /// The integers for inputs, and for outputs. `None` leaves them in float.
    pub types: [Option<DType>; 2],
    /// Fails if a float input or output has no integer form.
    pub requires_all: bool,
}

fn post_quantize(module: &mut Module, config: &Config<PostQuantize>, session: &mut Session) -> Result<()> {
    let custom = &config.pure_custom_ops;
    for op in module.all_ops().into_iter().rev() {
        if custom.setting(module, op) == Some(&true)
            && module.results(op).iter().all(|&result| !module.is_used(result))
        {
            module.erase(op);
        }
    }
    if !config.keeps_float_io {
        module.erase_dead_ops(module.root());
        for function in module.functions() {
            if module.is_public(function) {
                expose(module, function, [Some(Io::AsStored); 2], false)?;
            }
        }
    }
    Driver::new(config.rewrites).run(module, session)
}

/// dequantize(volatile quantize(x))  =>  x
fn drop_unused_pair(ir: &mut Rewriter, op: Op) -> Match {
    let quantize =
        ir.defining_op(ir.operand(op, 0)).filter(|&quantize| pairs::is_volatile(ir, quantize)).or_skip()?;
    let exact = ir.operand(quantize, 0);
    if is_float(ir, exact) {
        return ir.replace(op, exact);
    }
    ir.set_operand(op, 0, exact);
    Ok(())
}

/// reshape(quantized constant), or a transpose  =>  a quantized constant
fn move_quantized_constant(ir: &mut Rewriter, op: Op) -> Match {
    let ty = ir.ty(ir.result(op));
    let params = ty.quantization().or_skip()?;
    let operands: Option<Vec<_>> = ir.operands(op).iter().map(|&value| ir.constant(value).cloned()).collect();
    let moved = ir.op(op).meaning()?.eval(&operands.or_skip()?)?.swap_remove(0);
    params.run_length(moved.shape())?;
    let constant = pairs::quantized_constant(ir, ty, moved)?;
    ir.replace(op, constant)
}

/// quantize(op(x))  =>  op(x), where the kernel can rescale to any scale
fn produce_on_final_grid(ir: &mut Rewriter, op: Op) -> Match {
    let (value, ty) = (ir.operand(op, 0), ir.ty(ir.result(op)));
    let (from, to) = ir.ty(value).quantization().zip(ty.quantization()).or_skip()?;
    let producer = ir.defining_op(value).or_skip()?;
    expect(matches!(ir.def(producer).quant, QuantRule::Free | QuantRule::Affine { .. }))?;
    require(ir.has_one_use(value), "the first scale is used elsewhere")?;
    require(
        from.storage() == to.storage() && to.granularity == Granularity::Tensor,
        "the kernel cannot give that type",
    )?;
    require(to.scales[0] >= least_scale(ir, producer), "the kernel cannot give steps that fine")?;
    let starts_at_zero = |params: &Quantization| params.zero_points[0] == params.min;
    require(!starts_at_zero(from) || starts_at_zero(to), "the first scale may stand for a ReLU")?;
    ir.set_type(value, ty);
    ir.replace(op, value)
}

#[derive(Clone, Copy, PartialEq)]
enum Io {
    AsStored,
    Integer { bits: u32, signed: bool },
}

impl Io {
    fn of(dtype: DType) -> Self {
        Self::Integer { bits: 8 * dtype.size() as u32, signed: dtype.is_signed_integer() }
    }

    /// The parameters that callers see for a value on `inner`.
    fn params(self, inner: Type) -> Result<Option<Quantization>> {
        let (Self::Integer { bits, signed }, Some(inner)) = (self, inner.quantization()) else {
            return Ok(None);
        };
        ensure!(inner.bits == bits, "the model computes in {} bits next to it, not {bits}", inner.bits);
        Ok((inner.signed != signed).then(|| with_sign(inner, signed)))
    }
}

fn modify_io(module: &mut Module, config: &Config<ModifyIo>, _: &mut Session) -> Result<()> {
    let [inputs, outputs] = config.types;
    let wanted = config.types.map(|dtype| dtype.map(Io::of));
    let mut functions: Vec<Op> = Signature::all(module).iter().map(|signature| signature.function).collect();
    functions.extend(module.function("main").filter(|main| !functions.contains(main)));
    for function in functions {
        expose(module, function, wanted, config.requires_all)?;
        let signature = Signature::of(module, function);
        let sides = [
            (inputs, signature.input_names(), &signature.inputs),
            (outputs, signature.output_names(), &signature.outputs),
        ];
        for (asked, names, ends) in sides {
            let Some(asked) = asked else { continue };
            let floats = names.iter().zip(ends).filter(|(_, end)| end.ty.dtype() == Some(DType::F32));
            let left: Vec<String> = floats.map(|(name, _)| format!("`{name}`")).collect();
            if config.requires_all && !left.is_empty() {
                return Err(error!(
                    "{} cannot be {asked}, as the op next to it stays in float",
                    left.join(", ")
                )
                .help("add `--strict`, which uses integers wherever LiteRT can, or drop `--io-type`"));
            }
        }
    }
    Ok(())
}

/// Takes away the conversions from a function's float inputs and to its float outputs. With `all`, also
/// from an input that has float users, which then get it rounded.
fn expose(module: &mut Module, function: Op, [inputs, outputs]: [Option<Io>; 2], all: bool) -> Result<()> {
    let Some((body, end)) = module.body(function).and_then(|body| Some((body, module.terminator(body)?)))
    else {
        return Ok(());
    };
    if let Some(io) = inputs {
        for input in module.arguments(body).to_vec() {
            expose_input(module, input, io, all)
                .map_err(|error| error.context("an input cannot have the type that is asked for"))?;
        }
    }
    for (index, io) in (0..module.operands(end).len()).zip(outputs.into_iter().cycle()) {
        let value = module.operand(end, index);
        let Some(mut source) = pairs::source(module, value) else { continue };
        if io == Io::AsStored && module.users(value).any(|user| user != end) {
            continue;
        }
        if let Some(params) = io
            .params(module.ty(source))
            .map_err(|error| error.context("an output cannot have the type that is asked for"))?
        {
            source = pairs::quantize(&mut pairs::after(module, value), source, params);
        }
        module.set_operand(end, index, source);
    }
    module.erase_dead_ops(function);
    module.sync_function_type(function);
    Ok(())
}

fn expose_input(module: &mut Module, input: Value, io: Io, all: bool) -> Result<()> {
    let quantize = module
        .users(input)
        .filter(|&user| module.is(user, &QUANTIZE))
        .last()
        .filter(|_| all || module.has_one_use(input));
    let Some(quantize) = quantize.filter(|_| is_float(module, input)) else { return Ok(()) };
    let (inner, others) =
        (module.ty(module.result(quantize)), module.users(input).any(|user| !module.is(user, &QUANTIZE)));
    let outer = io.params(inner)?;
    module.set_type(input, outer.clone().map_or(inner, |params| inner.with_element(Type::quantized(params))));
    if others {
        let real = pairs::dequantize(&mut pairs::after(module, input), input);
        let own = module.defining_op(real);
        module.replace_uses_if(input, real, |module, used| {
            Some(used.op) != own && !module.is(used.op, &QUANTIZE)
        });
    }
    if outer.is_none() {
        module.replace_op(quantize, &[input]);
    }
    Ok(())
}
