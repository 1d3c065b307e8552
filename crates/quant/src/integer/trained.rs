//! Bringing the scales from quantization-aware training into the forms that LiteRT's kernels take.

use litesmith_ir::def::QuantRule;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Config, Diagnostic, Module, Op, Pass, Result, Session};
use litesmith_tensor::{Granularity, Quantization, Tensor};
use litesmith_tfl::ops::{DEQUANTIZE, QUANTIZE};
use litesmith_tfl::rounded::MOVE_ROUNDED_CONSTANTS;

use crate::constants;
use crate::pairs::{self, float_constant};
use crate::params::{Format, with_sign};

pub static ADAPT_TRAINED_PARAMS: Pass = Pass {
    rewrites: &[MOVE_ROUNDED_CONSTANTS],
    ..Pass::new("Give trained ranges 8 or 16 signed bits, and weights no zero point", run)
};

fn run(module: &mut Module, config: &Config, session: &mut Session) -> Result<()> {
    Driver::new(config.rewrites).run(module, session)?;
    let mut rounded_again = Vec::new();
    for op in module.all_ops() {
        if !module.is(op, &QUANTIZE)
            || module.users(module.result(op)).any(|user| !module.is(user, &DEQUANTIZE))
        {
            continue;
        }
        let Some(trained) = module.ty(module.result(op)).quantization().filter(|params| params.bits <= 16)
        else {
            continue;
        };
        let params = match float_constant(module, module.operand(op, 0)).zip(reader(module, op)) {
            Some((weights, (layer, granularity))) => {
                match centred(&weights, trained, granularity.unwrap_or(trained.granularity))? {
                    Some(params) => params,
                    None => {
                        rounded_again.push(module.op(layer).describe());
                        constants::fit(
                            &weights,
                            Format::weights(8, true),
                            granularity.unwrap_or(trained.granularity),
                        )?
                    }
                }
            }
            None => for_activations(trained),
        };
        pairs::set_params(module, op, params);
    }
    if !rounded_again.is_empty() {
        let message =
            "LiteRT takes symmetric weights of 8 bits, so those of these layers were rounded once more";
        let help = Some("train with `narrow_range=True`, at most 8 bits, and a range from -x to x".into());
        session.remarks.push(Diagnostic { notes: rounded_again, help, ..Diagnostic::warning(message) });
    }
    Ok(())
}

/// A layer that has the result of `quantize` as its weights, and the finest scales that it takes, unless it
/// may yet become a dense layer.
fn reader(module: &Module, quantize: Op) -> Option<(Op, Option<Granularity>)> {
    let mut uses =
        module.users(module.result(quantize)).flat_map(|dequantize| module.uses(module.result(dequantize)));
    uses.find_map(|used| match module.def(used.op).quant {
        QuantRule::Affine { weights, axis, .. } if weights == used.index() => {
            Some((used.op, axis.map(Granularity::Axis)))
        }
        _ => None,
    })
}

/// The trained steps without a zero point, if all `weights` are then within a byte.
fn centred(weights: &Tensor, trained: &Quantization, finest: Granularity) -> Result<Option<Quantization>> {
    let needed = constants::fit(weights, Format::weights(8, true), trained.granularity)?;
    // Kernels also take -128, which a range that is not narrow has. The slack is for rounding.
    let is_whole_byte = trained.bits == 8
        && trained.zero_points.iter().all(|zero| trained.max - zero <= 127 && zero - trained.min <= 128);
    let fits = is_whole_byte
        || needed.scales.iter().zip(&trained.scales).all(|(needed, scale)| *needed <= scale * 1.001);
    let params = Quantization {
        scales: trained.scales.clone(),
        min: if is_whole_byte && trained.max - trained.min == 255 { -128 } else { -127 },
        ..needed
    };
    Ok((fits && [Granularity::Tensor, finest].contains(&trained.granularity)).then_some(params))
}

fn for_activations(trained: &Quantization) -> Quantization {
    let bits = trained.bits.max(8);
    let (min, max) = Quantization::full_range(bits, true);
    let mut params = Quantization { min, max, ..with_sign(&Quantization { bits, ..trained.clone() }, true) };
    for ((scale, zero), trained_zero) in
        params.scales.iter_mut().zip(&mut params.zero_points).zip(&trained.zero_points).filter(|_| bits > 8)
    {
        // 16-bit kernels take no zero point, which costs a range that fills the type up to one bit.
        let reach = (trained.max - trained_zero).max(trained_zero - trained.min - 1);
        (*scale, *zero) = (*scale * (reach as f64 / max as f64).max(1.0), 0);
    }
    params
}
