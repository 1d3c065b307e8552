//! Turning the casts that mark scales into StableHLO's own ops, or dropping them.

use litesmith_ir::{Attr, Config, Module, Op, Pass, Place, Result, Session, Type, attrs};
use litesmith_stablehlo::builder::{add, builder};
use litesmith_stablehlo::ops::{CONSTANT, UNIFORM_DEQUANTIZE, UNIFORM_QUANTIZE};
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::dialect::{DCAST, QCAST};
use crate::constants;
use crate::pairs::{self, VOLATILE, float_constant};

pub static POST_QUANTIZE: Pass = Pass::new(
    "Drop the casts that no op took up, store weights as integers, and turn the rest into StableHLO",
    run,
);

/// The quantized constants of each function and type, with the real data of each.
type Stored = FxHashMap<(Option<Op>, Type), Vec<(Tensor, Op)>>;

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    module.all_ops().into_iter().for_each(|op| drop_unused_pair(module, op));
    module.erase_dead_ops(module.root());
    let mut stored = Stored::default();
    for op in module.all_ops() {
        if module.is(op, &DCAST) {
            module.set_def(op, &UNIFORM_DEQUANTIZE);
        } else if module.is(op, &QCAST)
            && !store(module, op, &mut stored).map_err(|error| module.op(op).blame(error))?
        {
            module.set_def(op, &UNIFORM_QUANTIZE);
            module.attrs_mut(op).remove(VOLATILE);
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

/// dcast(volatile qcast(x))  =>  x
fn drop_unused_pair(module: &mut Module, op: Op) {
    let Some(&(mut value)) = module.operands(op).first().filter(|_| module.is(op, &DCAST)) else { return };
    while let Some(qcast) = module.defining_op(value).filter(|&own| pairs::is_volatile(module, own)) {
        value = module.operand(qcast, 0);
    }
    if module.ty(value) == module.ty(module.result(op)) {
        module.replace_op(op, &[value]);
    }
}

/// qcast(constant)  =>  a quantized constant, which tied weights share. Returns whether the operand is a constant.
fn store(module: &mut Module, qcast: Op, stored: &mut Stored) -> Result<bool> {
    let (value, ty) = (module.operand(qcast, 0), module.ty(module.result(qcast)));
    let (Some(real), Some(params), Some(origin)) =
        (float_constant(module, value), ty.quantization(), module.defining_op(value))
    else {
        return Ok(false);
    };
    let function = module.function_of(qcast);
    let alike = stored.entry((function, ty)).or_default();
    let constant = match alike
        .iter()
        .find(|(own, _)| *own == real)
        .zip(function.and_then(|op| module.body(op)))
    {
        Some((&(_, twin), body)) => {
            module.insert(twin, Place::Start(body));
            module.result(twin)
        }
        None => {
            let data = Attr::elements(ty.with_element(params.storage()), constants::stored(&real, params)?);
            let constant =
                add(&mut builder(module, origin, Place::Before), &CONSTANT, &[], attrs!["value" => data], ty);
            alike.extend(module.defining_op(constant).map(|op| (real, op)));
            constant
        }
    };
    module.replace_op(qcast, &[constant]);
    Ok(true)
}
