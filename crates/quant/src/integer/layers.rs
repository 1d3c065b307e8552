//! Scales and zero points for weights, biases and other constants.

use litesmith_ir::def::{QuantRule, traits};
use litesmith_ir::{Module, Op, Result, Value};
use litesmith_tensor::{Granularity, Quantization, Tensor};
use litesmith_tfl::ops::PRELU;
use rustc_hash::FxHashMap;

use super::narrow_weights::{self, WeightBits};
use super::prepare::Settings;
use super::sums::{self, LARGEST_SUM};
use crate::constants;
use crate::pairs::{self, float_constant, float_operands, params_before};
use crate::params::{Format, for_sums};
use crate::precision::{Scales, wants_integers};

/// Half of int32's range is left for the products that are added to a bias.
pub(crate) const LARGEST_BIAS: f64 = (i32::MAX / 2) as f64;
/// The kernels take a factor below 2^-32 for zero, and would so lose a bias of more steps than this.
const LARGEST_WIDE_BIAS: f64 = (1u64 << 31) as f64;

/// Gives each constant operand that needs one a scale that covers it.
pub(super) fn mark_constants(module: &mut Module, settings: Settings) -> Result<()> {
    let mut shared: FxHashMap<(Value, Format, Granularity), Value> = FxHashMap::default();
    for op in module.all_ops() {
        for index in float_operands(module, op) {
            let value = module.operand(op, index);
            let Some((data, (format, granularity))) =
                float_constant(module, value).zip(format_for(module, op, index, settings))
            else {
                continue;
            };
            if let Some(&rounded) = shared.get(&(value, format, granularity)) {
                module.set_operand(op, index, rounded);
                continue;
            }
            let params = match format.narrow {
                true if format.bits < 8 => constants::fit(&data, format, granularity)
                    .and_then(|params| narrow_weights::clip(&data, params)),
                true => constants::fit(&data, format, granularity),
                false => {
                    constants::range(&data).map(|(range, _)| format.params(range.or_least(range.magnitude())))
                }
            };
            let params = params.map_err(|error| module.op(op).blame(error))?;
            shared.insert((value, format, granularity), pairs::attach_to_operand(module, op, index, params));
        }
    }
    Ok(())
}

fn format_for(module: &Module, op: Op, index: usize, settings: Settings) -> Option<(Format, Granularity)> {
    let neighbour = module.operands(op).iter().find_map(|&value| params_before(module, value));
    let activations = neighbour.map_or(settings.activations, Format::of);
    let weights = |axis: Option<usize>| {
        let granularity = axis
            .filter(|_| settings.per_channel && Scales::of(module, op) != Some(Scales::Tensor))
            .map_or(Granularity::Tensor, Granularity::Axis);
        let takes_narrow = activations.signed && activations.bits == 8;
        let bits = if takes_narrow { settings.weight_bits.of(module, op) } else { WeightBits::Eight };
        Some((Format::weights(bits as u32, activations.signed), granularity))
    };
    match module.def(op).quant {
        _ if module.def(op).has(traits::TERMINATOR) => Some((activations, Granularity::Tensor)),
        _ if !wants_integers(module, op) => None,
        _ if module.is(op, &PRELU) && index == 1 => weights(None),
        QuantRule::Affine { weights: own, axis, .. } if own == index => weights(axis),
        QuantRule::Affine { bias, .. } if bias == Some(index) => None,
        QuantRule::Affine { .. } | QuantRule::Free | QuantRule::Fixed(_) => {
            Some((activations, Granularity::Tensor))
        }
        QuantRule::Float | QuantRule::SameScale | QuantRule::Lookup { .. } => None,
    }
}

/// Widens the scales of an 8-bit layer's weights where some input would overflow its sums.
pub(super) fn fit_sums(module: &mut Module, op: Op) -> Result<()> {
    let QuantRule::Affine { input, weights, .. } = module.def(op).quant else { return Ok(()) };
    let params_of = |index| params_before(module, *module.operands(op).get(index)?);
    let Some((input, own)) = params_of(input).zip(params_of(weights)) else { return Ok(()) };
    let largest_product = sums::largest_level(input) * sums::largest_level(own);
    let is_long = sums::term_count(module.op(op)).is_some_and(|count| count * largest_product > LARGEST_SUM);
    let rounded = pairs::rounded_constant(module, module.operand(op, weights));
    let Some(rounded) = rounded.filter(|_| input.bits <= 8 && is_long && wants_integers(module, op)) else {
        return Ok(());
    };
    let mut widened = own.clone();
    for (channel, sum) in sums::largest_sums(module.op(op), &rounded.1, input)?.into_iter().enumerate() {
        let scale = &mut widened.scales[channel % own.scales.len()];
        *scale = scale.max(sum / LARGEST_SUM);
    }
    if widened != *own {
        set_weights_params(module, op, weights, rounded, widened);
    }
    Ok(())
}

/// Puts the bias on the scale of the layer's sums, once its input and weights have theirs.
pub(super) fn mark_bias(module: &mut Module, op: Op, settings: Settings) -> Result<()> {
    let QuantRule::Affine { input, weights, bias: Some(bias), .. } = module.def(op).quant else {
        return Ok(());
    };
    let params_of = |module: &Module, index| params_before(module, *module.operands(op).get(index)?);
    let Some(input) = params_of(module, input).filter(|_| wants_integers(module, op)) else { return Ok(()) };
    if !float_operands(module, op).contains(&bias) || params_of(module, weights).is_none() {
        return Ok(());
    }
    let Some(data) = bias_data(module, op, bias)? else { return Ok(()) };
    let (bits, largest) =
        if settings.wide_bias && input.bits > 8 { (64, LARGEST_WIDE_BIAS) } else { (32, LARGEST_BIAS) };
    let Some(own) = params_of(module, weights) else { return Ok(()) };
    let channels = own.scales.len().max(input.scales.len());
    let scale = |params: &Quantization, channel: usize| params.scales[channel % params.scales.len()];
    let mut scales: Vec<f64> =
        (0..channels).map(|channel| scale(input, channel) * scale(own, channel)).collect();
    if let Some(data) = data
        && let Some(rounded) = pairs::rounded_constant(module, module.operand(op, weights))
        && own.scales.len() == channels
        && own.min > Quantization::full_range(own.bits, own.signed).0
    {
        let mut widened = own.clone();
        for (index, value) in data.to_f64s()?.into_iter().enumerate() {
            let (channel, least) = (index % channels, value.abs() / largest);
            if least > scales[channel] && least.is_finite() {
                (scales[channel], widened.scales[channel]) = (least, least / scale(input, channel));
            }
        }
        if widened != *own {
            set_weights_params(module, op, weights, rounded, widened);
        }
    }
    pairs::attach_to_operand(module, op, bias, for_sums(bits, scales));
    Ok(())
}

/// `None` for a bias that has its scale, and `Some(None)` for one that is not a constant.
/// A trained scale on a bias is not the one that kernels need, so that is taken off.
fn bias_data(module: &mut Module, op: Op, bias: usize) -> Result<Option<Option<Tensor>>> {
    let value = module.operand(op, bias);
    match (params_before(module, value), pairs::rounded_constant(module, value)) {
        (Some(params), Some((_, data))) if params.bits < 32 => {
            let snapped = constants::rounded(&data, params)?;
            let constant = pairs::after(module, value).make_constant(snapped.clone());
            module.set_operand(op, bias, constant);
            Ok(Some(Some(snapped)))
        }
        (Some(_), _) => Ok(None),
        (None, _) => Ok(Some(float_constant(module, value))),
    }
}

/// Gives one layer's weights another scale, and leaves those of layers that share them alone.
fn set_weights_params(
    module: &mut Module,
    op: Op,
    index: usize,
    (quantize, data): (Op, Tensor),
    params: Quantization,
) {
    if module.has_one_use(module.operand(op, index)) && module.has_one_use(module.result(quantize)) {
        pairs::set_params(module, quantize, params);
    } else {
        let value = module.operand(op, index);
        let ir = &mut pairs::after(module, value);
        let copy = ir.make_constant(data);
        let rounded = pairs::round(ir, copy, params);
        module.set_operand(op, index, rounded);
    }
}
