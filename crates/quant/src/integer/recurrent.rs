//! The scales of LSTM and SVDF kernels, which differ from one operand to the next.

use litesmith_ir::{Module, Op, Result, Type, TypeKind, Value};
use litesmith_tensor::{DType, Granularity, Quantization};
use litesmith_tfl::builtin::Builtin;
use litesmith_tfl::ops::{LSTM, LSTM_INTERMEDIATES, SVDF, UNIDIRECTIONAL_SEQUENCE_LSTM};

use crate::constants;
use crate::pairs::{self, float_constant, params_before};
use crate::params::{Format, Range, for_sums};
use crate::precision::wants_integers;

pub const PROJECTION: usize = 16;
pub const OUTPUT_STATE: usize = 18;
pub const CELL_STATE: usize = 19;
/// The layer-norm coefficients of the forget gate, which every normalizing LSTM has.
pub const FORGET_NORM: usize = 21;
const HIDDEN: &str = LSTM_INTERMEDIATES[4];
const SVDF_STATE: usize = 4;

pub fn states(module: &Module, op: Op) -> &'static [usize] {
    Builtin::of(module.def(op)).map_or(&[], |builtin| builtin.states)
}

pub fn is_recurrent(module: &Module, op: Op) -> bool {
    !states(module, op).is_empty()
}

pub fn is_lstm(module: &Module, op: Op) -> bool {
    module.is(op, &LSTM) || module.is(op, &UNIDIRECTIONAL_SEQUENCE_LSTM)
}

pub fn has_integer_kernel(module: &Module, op: Op) -> bool {
    is_lstm(module, op) || module.is(op, &SVDF)
}

/// The operand that holds the op's last result, and so shares its scale.
pub(super) fn output_state(module: &Module, op: Op) -> Option<usize> {
    (is_lstm(module, op) && wants_integers(module, op)).then_some(OUTPUT_STATE)
}

/// The parameters for `value`, if it is a state that kernels keep in 16 bits.
pub(super) fn state_params(module: &Module, value: Value, range: Range) -> Option<Quantization> {
    let magnitude = range.padded().magnitude();
    module.uses(value).find_map(|used| match used.index() {
        CELL_STATE if is_lstm(module, used.op) => {
            Some(Quantization::per_tensor(16, true, magnitude.log2().ceil().exp2() / 32768.0, 0))
        }
        SVDF_STATE if module.is(used.op, &SVDF) => {
            Some(Format::weights(16, true).params(Range::around_zero(magnitude)))
        }
        _ => None,
    })
}

/// Gives an LSTM the range of its last gate's product, and placeholders for the inner tensors before it.
pub fn set_hidden_range(module: &mut Module, op: Op, range: Range) {
    let calibrated =
        Type::new(TypeKind::Opaque(format!("!quant.calibrated<f32<{:?}:{:?}>>", range.min, range.max)));
    for name in LSTM_INTERMEDIATES {
        module.set_attr(
            op,
            name,
            Type::tensor(if name == HIDDEN { calibrated } else { DType::F32.into() }, &[0]),
        );
    }
}

fn calibrated_range(ty: Type) -> Option<Range> {
    let text = ty.element().to_string();
    let (min, max) = text.strip_prefix("!quant.calibrated<f32<")?.strip_suffix(">>")?.split_once(':')?;
    Some(Range { min: min.trim().parse().ok()?, max: max.trim().parse().ok()? })
        .filter(|range| range.width().is_finite())
}

/// Marks the weights, the biases and the inner tensors of an op whose input has a scale.
pub(super) fn mark(module: &mut Module, op: Op) -> Result<()> {
    if !has_integer_kernel(module, op) || !wants_integers(module, op) || scale(module, op, 0).is_none() {
        return Ok(());
    }
    if is_lstm(module, op) {
        return mark_lstm(module, op);
    }
    mark_weights(module, op, [1], Format::weights(8, true))?;
    if let Some(data) = float_constant(module, module.operand(op, 2)) {
        // Ten bits, so that sums over time fit in 32.
        let unit = constants::fit(&data, Format::weights(2, true), Granularity::Tensor)?.scales[0];
        let params =
            Quantization { min: -512, max: 512, ..Quantization::per_tensor(16, true, unit / 512.0, 0) };
        pairs::attach_to_operand(module, op, 2, params);
    }
    mark_bias(module, op, 3, [scale(module, op, SVDF_STATE), scale(module, op, 2)]);
    Ok(())
}

fn mark_lstm(module: &mut Module, op: Op) -> Result<()> {
    for name in LSTM_INTERMEDIATES {
        let ty = module.attrs(op).get(name).and_then(|attr| attr.as_type());
        if let Some((ty, range)) = ty.and_then(|ty| Some((ty, calibrated_range(ty)?))) {
            let format =
                if name == HIDDEN { Format::activations(8, true) } else { Format::weights(16, true) };
            module.set_attr(op, name, ty.with_element(Type::quantized(format.params(range.padded()))));
        }
    }
    // Without a projection, the kernel writes its output with the scale and zero point of this inner tensor.
    if !module.op(op).has_operand(PROJECTION)
        && let Some(output) = params_before(module, module.operand(op, OUTPUT_STATE))
        && let Some(hidden) = module.attrs(op).get(HIDDEN).and_then(|attr| attr.as_type())
    {
        module.set_attr(op, HIDDEN, hidden.with_element(Type::quantized(output.clone())));
    }
    mark_weights(module, op, (1..=8).chain([PROJECTION]), Format::weights(8, true))?;
    mark_weights(module, op, (9..=11).chain(20..=23), Format::weights(16, true))?;
    for gate in 0..4 {
        let factors = match module.op(op).has_operand(FORGET_NORM) {
            true => [scale(module, op, 20 + gate), Some(1.0 / 1024.0)],
            false => [scale(module, op, 0), scale(module, op, 1 + gate)],
        };
        mark_bias(module, op, 12 + gate, factors);
    }
    let hidden =
        module.attrs(op).get(HIDDEN).and_then(|attr| attr.as_type()?.quantization()?.scales.first().copied());
    mark_bias(module, op, PROJECTION + 1, [scale(module, op, PROJECTION), hidden]);
    Ok(())
}

fn scale(module: &Module, op: Op, index: usize) -> Option<f64> {
    params_before(module, *module.operands(op).get(index)?)?.scales.first().copied()
}

fn mark_weights(
    module: &mut Module,
    op: Op,
    operands: impl IntoIterator<Item = usize>,
    format: Format,
) -> Result<()> {
    for index in operands {
        if let Some(data) = module.operands(op).get(index).and_then(|&value| float_constant(module, value)) {
            pairs::attach_to_operand(module, op, index, constants::fit(&data, format, Granularity::Tensor)?);
        }
    }
    Ok(())
}

fn mark_bias(module: &mut Module, op: Op, index: usize, factors: [Option<f64>; 2]) {
    if let [Some(a), Some(b)] = factors
        && float_constant(module, module.operand(op, index)).is_some()
    {
        pairs::attach_to_operand(module, op, index, for_sums(32, vec![a * b]));
    }
}
