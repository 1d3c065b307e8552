//! Moving weights out of the opened programs of `XlaCallModule` ops, so that they can be stored as any others.

use litesmith_ir::{Attr, Attrs, Block, Module, Op, Pass, Place};
use litesmith_stablehlo::ops::CONSTANT;
use litesmith_stablehlo::passes::ENTRY;
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops::{XLA_CALL_MODULE, builder};
use rustc_hash::FxHashMap;

/// Smaller constants may be sizes and indices, which XLA must know when it compiles.
const MIN_BYTES: usize = 4096;

pub static HOIST_WEIGHTS: Pass = Pass::new(
    "Turn the large constants of an XlaCallModule's entry function into its operands",
    |module, _, _| {
        let (symbols, mut callers) = (module.symbols(), FxHashMap::<_, usize>::default());
        for name in module.symbols_used_by(module.root()) {
            *callers.entry(symbols.get(name).copied()).or_default() += 1;
        }
        for call in module.all_ops() {
            let function = module.op(call).symbol(ENTRY).ok().and_then(|name| symbols.get(name).copied());
            let function = function.filter(|_| module.is(call, &XLA_CALL_MODULE) && callers[&function] == 1);
            if let Some((function, body)) =
                function.and_then(|function| Some((function, module.body(function)?)))
            {
                hoist(module, call, function, body);
            }
        }
        Ok(())
    },
);

fn hoist(module: &mut Module, call: Op, function: Op, body: Block) {
    let is_weights = |data: &&Tensor| data.byte_len() >= MIN_BYTES && data.stored_splat().is_none();
    let mut operands = module.operands(call).to_vec();
    for op in module.ops_in(body).filter(|&op| module.is(op, &CONSTANT)).collect::<Vec<_>>() {
        let (ty, location) = (module.ty(module.result(op)), module.location(op).clone());
        let data = module.constant(module.result(op)).filter(is_weights).cloned();
        let Some(data) = data.filter(|_| matches!(ty.dtype(), Some(DType::I8 | DType::F32))) else {
            continue;
        };
        operands.push(builder(module, Place::Before(call), location.clone()).make_constant(data));
        let argument = module.add_argument(body, ty, location);
        module.replace_op(op, &[argument]);
    }
    module.set_operands(call, &operands);
    if let Some(attrs) = module.attrs(function).get("arg_attrs").and_then(Attr::as_array) {
        let all = attrs.iter().cloned().chain(std::iter::repeat(Attrs::new().into()));
        module.set_attr(function, "arg_attrs", Attr::array(all.take(module.arguments(body).len())));
    }
    module.sync_function_type(function);
}
