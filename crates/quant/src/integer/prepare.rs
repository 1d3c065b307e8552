//! The pass that marks every value with its scale and zero point.

use litesmith_ir::dialects::arith;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Config, Module, Op, Pass, Place, Result, Session, ensure};
use litesmith_tensor::{DType, Quantization};
use litesmith_tfl::ops::{DEQUANTIZE, PSEUDO_CONST, QUANTIZE, SHAPE};

use super::{WeightBits, layers, propagate, recurrent, stats};
use crate::pairs::{self, is_float};
use crate::params::{Format, Range, with_sign};
use crate::precision::wants_integers;

pub static PREPARE_QUANTIZE: Pass<PrepareQuantize> =
    Pass::new("Turn ranges into quantize and dequantize ops, and spread them", run);

#[derive(Clone)]
pub struct PrepareQuantize {
    pub signed: bool,
    /// Of activations: 8 or 16.
    pub bits: u32,
    /// Gives layers with 16-bit activations 64-bit sums, which cannot overflow.
    pub wide_bias: bool,
    pub per_tensor: bool,
    /// Of the layers for which nothing else was chosen.
    pub weight_bits: WeightBits,
    /// Rounds scales to float32 before zero points are found.
    pub float_scales: bool,
    pub marks: Marks,
    /// Functions whose float inputs hold the integers from 0 to 255.
    pub byte_input_functions: Vec<String>,
    pub ignores_byte_inputs: bool,
    /// Where the model rounds a value for only some of its users, the others get it as it is, and not clipped.
    pub keeps_unrounded_uses: bool,
}

impl Default for PrepareQuantize {
    fn default() -> Self {
        Self {
            signed: false,
            bits: 8,
            wide_bias: false,
            per_tensor: false,
            weight_bits: WeightBits::Eight,
            float_scales: false,
            marks: Marks::default(),
            byte_input_functions: Vec::new(),
            ignores_byte_inputs: false,
            keeps_unrounded_uses: false,
        }
    }
}

/// How many of its scales a model brings along.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Marks {
    /// Those of constants and of fixed ranges are added.
    #[default]
    Partial,
    Complete,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub activations: Format,
    pub per_channel: bool,
    pub weight_bits: WeightBits,
    pub wide_bias: bool,
    pub float_scales: bool,
    /// Whether constants and fixed ranges get scales that the model does not give them.
    pub infers_ranges: bool,
    pub keeps_unrounded_uses: bool,
}

impl Settings {
    pub fn new(bits: u32, signed: bool) -> Self {
        let activations = Format::activations(bits, signed);
        Self {
            activations,
            per_channel: signed,
            weight_bits: WeightBits::Eight,
            wide_bias: false,
            float_scales: false,
            infers_ranges: true,
            keeps_unrounded_uses: false,
        }
    }

    fn of(config: &PrepareQuantize) -> Result<Self> {
        let (bits, signed) = (config.bits, config.signed);
        ensure!(bits == 8 || bits == 16 && signed, "activations have 8 bits, or 16 with `quantize-signed`");
        Ok(Self {
            per_channel: signed && !config.per_tensor,
            weight_bits: config.weight_bits,
            wide_bias: config.wide_bias,
            float_scales: config.float_scales,
            infers_ranges: config.marks == Marks::Partial,
            keeps_unrounded_uses: config.keeps_unrounded_uses,
            ..Self::new(bits, signed)
        })
    }
}

fn run(module: &mut Module, config: &Config<PrepareQuantize>, session: &mut Session) -> Result<()> {
    let settings = Settings::of(config)?;
    gather_constants(module, session)?;
    if settings.activations.signed {
        module.all_ops().into_iter().for_each(|op| make_signed(module, op));
        module.all_ops().into_iter().for_each(|op| requantize_pixels(module, op, settings.activations.bits));
    }
    if !config.ignores_byte_inputs {
        for name in &config.byte_input_functions {
            mark_byte_inputs(module, name, settings.activations);
        }
    }
    stats::to_pairs(module, settings)?;
    module.all_ops().into_iter().for_each(|op| route_through_pair(module, op, settings));
    complete(module, settings)
}

/// Gives a scale to every value whose scale follows from those that are there.
pub(super) fn complete(module: &mut Module, settings: Settings) -> Result<()> {
    propagate::spread(module, settings);
    if settings.infers_ranges {
        layers::mark_constants(module, settings)?;
    }
    for op in module.all_ops() {
        let marked = layers::fit_sums(module, op)
            .and_then(|()| layers::mark_bias(module, op, settings))
            .and_then(|()| recurrent::mark(module, op));
        marked.map_err(|error| module.op(op).blame(error))?;
    }
    for op in module.all_ops() {
        if module.is(op, &arith::CONSTANT) && module.is_dead(op) {
            module.erase(op);
        }
    }
    Ok(())
}

/// Puts all constants, in one spelling, at the top of their functions.
pub(crate) fn gather_constants(module: &mut Module, session: &mut Session) -> Result<()> {
    for op in module.all_ops() {
        if module.is(op, &PSEUDO_CONST) {
            module.set_def(op, &arith::CONSTANT);
        }
    }
    Driver::new(&[]).run(module, session)
}

fn make_signed(module: &mut Module, op: Op) {
    if module.is(op, &QUANTIZE)
        && module.users(module.result(op)).all(|user| module.is(user, &DEQUANTIZE))
        && let Some(params) = module.ty(module.result(op)).quantization().filter(|params| !params.signed)
    {
        pairs::set_params(module, op, with_sign(params, true));
    }
}

/// An input that is uint8 from the start keeps that type, but the layers after it compute in signed integers.
fn requantize_pixels(module: &mut Module, op: Op, bits: u32) {
    let Some(&real) = module.results(op).first().filter(|_| module.is(op, &DEQUANTIZE)) else { return };
    let is_input = module.defining_op(module.operand(op, 0)).is_none();
    let Some(own) = pairs::params_before(module, real).filter(|own| is_input && !own.signed && own.bits == 8)
    else {
        return;
    };
    /// Each step of 8 bits becomes this many of 16, which then hold all its values on either side of zero.
    const FINER_STEPS: f64 = 128.0;
    let params = match bits {
        8 => with_sign(own, true),
        _ => Quantization::per_tensor(bits, true, own.scales[0] / FINER_STEPS, 0),
    };
    pairs::attach(module, real, params, |_, _| true);
}

fn mark_byte_inputs(module: &mut Module, function: &str, format: Format) {
    let Some(body) = module.function(function).and_then(|function| module.body(function)) else { return };
    for input in module.arguments(body).to_vec().into_iter().rev() {
        if is_float(module, input) && pairs::sink(module, input).is_none() {
            pairs::attach(module, input, format.params(Range { min: 0.0, max: 255.0 }), |_, _| true);
        }
    }
}

/// An integer kernel has no float result, so all users of a result that is quantized get the rounded one.
fn route_through_pair(module: &mut Module, quantize: Op, settings: Settings) {
    if !module.is(quantize, &QUANTIZE) {
        return;
    }
    let (value, quantized) = (module.operand(quantize, 0), module.result(quantize));
    let reads_numbers = |user| !module.is(user, &QUANTIZE) && !module.is(user, &SHAPE);
    if settings.keeps_unrounded_uses
        && !pairs::is_volatile(module, quantize)
        && module.users(value).any(reads_numbers)
    {
        return;
    }
    let producer = module.defining_op(value).filter(|&op| wants_integers(module, op));
    let is_plain_user = |module: &Module, op| !module.is(op, &QUANTIZE);
    if let Some(producer) = producer
        && module.ty(value).dtype() == Some(DType::F32)
        && module.ty(quantized).quantization().is_some()
        && module.users(value).any(|user| is_plain_user(module, user))
    {
        module.insert(quantize, Place::After(producer));
        let existing = module.users(quantized).find(|&user| module.is(user, &DEQUANTIZE));
        let rounded = match existing {
            Some(dequantize) => {
                module.insert(dequantize, Place::After(quantize));
                module.result(dequantize)
            }
            None => pairs::dequantize(&mut pairs::after(module, quantized), quantized),
        };
        module.replace_uses_if(value, rounded, |module, used| is_plain_user(module, used.op));
    }
}
