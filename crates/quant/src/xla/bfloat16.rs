//! Turning the programs of `tf.XlaCallModule` ops to bfloat16, with casts around each call.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Module, Op, Pass, Place, Registry, Result, Type, Value, attrs, error};
use litesmith_stablehlo::builder::{add, builder};
use litesmith_stablehlo::passes::{
    for_each_call, in_bfloat16, narrowed, read_program, store_program, to_bfloat16,
};
use litesmith_tf::ops::{CAST, CONST};

pub static CALLS_TO_BFLOAT16: Pass = Pass::new(
    "Compute in bfloat16 inside each XlaCallModule, and cast at its edges",
    |module, _, session| {
        for_each_call(module, &mut |module, call| narrow_call(module, call, session.registry))
    },
);

fn narrow_call(module: &mut Module, call: Op, registry: &Registry) -> Result<()> {
    let no_program = || error!("it holds no program").help("run `-tf-xla-call-module-serialization` first");
    let mut program = read_program(module, call, registry)?.ok_or_else(no_program)?;
    to_bfloat16(&mut program, false)?;
    store_program(module, call, &program, registry)?;
    for (index, operand) in module.operands(call).to_vec().into_iter().enumerate() {
        let (ty, ir) = (narrowed(module.ty(operand)), &mut builder(module, call, Place::Before));
        let narrow = match ir.constant(operand).filter(|_| ir.ty(operand) != ty).cloned() {
            Some(weights) => add(ir, &CONST, &[], attrs!["value" => in_bfloat16(&weights)?], ty),
            None => cast(ir, operand, ty),
        };
        module.set_operand(call, index, narrow);
        module
            .defining_op(operand)
            .filter(|&op| module.is_dead(op))
            .into_iter()
            .for_each(|op| module.erase(op));
    }
    for result in module.results(call).to_vec().into_iter().rev() {
        let (ty, uses) = (module.ty(result), Vec::from_iter(module.uses(result)));
        module.set_type(result, narrowed(ty));
        let wide = cast(&mut builder(module, call, Place::After), result, ty);
        uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), wide));
    }
    Ok(())
}

fn cast(ir: &mut Rewriter, value: Value, ty: Type) -> Value {
    if ir.ty(value) == ty { value } else { add(ir, &CAST, &[value], attrs!["Truncate" => false], ty) }
}
