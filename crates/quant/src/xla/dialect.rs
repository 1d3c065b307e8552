//! The `quantization` dialect, whose ops mark ranges and scales while StableHLO is quantized.

use litesmith_ir::def::{AttrKind, Port, attr, port, traits, types};
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Attrs, Dialect, OpDef, Value, attrs, rows};
use litesmith_ops::movement::Identity;
use litesmith_stablehlo::builder::add;
use litesmith_tensor::Quantization;

use crate::pairs::{VOLATILE, quantized_type};

pub static DIALECT: Dialect = Dialect::new("quantization", &[ROWS]);

const fn passing(name: &'static str) -> OpDef {
    const ONE: &[Port] = &[port("arg", types::ANY)];
    OpDef::new(name).takes(ONE).gives(ONE).traits(traits::NEVER_FOLDS).meaning(|_| Ok(Box::new(Identity)))
}

rows! {
    /// As `quantfork.stats`.
    STATS = passing("quantization.stats").attrs(&[
        attr("layerStats", AttrKind::Elements),
        attr("axisStats", AttrKind::Elements).optional(),
        attr("axis", AttrKind::I64).optional(),
    ]);
    QCAST = passing("quantization.qcast");
    DCAST = passing("quantization.dcast");
}

/// Whether a pair of casts goes away again where no integer op takes it up.
#[derive(Clone, Copy, PartialEq)]
pub enum Pair {
    Volatile,
    Lasting,
}

/// `value` through a pair of casts.
pub fn round(ir: &mut Rewriter, value: Value, params: Quantization, pair: Pair) -> Value {
    let attrs = if pair == Pair::Volatile { attrs![VOLATILE => Attr::Unit] } else { Attrs::new() };
    let (real, quantized) = (ir.ty(value), quantized_type(ir, value, params));
    let stored = add(ir, &QCAST, &[value], attrs, quantized);
    add(ir, &DCAST, &[stored], Attrs::new(), real)
}
