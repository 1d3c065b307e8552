//! A quantized module that computes in float, and remembers where it rounded.

use litesmith_ir::{Module, Op, Result, Value};
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::{DEQUANTIZE, PSEUDO_CONST, QUANTIZE};
use litesmith_tfl::quantfork::STATS;
use rustc_hash::FxHashMap;

/// Ops and values have the ids that they have in the quantized module.
pub(super) struct Twin {
    pub module: Module,
    /// The parameters of each value and constant that was quantized.
    pub params: FxHashMap<Value, &'static Quantization>,
}

impl Twin {
    pub fn new(quantized: &Module) -> Result<Self> {
        let mut twin = Self { module: quantized.clone(), params: FxHashMap::default() };
        for op in quantized.all_ops() {
            let blocks = quantized.regions(op).iter().flat_map(|&region| quantized.blocks(region));
            for &value in blocks.flat_map(|&block| quantized.arguments(block)).chain(quantized.results(op)) {
                if let Some(params) = quantized.ty(value).quantization() {
                    twin.params.insert(value, params);
                    twin.module.set_type(value, quantized.ty(value).with_element(DType::F32));
                }
            }
            twin.convert(op)?;
        }
        twin.module.functions().into_iter().for_each(|function| twin.module.sync_function_type(function));
        Ok(twin)
    }

    fn convert(&mut self, op: Op) -> Result<()> {
        let module = &mut self.module;
        let &[result] = module.results(op) else { return Ok(()) };
        let stored = module.attrs(op).get("value").and_then(|value| value.as_tensor()).cloned();
        if let Some((stored, &params)) = stored.zip(self.params.get(&result)) {
            let real = Tensor::deferred(DType::F32, stored.shape(), vec![stored.clone()], |stored| {
                params.dequantize(&stored[0])
            })?;
            module.set_def(op, &PSEUDO_CONST);
            module.set_attr(op, "value", real);
        } else if module.is(op, &QUANTIZE) {
            // The evaluator takes this op for the identity.
            module.set_def(op, &STATS);
        } else if module.is(op, &DEQUANTIZE) && self.params.contains_key(&module.operand(op, 0)) {
            module.replace_op(op, &[module.operand(op, 0)]);
        }
        Ok(())
    }
}
