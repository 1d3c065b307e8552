//! Only recent kernels requantize from 8 bits to 16. Every release gets there by way of float.

use litesmith_ir::{Config, Module, Pass, Result, Session};

use super::support::*;

pub static REQUANTIZE_THROUGH_FLOAT: Pass<RequantizeThroughFloat> =
    Pass::new("Dequantize 8-bit values before they are quantized to 16 bits", run);

#[derive(Clone, Default)]
pub struct RequantizeThroughFloat {
    pub only_in_loops: bool,
}

fn run(module: &mut Module, config: &Config<RequantizeThroughFloat>, _: &mut Session) -> Result<()> {
    let only_in_loops = config.only_in_loops;
    let bits = |module: &Module, value| module.ty(value).quantization().map(|parameters| parameters.bits);
    for op in module.all_ops() {
        if !module.is(op, &QUANTIZE)
            || only_in_loops && !module.ancestors(op).any(|outer| module.is(outer, &WHILE))
        {
            continue;
        }
        let narrow = module.operand(op, 0);
        if (bits(module, narrow), bits(module, module.result(op))) == (Some(8), Some(16)) {
            let ty = module.ty(narrow).with_element(DType::F32);
            let dequantize = Rewriter::before(module, op).add_op(&DEQUANTIZE, &[narrow], &[ty], Attrs::new());
            module.set_operand(op, 0, module.result(dequantize));
        }
    }
    Ok(())
}
